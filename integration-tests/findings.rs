//! Keeps `docs/reference/findings.md` true.

use serde_json::{Value, json};
use tower_receipts::{Gate, ReceiptLayer};

use crate::{
    cli::Folder,
    support::{CLAIM, JSON, through, typed},
};

const PAGE: &str = include_str!("../docs/reference/findings.md");
/// `receipts check` cannot give these, since they take a store.
const WITHOUT_A_RUN: [&str; 2] = ["evidence_unavailable", "unreplayable_trace"];

/// Each code with its section, split as `receipts explain` splits them.
fn sections() -> impl Iterator<Item = (&'static str, &'static str)> {
    PAGE.split("\n## ").skip(1).map(|section| section.split_once('\n').unwrap())
}

fn code_block<'a>(text: &'a str, language: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(&format!("```{language}\n"))?;
    rest.split_once("```").map(|(block, _)| block)
}

#[test]
fn every_code_has_a_section_with_its_cause_its_decision_and_its_fix() {
    // The API has no list of the codes, but serde's error for an unknown one names them all.
    let error = serde_json::from_value::<tower_receipts::Code>(json!("?")).unwrap_err().to_string();
    let codes: Vec<&str> = error.split('`').skip(3).step_by(2).collect();
    assert_eq!(sections().map(|(code, _)| code).collect::<Vec<_>>(), codes);

    for (code, section) in sections() {
        for part in ["**Cause.**", "**Default decision.**", "**Fix.**"] {
            assert!(section.contains(part), "{code} lacks {part}");
        }
    }
}

#[test]
fn each_example_gives_its_finding_and_the_line_that_the_page_shows() {
    for (code, section) in sections().filter(|(code, _)| !WITHOUT_A_RUN.contains(code)) {
        let (run, spec) = (code_block(section, "json").unwrap(), code_block(section, "yaml").unwrap_or(""));
        let folder = Folder::with(&[("run.json", run.as_bytes()), ("rules.yaml", spec.as_bytes())]);
        let (command, shown) = code_block(section, "console").unwrap().split_once('\n').unwrap();
        let arguments = command.strip_prefix("$ receipts ").unwrap();

        let printed = folder.run(arguments, "").out;
        assert!(printed.contains(shown.trim_end()), "{code}: {printed}");

        let verdict = folder.run(&format!("{arguments} --format jsonl"), "").lines().remove(0);
        let found: Vec<&Value> =
            verdict["findings"].as_array().unwrap().iter().map(|own| &own["code"]).collect();
        assert_eq!(found, [&json!(code)]);
    }
}

#[tokio::test]
async fn the_sample_rejection_is_what_a_client_gets() {
    let (_, sample) = code_block(PAGE, "http").unwrap().split_once("\n\n").unwrap();
    let layer = ReceiptLayer::new(Gate::builder().build().unwrap());
    let answer = through(&layer, &json!({}), typed(JSON, json!({ "reply": CLAIM }).to_string())).await;

    let sample_id = sample.parse::<Value>().unwrap()["packet_id"].as_str().unwrap().to_owned();
    let expected: Value = sample.replace(&sample_id, answer.header("x-receipts-packet")).parse().unwrap();
    assert_eq!((answer.status, answer.json()), (422, expected));
}

#[tokio::test]
async fn an_openai_error_points_to_the_section_too() {
    let message = json!({ "role": "assistant", "content": CLAIM });
    let completion = json!({ "object": "chat.completion", "choices": [{ "index": 0, "message": message }] });
    let layer = ReceiptLayer::new(Gate::builder().build().unwrap());
    let answer = through(&layer, &json!({}), typed(JSON, completion.to_string())).await;
    assert_eq!(answer.json()["error"]["help"], "run `receipts explain unreceipted_claim`");
}

#[test]
fn a_misspelt_code_gets_the_list_of_codes() {
    let error = Folder::with(&[]).run("explain unreciepted_claim", "").err;
    assert!(error.contains("not a file, a finding code") && error.contains("unreceipted_claim"), "{error}");
}
