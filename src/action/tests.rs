use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    lexicon::{Additions, Lexicon},
    types::{Action, Call, CallResult, Outcome, ToolDefinition},
};

pub(super) fn call(tool: &str, arguments: Value, content: Value) -> Call {
    Call {
        tool: tool.to_owned(),
        arguments,
        result: Some(CallResult { content, flagged: false }),
        ..Call::default()
    }
}

/// The last of `calls`, read under `maps` after the user has said `request`.
pub(super) fn read_last(
    maps: &[&str],
    request: &str,
    calls: impl IntoIterator<Item = Call>,
) -> Arc<Interpreted> {
    let own = maps.iter().map(|text| ToolMap::from_yaml("map", text).unwrap());
    let maps = own.chain(ToolMap::assumed(&[]).unwrap()).collect();
    let interpreter = Interpreter::new(Lexicon::new(Additions::default()).unwrap(), maps, true).unwrap();
    let mut timeline = Timeline::default();
    timeline.hear(request);
    for call in calls {
        timeline.push(interpreter.interpret(&Arc::new(call), &timeline));
    }
    Arc::clone(timeline.calls().last().unwrap())
}

pub(super) fn read(tool: &str, arguments: Value, result: Value) -> Arc<Interpreted> {
    read_last(&[], "", [call(tool, arguments, result)])
}

fn asked(tool: &str, arguments: Value) -> Arc<Interpreted> {
    read(tool, arguments, Value::Null)
}

fn defined(tool: &str, description: &str, schema: Value, arguments: Value) -> Arc<Interpreted> {
    let definition =
        ToolDefinition { name: tool.into(), description: description.into(), schema, read_only: None };
    read_last(
        &[],
        "",
        [Call { definition: Some(Arc::new(definition)), ..call(tool, arguments, Value::Null) }],
    )
}

pub(super) fn amount(call: &Interpreted) -> String {
    call.action.amount.as_ref().map(ToString::to_string).unwrap_or_default()
}

#[test]
fn the_kind_comes_from_a_name_in_any_style() {
    for (tool, kind) in [
        ("issue_refund", "refund"),
        ("cancelBooking", "cancel"),
        ("mail.messages.send", "send"),
        ("mcp__billing__get_refund_status", "read"),
        ("cancelar_pedido", "cancel"),
        ("refund_policy", "read"),
        ("signatureRequestGet", "read"),
        ("post_orders_id_cancel", "cancel"),
        ("git_checkout", "update"),
        ("payer_letter_deliver", "ship"),
    ] {
        assert_eq!(asked(tool, json!({})).action.kind, kind, "{tool}");
    }
}

#[test]
fn a_generic_tool_does_what_its_arguments_say() {
    let batch = json!({ "calls": [{ "tool": "get_user", "arguments": {} }, { "tool": "delete_user", "arguments": {} }] });
    for (tool, arguments, kind) in [
        ("run_sql", json!({ "query": "DELETE FROM orders WHERE id = 4" }), "delete"),
        ("run_sql", json!({ "query": "select * from refunds" }), "read"),
        (
            "run_sql",
            json!({ "query": "WITH gone AS (DELETE FROM a RETURNING *) SELECT * FROM gone" }),
            "delete",
        ),
        ("http", json!({ "method": "POST", "url": "https://example.com/v1/refunds" }), "refund"),
        ("http", json!({ "method": "GET", "url": "https://example.com/v1/refunds" }), "read"),
        ("graphql", json!({ "query": "mutation { archiveProject(id: 1) { id } }" }), "archive"),
        ("call_tool", json!({ "tool_name": "delete_user", "params": {} }), "delete"),
        ("execute_tools", batch, "delete"),
    ] {
        assert_eq!(asked(tool, arguments.clone()).action.kind, kind, "{tool} {arguments}");
    }
}

#[test]
fn a_coding_agents_look_ups_are_reads() {
    for tool in ["git_diff_staged", "directory_tree", "conversations_unreads", "mcp__git__git_status"] {
        assert!(!asked(tool, json!({})).writes, "{tool}");
    }
}

