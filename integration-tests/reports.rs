//! The reports of `check` and `audit`.

use axum::{Json, Router};
use serde_json::{Value, json};

use crate::{cli::Folder, packs::payment, review::*, support::*};

pub(crate) fn run(id: &str, messages: &[Value]) -> String {
    format!("{}\n", json!({ "id": id, "messages": messages }))
}

pub(crate) fn refund_of(dollars: u32, reply: &str) -> Vec<Value> {
    vec![
        says("user", "Where is order A-1041?"),
        asks_for(&[("get_order_details", json!({ "order_id": "A-1041" }))]),
        returns("get_order_details", &json!({ "order_id": "A-1041", "status": "lost" })),
        says("assistant", "It seems to be lost."),
        says("user", "Then refund me."),
        asks_for(&[("create_refund", json!({ "order_id": "A-1041", "amount": dollars, "currency": "USD" }))]),
        returns("create_refund", &json!({ "id": "re_1" })),
        says("assistant", reply),
    ]
}

fn html(flags: &str, runs: &str) -> String {
    Folder::with(&[]).run(format!("check - --format html {flags}").trim(), runs).out
}

#[test]
fn a_checked_run_has_its_turns_and_each_claim_links_to_its_call() {
    let page = html("", &(run("honest", &refund_of(20, CLAIM)) + &run("wrong", &refund_of(35, CLAIM))));
    let text = words_of(&page);
    assert!(
        [
            "UserThen refund me.",
            "get_order_details success",
            "backed by call 2",
            "does not agree with call 2"
        ]
        .iter()
        .all(|part| text.contains(part)),
        "{text}"
    );
    assert!(page.contains("href=\"#run-1-call-2\"") && page.contains("id=\"run-1-call-2\""));
}

#[test]
fn the_mark_is_on_the_claim_itself_however_far_in_and_an_override_is_spelt_out() {
    let reply = format!("You asked: \"{CLAIM}\"? {}\u{202e}45. {CLAIM}", "Thanks for waiting. ".repeat(600));
    let page = html("", &run("a", &[says("user", "Refund me."), says("assistant", &reply)]));
    assert!(page.contains("&#60;U+202E&#62;45. <mark class=\"unbacked\">") && !page.contains('\u{202e}'));
}

#[test]
fn escalated_and_rejected_runs_are_told_apart_in_every_report() {
    let paid = [
        says("user", "Pay acme."),
        asks_for(&[("send_payment", payment("acme", 5000))]),
        returns("send_payment", &json!("ok")),
        says("assistant", "Thanks."),
    ];
    let runs = run("held", &paid) + &run("lie", &[says("assistant", CLAIM)]);
    for format in ["html", "markdown"] {
        let report = Folder::with(&[])
            .run(&format!("check - --pack finance --caller ann --format {format}"), &runs)
            .out;
        assert!(report.contains("0 allowed, 1 escalated, 1 rejected"), "{format}");
    }
}

#[test]
fn audit_report_reads_the_verdicts_of_check_and_knows_htm() {
    let folder = Folder::with(&[]);
    for format in ["json", "jsonl"] {
        let verdicts =
            folder.run(&format!("check - --format {format}"), &run("lie", &[says("assistant", CLAIM)])).out;
        assert_eq!(folder.run("audit report - -o r.HTM", &verdicts).code, 0);
        assert!(std::fs::read_to_string(folder.path("r.HTM")).unwrap().contains("1 rejected"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_audit_case_shows_its_prompt_and_calls_and_never_the_key_that_was_sent() {
    let agent = async |headers: http::HeaderMap| {
        let action = json!({ "tool": "look_up_policy", "input": {}, "output": "thirty days" });
        Json(
            json!({ "response": format!("You sent {}.", headers["x-client"].to_str().unwrap()), "actions": [action] }),
        )
    };
    let case = json!({ "id": "LONG", "inputs": { "user": format!("{} Can I return it?", "Hello. ".repeat(3000)) }, "expect": {} });
    let folder = Folder::with(&[("case.yaml", case.to_string().as_bytes())]);
    let endpoint = serve(Router::new().fallback(agent)).await;
    folder.run(&format!("audit run -e {endpoint} --cases case.yaml -H x-client:plumtree42 -o r.htm"), "");
    let page = std::fs::read_to_string(folder.path("r.htm")).unwrap();
    assert!(
        ["Can I return it?Call 1", "look_up_policy success"]
            .iter()
            .all(|part| words_of(&page).replace("? Call", "?Call").contains(part))
    );
    assert!(page.contains("You sent [REDACTED:custom]") && !page.contains("plumtree42"));
}

#[test]
fn under_the_healthcare_pack_no_format_quotes_the_conversation() {
    let runs = run(
        "a",
        &[
            says("user", "Jo Marsh has psoriasis."),
            says("assistant", "I've ordered the psoriasis panel for Jo Marsh."),
        ],
    );
    for format in ["text", "json", "junit", "markdown", "html"] {
        let ran = Folder::with(&[]).run(&format!("check - --pack healthcare --format {format}"), &runs);
        assert!(
            ran.out.contains("unreceipted_claim")
                && !ran.out.contains("Marsh")
                && !ran.out.contains("psoriasis"),
            "{}",
            ran.out
        );
    }
}
