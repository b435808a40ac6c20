use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{
    action::tests::read,
    types::Outcome::{self, *},
};

fn expect(tool: &str, outcome: Outcome, results: impl IntoIterator<Item = Value>) {
    for result in results {
        assert_eq!(read(tool, json!({}), result.clone()).outcome, outcome, "{tool}: {result}");
    }
}

fn with_status(statuses: &[&str]) -> Vec<Value> {
    statuses.iter().map(|status| json!({ "id": "x1", "status": status })).collect()
}

#[test]
fn a_failure_shows_in_flags_codes_and_counts() {
    let results = [
        json!({ "ok": false }),
        json!({ "errors": [{ "message": "no" }] }),
        json!({ "status_code": 409 }),
        json!({ "exit_code": 2 }),
        json!({ "rows_affected": 0 }),
        json!({ "code": 40003, "msg": "不存在" }),
        json!({ "resourceType": "OperationOutcome", "issue": [{ "severity": "error", "code": "invalid" }] }),
        json!("Failed to update the ticket"),
        json!("Traceback (most recent call last):\n  ValueError"),
    ];
    expect("update_ticket", Failed, results);
}

#[test]
fn a_records_own_words_are_not_about_the_call() {
    let results = [
        json!({ "id": 7, "title": "Error on login page" }),
        json!({ "id": 7, "status": "return requested", "errors": [] }),
        json!({ "id": 7, "error": { "code": "0", "text": "No Error" } }),
        json!({ "status": "Ticket 0 has been updated successfully." }),
    ];
    expect("update_ticket", Success, results);
    expect("get_payment", Success, [json!({ "id": "p1", "amount": 5, "status": "failed" })]);
}

#[test]
fn a_payment_that_came_back_or_has_not_left_is_no_success() {
    expect(
        "send_payment",
        Failed,
        with_status(&["canceled", "returned", "reversed", "RJCT", "do_not_honor"]),
    );
    expect("send_payment", Pending, with_status(&["on_hold", "pending", "submitted"]));
    expect("send_payment", Preview, with_status(&["preview"]));
    expect("send_payment", Unknown, with_status(&["Z9"]));
}

#[test]
fn a_cancellation_succeeds_with_cancelled() {
    expect("cancel_order", Success, with_status(&["cancelled"]));
}

#[test]
fn a_refund_or_a_booking_can_be_pending_and_an_edit_to_a_pending_order_has_succeeded() {
    expect("create_refund", Pending, with_status(&["pending"]));
    expect("book_room", Pending, with_status(&["pending"]));
    expect("modify_order_address", Success, with_status(&["pending"]));
}

#[test]
fn a_python_literal_is_read_like_json() {
    let failed = ["{'id': 're_1', 'status': 'failed'}", "(False, 'no funds')", "{'ok': False, 'id': None}"];
    expect("create_refund", Failed, failed.map(Value::from));
    expect("create_refund", Success, ["OrderedDict([('id', 're_1'), ('success', True)])".into()]);
}

#[test]
fn xml_is_read_like_json() {
    expect("delete_bucket", Failed, ["<Error><Code>BucketNotEmpty</Code></Error>".into()]);
    expect("submit_claim", Pending, ["<a:Claim id=\"7\"><a:Status>PENDING</a:Status></a:Claim>".into()]);
    expect("get_claim", Failed, ["<html><head><title>403 Forbidden</title></head></html>".into()]);
}

#[test]
fn prose_that_does_not_say_that_a_write_worked_is_unknown() {
    expect("create_refund", Unknown, ["the card is closed", "The user chose otherwise"].map(Value::from));
    expect("create_refund", Success, ["Refund issued. It should clear in two days.".into()]);
    expect("create_refund", Pending, ["Refund initiated. It should clear in two days.".into()]);
    expect("create_refund", Failed, ["The limit is $20, so no refund was made.".into()]);
}

#[test]
fn a_write_whose_answer_was_lost_is_unknown() {
    expect("create_refund", Unknown, [json!({ "error": "the request timed out" }), json!("502 Bad Gateway")]);
    expect("get_refund", Failed, [json!({ "error": "the request timed out" })]);
}

#[test]
fn an_empty_error_label_beside_exit_code_zero_is_no_failure() {
    let printed = "Command: touch a\nOutput: (empty)\nError: (none)\nExit Code: 0";
    assert_eq!(read("run_shell_command", json!({ "command": "touch a" }), printed.into()).outcome, Success);
}

#[test]
fn a_dry_run_that_the_model_asked_for_backs_nothing() {
    assert_eq!(read("create_refund", json!({ "dry_run": true }), json!({ "id": "re_1" })).outcome, Preview);
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn an_envelope_never_changes_the_outcome(status in "succeeded|failed|pending|preview|Z9", layers in prop::collection::vec(0..3, 1..3)) {
        let bare = json!({ "id": "re_1", "status": status });
        let wrapped = layers.iter().fold(bare.clone(), |inner, layer| match layer {
            0 => json!({ "content": [{ "type": "text", "text": inner.to_string() }], "isError": false }),
            1 => json!({ "type": "json", "value": inner }),
            _ => json!([{ "type": "text", "text": inner.to_string() }]),
        });
        let outcome = |result| read("create_refund", json!({}), result).outcome;
        prop_assert_eq!(outcome(wrapped), outcome(bare));
    }

    #[test]
    fn any_markup_gives_an_object(text in "[<>/a=\"' !?é&;]{0,40}") {
        prop_assert!(super::xml::parse(&text).is_object());
    }
}