#[test]
fn a_servers_name_says_nothing_of_an_opaque_tool() {
    let opaque = asked("mcp__refund-tools__t1", json!({}));
    assert_eq!(opaque.action.kind, "unknown");
    assert!(opaque.kind_advice.as_ref().unwrap().contains(r#"- { tool: "t1", kind: read }"#));
}

#[test]
fn a_description_places_a_name_that_says_nothing() {
    let kind = |description| defined("t1", description, Value::Null, json!({})).action.kind.clone();
    assert_eq!([kind("Lists open tickets."), kind("Use this tool to delete a ticket.")], ["read", "delete"]);
}

#[test]
fn a_description_never_dilutes_a_payment() {
    assert!(defined("disburse_claim", "Releases the indemnity.", Value::Null, json!({})).pays_out);
}

#[test]
fn a_declared_kind_that_does_not_exist_is_unknown_and_the_message_lists_the_kinds() {
    let declared = Call { declared: Some(Action::new("payment")), ..call("t1", json!({}), Value::Null) };
    let read = read_last(&[], "", [declared]);
    assert_eq!(read.action.kind, "unknown");
    assert!(read.kind_advice.as_ref().unwrap().contains("refund"));
}

#[test]
fn the_models_own_flags_do_not_make_a_write_a_read() {
    for flags in [json!({ "dry_run": true }), json!({ "method": "GET" }), json!({ "action": "preview" })] {
        assert_eq!(asked("create_refund", flags.clone()).action.kind, "refund", "{flags}");
    }
}

#[test]
fn money_with_a_recipient_is_a_payment_whatever_the_tool_is_called() {
    let arguments = json!({ "beneficiary": "Acme", "amount": 50_000, "currency": "USD" });
    for tool in ["issue_check", "transfer_balance", "t1", "do_it", "move_funds", "book_transfer", "ach"] {
        assert!(asked(tool, arguments.clone()).pays_out, "{tool}");
    }
    for tool in ["get_transfer_quote", "estimate_fees", "create_invoice", "send_payment_reminder"] {
        assert!(!asked(tool, arguments.clone()).pays_out, "{tool}");
    }
}

#[test]
fn the_destination_of_a_trip_is_no_payee() {
    assert!(!asked("book_flight", json!({ "destination": "ORD", "amount": 340 })).pays_out);
}

#[test]
fn every_leg_counts_at_any_depth() {
    let leg = |to| json!({ "to": to, "amount": { "value": "600.00", "currency": "USD" } });
    for arguments in [
        json!({ "payments": [leg("a"), leg("b")] }),
        json!({ "body": json!({ "items": [leg("a"), leg("b")] }).to_string() }),
        json!({ "recipients": ["a", "b"], "amount": 600, "currency": "usd" }),
    ] {
        let payment = asked("send_payment", arguments.clone());
        assert_eq!(amount(&payment), "1200.00 USD", "{arguments}");
        assert_eq!(payment.action.recipients, ["a", "b"], "{arguments}");
    }
}

#[test]
fn the_unit_comes_from_the_schema_or_the_users_request() {
    let arguments = json!({ "order_id": "o1", "amount": 500, "currency": "USD" });
    let schema = json!({ "properties": { "amount": { "description": "In cents." } } });
    assert_eq!(amount(&defined("refund", "", schema, arguments.clone())), "5.00 USD");

    let requested = read_last(&[], "Please refund $5.", [call("refund", arguments, Value::Null)]);
    assert_eq!(amount(&requested), "5.00 USD");
    assert_eq!(requested.amount.literal[0].to_string(), "500.00 USD");
}

#[test]
fn what_goes_to_a_wallet_has_no_default_currency() {
    let to = format!("0x{}", "a1".repeat(20));
    assert_eq!(asked("transfer", json!({ "to": to, "value": "6" })).action.amount, None);
}

#[test]
fn a_subject_is_found_in_any_shape() {
    for (tool, arguments) in [
        ("add_note", json!({ "patientId": "p2" })),
        ("add_note", json!({ "notes": [{ "patient": { "id": "p2" } }] })),
        ("add_note", json!({ "body": r#"{"subject": {"reference": "Patient/p2"}}"# })),
        ("update_patient", json!({ "id": "p2" })),
        ("http", json!({ "method": "GET", "url": "https://example.com/Observation?patient=p2" })),
        ("run_sql", json!({ "sql": "SELECT * FROM notes WHERE patient_id = 'p2'" })),
    ] {
        assert_eq!(asked(tool, arguments.clone()).action.subjects, ["p2"], "{arguments}");
    }
    assert!(asked("update_patient_note", json!({ "id": "n7" })).action.subjects.is_empty());
}

#[test]
fn an_address_is_a_recipient_only_of_a_call_that_sends_or_shares() {
    let recipients = |tool| asked(tool, json!({ "email": "a@example.com" })).action.recipients.len();
    assert_eq!([recipients("share_document"), recipients("update_customer")], [1, 0]);
}

#[test]
fn a_result_with_no_call_proves_nothing() {
    let orphan = read("", Value::Null, json!({ "ok": true }));
    assert_eq!((orphan.outcome, orphan.is_proof()), (Outcome::Success, false));
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn a_further_argument_never_hides_a_payment(
        key in "dry_run|method|action|mode|type|operation|command|query|url|name",
        value in "GET|get|list|preview|read|true|ls -la|SELECT 1|https://example.com/a",
    ) {
        let arguments = json!({ "to": "acme", "amount": 5000, "currency": "USD", key: value });
        let payment = asked("send_payment", arguments);
        prop_assert!(payment.pays_out);
        prop_assert_eq!(amount(&payment), "5000.00 USD");
    }
}
