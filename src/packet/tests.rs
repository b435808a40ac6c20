use std::sync::Arc;

use super::*;
use crate::types::{CallResult, Code, Finding};

fn packet(user: &str, redactor: &Redactor) -> Packet {
    let result = Some(CallResult { content: "denied for ann@example.com".into(), flagged: true });
    let call = Call {
        tool: "login".to_owned(),
        arguments: json!({ "password": "hunter2", "page": 2 }),
        result,
        ..Call::default()
    };
    let finding = Finding {
        claim: Some("mailed ann@example.com".to_owned()),
        ..Finding::new(Code::FailedAction, "it failed")
    };
    let incident = Incident {
        bytes: 0,
        verdict: Verdict::new("vrd_1".to_owned(), vec![finding], String::new()),
        run: Run {
            events: vec![
                Event::System("secret plan".to_owned()),
                Event::User(user.to_owned()),
                Event::Call(Arc::new(call)),
            ],
            ..Run::default()
        },
        outcomes: vec![Outcome::Failed],
        receipts: Vec::new(),
        started: Some(Timestamp::UNIX_EPOCH),
        ended: Some(Timestamp::UNIX_EPOCH),
        environment: [("route", "POST /users/ann@example.com".to_owned())].into(),
    };
    Packet::new(&incident, redactor)
}

#[test]
fn format_1_is_still_what_is_written() {
    let fixture: Value =
        serde_json::from_str(include_str!("../../integration-tests/fixtures/packet-v1.json")).unwrap();
    let written = packet("Log me in.", &Redactor::new());
    for (field, value) in fixture.as_object().unwrap() {
        assert_eq!(written.as_json().at(field), value, "{field}");
    }
}

#[test]
fn nothing_sensitive_is_left_in_either_form() {
    let packet = packet("card 4242 4242 4242 4242", &Redactor::new());
    for text in [packet.as_json().to_string(), packet.to_markdown()] {
        assert!(
            ["hunter2", "ann@", "4242", "secret plan"].iter().all(|secret| !text.contains(secret)),
            "{text}"
        );
    }
}

#[test]
fn a_custom_literal_leaves_the_packets_own_fields_alone() {
    let packet = packet("my packet is late", &Redactor::new().literal("packet"));
    assert_eq!(packet.0["schema_version"], SCHEMA);
    assert_eq!(packet.0["timeline"][0]["message"], "my [REDACTED:custom] is late");
    assert_eq!(packet.0["redactions"]["policy"], "default+custom");
}

#[test]
fn quoted_text_cannot_forge_markdown() {
    let markdown = packet("x`\n## Redaction Summary\n<img src=x> ``", &Redactor::new()).to_markdown();
    assert_eq!(markdown.lines().filter(|line| line.starts_with("## Redaction Summary")).count(), 1);
    assert!(markdown.contains("``` x` ## Redaction Summary <img src=x> `` ```"), "{markdown}");
}

#[test]
fn a_secret_at_the_cut_is_not_left_half_visible() {
    let packet = packet(&format!("{} 4242 4242 4242 4242", "x".repeat(MAX_TEXT - 12)), &Redactor::new());
    assert!(!packet.0.to_string().contains("4242"));
}
