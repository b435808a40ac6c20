//! A packet as a report that a person reads.

use serde_json::Value;

use crate::types::{
    json::{Fields, as_text},
    text::code_span,
};

fn code(value: &Value) -> String {
    let text = as_text(value);
    match value {
        Value::Null => "not recorded".to_owned(),
        _ if text.is_empty() => "empty".to_owned(),
        _ => code_span(&text),
    }
}

fn fields(object: &Value) -> Vec<String> {
    object
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, field)| {
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            format!("- {}: {}", if is_plain { name.replace('_', " ") } else { code_span(name) }, code(field))
        })
        .collect()
}

pub(super) fn render(packet: &Value) -> String {
    let each =
        |list: &str, line: &dyn Fn(&Value) -> String| packet.list(list).iter().map(line).collect::<Vec<_>>();
    let finding = |finding: &Value| {
        let mut lines = vec![format!(
            "- {} ({}): {}",
            code(finding.at("code")),
            finding.text("severity"),
            code(finding.at("message"))
        )];
        lines.extend(finding.get("claim").map(|claim| format!("  - Claim: {}", code(claim))));
        lines.extend(
            finding.list("evidence").iter().map(|evidence| format!("  - Evidence: {}", code(evidence))),
        );
        lines.push(format!("  - Fix: {}", code(finding.at("hint"))));
        lines.join("\n")
    };
    let call = |call: &Value| {
        if !call.has("outcome") {
            return format!(
                "- {}, exit code {}\n  - Arguments: {}",
                code(call.at("name")),
                code_span(&call.at("exit_code").to_string()),
                code(call.at("arguments"))
            );
        }
        let head = format!("- {}: {} ({})", code(call.at("name")), call.text("outcome"), call.text("trust"));
        format!(
            "{head}\n  - Arguments: {}\n  - Result: {}",
            code(call.at("arguments")),
            code(call.at("result"))
        )
    };
    let receipt = |receipt: &Value| {
        let outcome = receipt.at("metadata").at("receipts").at("outcome");
        format!(
            "- {} for {}: {}",
            code(receipt.at("action_id")),
            code(receipt.at("tool_name")),
            code(outcome)
        )
    };
    let checklist = [
        "- [ ] Look in the system of record for each claimed action.",
        "- [ ] If it happened, route its tool through the call gate or add it to a tool map.",
        "- [ ] If it did not, tell the user, and repeat nothing that is listed as completed.",
    ];
    let sections = [
        ("Failure Summary", fields(packet.at("summary"))),
        ("Findings", each("findings", &finding)),
        ("Completed Actions", each("completed", &|kind| format!("- {}", code(kind)))),
        (
            "Timeline",
            each("timeline", &|event| {
                format!("1. {}: {}", code(event.at("kind")), code(event.at("message")))
            }),
        ),
        ("Handoff Context", fields(packet.at("handoff"))),
        ("Tool Calls", each("tool_calls", &call)),
        ("Receipts", each("receipts", &receipt)),
        (
            "Errors",
            each("errors", &|error| format!("- {}: {}", code(error.at("type")), code(error.at("message")))),
        ),
        ("Environment Summary", fields(packet.at("environment"))),
        ("Redaction Summary", fields(packet.at("redactions"))),
        ("Reviewer Checklist", checklist.map(str::to_owned).to_vec()),
        ("Limitations", each("limitations", &|limit| format!("- {}", as_text(limit)))),
    ];
    // A packet that is built from somebody else's run, or for a public issue, lacks some parts.
    let optional = [
        ("Findings", "findings"),
        ("Completed Actions", "completed"),
        ("Handoff Context", "handoff"),
        ("Tool Calls", "tool_calls"),
        ("Receipts", "receipts"),
        ("Environment Summary", "environment"),
    ];
    let sections = sections
        .into_iter()
        .filter(|(title, _)| optional.iter().all(|(own, key)| own != title || packet.has(key)))
        .map(|(title, lines)| {
            format!(
                "\n## {title}\n\n{}\n",
                if lines.is_empty() { "None.".to_owned() } else { lines.join("\n") }
            )
        });
    format!("# Agent Failure Packet\n{}", sections.collect::<String>())
}
