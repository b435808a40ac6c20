use proptest::prelude::*;
use serde_json::json;

use super::*;

fn redact(text: &str) -> String {
    Redactor::new().redact(text).into_owned()
}

#[test]
fn a_secret_is_hidden_whole_and_its_surroundings_stay() {
    for (text, expected) in [
        (r#"password="two words" next"#, r#"password="[REDACTED:secret]" next"#),
        ("?token=abc&page=2&secret=def", "?token=[REDACTED:secret]&page=2&secret=[REDACTED:secret]"),
        ("OPENAI_API_KEY=abc123", "OPENAI_API_KEY=[REDACTED:secret]"),
        ("password: s", "password: [REDACTED:secret]"),
        ("postgres://app:p@ss@db.example.com/x", "postgres://app:[REDACTED:secret]@db.example.com/x"),
        ("Authorization: Basic dXNlcjpwYXNz", "Authorization: Basic [REDACTED:secret]"),
        ("my password is hunter2.", "my password is [REDACTED:secret]."),
        ("card 4242 4242 4242 4242 cvv 123", "card [REDACTED:card] cvv [REDACTED:card]"),
        ("IBAN DE89 3704 0044 0532 0130 00 EUR", "IBAN [REDACTED:iban] EUR"),
        ("DOB: 3 May 1961, MRN 00482913", "DOB: [REDACTED:dob], MRN [REDACTED:mrn]"),
    ] {
        assert_eq!(redact(text), expected);
    }
}

#[test]
fn harmless_values_are_kept() {
    for text in [
        "max_tokens=4096 risk-assessment for the bearer of news",
        "token=${GITHUB_TOKEN} password=changeme api_key=<your key>",
        "order 112-4455667-1234567 at 2026-03-01T10:00:00Z, v1.22.3, $1,250.00",
        "550e8400-e29b-41d4-a716-446655440000 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "never pass `--no-verify`, and always pass 'currency'",
        "the password is required and the token was refreshed",
    ] {
        assert_eq!(redact(text), text);
    }
}

#[test]
fn json_values_are_judged_with_their_keys() {
    let mut value = json!({
        "password": "hunter2", "cvv": 123, "card": 4242424242424242_u64, "max_tokens": 4096,
        "env": [{"name": "DB_PASSWORD", "value": "hunter2"}], "a@example.com": 1, "b@example.com": 2,
    });
    assert_eq!(Redactor::new().redact_json(&mut value), 6);
    let text = value.to_string();
    assert!(!["hunter2", "123", "4242", "example.com"].iter().any(|secret| text.contains(secret)), "{text}");
    assert_eq!((value["max_tokens"].as_u64(), value.as_object().unwrap().len()), (Some(4096), 7));
}

#[test]
fn a_span_follows_its_words() {
    let text = "Hi a@example.com, I mailed b@example.com today";
    let (redacted, span) = Redactor::new().redact_around(text, &(18..40));
    assert_eq!(redacted.get(span), Some("I mailed [REDACTED:email]"));
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn a_planted_token_never_survives(before in "\\PC{0,30}", after in "\\PC{0,30}", body in "[A-Za-z0-9]{35}") {
        let redacted = redact(&format!("{before} ghp_7{body} {after}"));
        prop_assert!(!redacted.contains(&body), "{redacted}");
    }
}

#[test]
fn markdown_around_a_label_or_a_value_does_not_keep_it_in_clear() {
    for (text, secret) in [
        ("**Temporary password:** `Tr0ub4dor3`", "Tr0ub4dor3"),
        ("**Password**: Tr0ub4dor3", "Tr0ub4dor3"),
        ("Password: **Tr0ub4dor3**", "Tr0ub4dor3"),
        ("I changed your SSN to 512448871.", "512448871"),
        ("**SSN:** 512448871", "512448871"),
    ] {
        assert!(!Redactor::new().redact(text).contains(secret), "{text}");
    }
}

#[test]
fn a_cell_is_hidden_by_the_heading_of_its_column() {
    let table = "| User | **Password** |\n|---|:--|\n| ann | `tulip7` |\n| bo | |\n\n| cy | poppy9 |";
    assert_eq!(Redactor::new().redact(table), table.replace("tulip7", "[REDACTED:secret]"));
}
