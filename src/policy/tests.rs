use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::types::yaml;

fn with_rule(condition: &str) -> Result<Pack, ConfigError> {
    let rule =
        format!("  - id: a\n    when: before\n    if: {condition}\n    effect: deny\n    message: no\n");
    Pack::from_yaml(
        "ours.yaml",
        &format!("format: 1\nname: ours\nlimits:\n  most: {{ USD: 5 }}\nrules:\n{rule}"),
    )
}

#[test]
fn a_misspelling_is_an_error_that_underlines_it() {
    assert!(with_rule("action.amount > limits.most").is_ok());
    let misspelt = [
        ("acton.amount > 1", "acton"),
        ("action.amuont > 1", "amuont"),
        ("action.amount > limits.msot", "msot"),
        ("liek(action.tool, 'a')", "liek"),
        ("prior.exists(call, call.reslt == 1)", "reslt"),
        ("reply == ''", "reply"),
    ];
    for (condition, word) in misspelt {
        let error = with_rule(condition).unwrap_err().to_string();
        let underline = format!(" {}", "^".repeat(word.len()));
        assert!(
            error.contains("ours.yaml:8:") && error.contains(word) && error.ends_with(&underline),
            "{error}"
        );
    }
    let error = Pack::from_yaml("ours.yaml", "format: 1\nname: a\nrulez: []\n").unwrap_err().to_string();
    assert!(error.contains("rulez") && error.contains('^'), "{error}");
}

#[test]
fn an_oversized_condition_is_refused() {
    for condition in [format!("{}true{}", "(".repeat(500), ")".repeat(500)), "1 + ".repeat(400) + "1 > 0"] {
        assert!(with_rule(&condition).is_err());
    }
}

#[test]
fn the_schema_accepts_every_built_in_pack_and_no_unknown_key() {
    let schema: Value = include_str!("../../policy-packs/pack.schema.json").parse().unwrap();
    let schema = jsonschema::validator_for(&schema).unwrap();
    for pack in Pack::names().filter_map(Pack::named) {
        let mut written: Value = yaml::parse("", &pack.source).unwrap();
        schema.validate(&written).unwrap();
        written["rules"][0]["efect"] = "deny".into();
        assert!(!schema.is_valid(&written));
    }
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn no_condition_panics(condition in r"(action|args|\.|\(|\)|\[|\]|'|&&|!|like|,|1| |\?|:|é){0,12}") {
        let loaded = with_rule(&json!(condition).to_string());
        prop_assert!(loaded.err().is_none_or(|error| error.to_string().contains("ours.yaml")));
    }
}
