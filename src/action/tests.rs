use serde_json::json;

use super::*;
use crate::{lexicon::Additions, model::CallResult};

fn perform(maps: &[&str], calls: &[(&str, Value, Value)]) -> Performed {
    let maps = maps.iter().map(|text| ToolMap::from_yaml("map", text).unwrap()).collect();
    let interpreter = Interpreter::new(Lexicon::new(Additions::default()).unwrap(), maps).unwrap();
    let mut earlier = Earlier::default();
    let performed = calls.iter().cloned().map(|(tool, arguments, content)| {
        let call = Call {
            tool: tool.to_owned(),
            arguments,
            result: Some(CallResult { content, flagged: false }),
            ..Call::default()
        };
        interpreter.interpret(&call, &mut earlier)
    });
    performed.collect::<Vec<_>>().pop().unwrap()
}

#[test]
fn the_kind_comes_from_any_naming_style_or_from_a_generic_tools_arguments() {
    for (tool, arguments, kind) in [
        ("issue_refund", json!({}), "refund"),
        ("cancelBooking", json!({}), "cancel"),
        ("mail.messages.send", json!({}), "send"),
        ("mcp__billing__get_refund_status", json!({}), "read"),
        ("cancelar_pedido", json!({}), "cancel"),
        ("refund_policy", json!({}), "read"),
        ("bash", json!({ "command": "cd app && git push origin fix" }), "push"),
        ("bash", json!({ "command": "grep -rn 'git push' ." }), "read"),
        ("run_sql", json!({ "query": "DELETE FROM orders WHERE id = 4" }), "delete"),
        ("run_sql", json!({ "query": "select * from refunds" }), "read"),
        ("http", json!({ "method": "POST", "url": "https://example.com/v1/refunds" }), "refund"),
        ("http", json!({ "method": "GET", "url": "https://example.com/v1/refunds" }), "read"),
        ("graphql", json!({ "query": "mutation { archiveProject(id: 1) { id } }" }), "archive"),
        ("call_tool", json!({ "tool_name": "delete_user", "params": {} }), "delete"),
        ("create_refund", json!({ "dry_run": true }), "read"),
        ("git_checkout", json!({ "branch": "fix" }), "update"),
        ("mcp__git__git_diff", json!({}), "read"),
    ] {
        assert_eq!(
            perform(&[], &[(tool, arguments.clone(), Value::Null)]).values.kind,
            kind,
            "{tool} {arguments}"
        );
    }
}

#[test]
fn the_outcome_comes_from_the_structure_of_the_result() {
    use Outcome::*;
    for (result, outcome) in [
        (json!({ "id": 7, "title": "Error on login page" }), Success),
        (json!({ "id": 7, "status": "pending" }), Success),
        (json!({ "id": 7, "status": "return requested", "errors": [] }), Success),
        (json!({ "ok": false }), Failed),
        (json!({ "errors": [{ "message": "no" }] }), Failed),
        (json!({ "status_code": 409 }), Failed),
        (json!({ "exit_code": 2 }), Failed),
        (json!({ "rows_affected": 0 }), Failed),
        (json!({ "resourceType": "OperationOutcome", "issue": [{ "severity": "error" }] }), Failed),
        (json!("Failed to update the ticket"), Failed),
        (json!("Traceback (most recent call last):\n  ValueError"), Failed),
        (json!({ "status": "awaiting_approval" }), Pending),
        (json!({ "error": "the request timed out" }), Unknown),
    ] {
        assert_eq!(
            perform(&[], &[("update_ticket", json!({}), result.clone())]).outcome,
            outcome,
            "{result}"
        );
    }
}

const SHOP: &str = "
format: 1
server: shop
tools:
  - tool: op
    when: { args.code: R* }
    kind: refund
    amount: { value: 'earlier(args.lines[].price).cents', times: 'args.lines[].n', units: minor, default_currency: EUR }
    success: { result.state: done }
";

#[test]
fn a_map_sums_lines_whose_prices_an_earlier_call_returned() {
    let prices =
        ("list_prices", json!({}), json!([{ "id": "a", "cents": 150 }, { "id": "b", "cents": 1000 }]));
    let refund = |second: &str, state: &str| {
        let lines = json!([{ "price": "a", "n": 2 }, { "price": second, "n": 1 }]);
        perform(
            &[SHOP],
            &[
                prices.clone(),
                ("mcp__shop__op", json!({ "code": "R7", "lines": lines }), json!({ "state": state })),
            ],
        )
    };
    let known = refund("b", "done");
    assert_eq!(
        (known.values.amount.unwrap().to_string(), known.outcome),
        ("13.00 EUR".to_owned(), Outcome::Success)
    );
    let unknown = refund("c", "queued");
    assert_eq!((unknown.values.amount, unknown.outcome), (None, Outcome::Failed));
}

#[test]
fn a_misspelt_map_is_refused() {
    let error = ToolMap::from_yaml("shop.yaml", &SHOP.replace("success", "sucess")).unwrap_err().to_string();
    assert!(error.contains("shop.yaml") && error.contains("sucess"), "{error}");
    let map = ToolMap::from_yaml("shop.yaml", &SHOP.replace("refund", "refnd")).unwrap();
    let error =
        Interpreter::new(Lexicon::new(Additions::default()).unwrap(), vec![map]).unwrap_err().to_string();
    assert!(error.contains("`refnd` is not a known kind"), "{error}");
}

#[test]
fn an_address_is_a_recipient_only_of_a_call_that_sends_or_shares() {
    let recipients = |tool| {
        perform(&[], &[(tool, json!({ "email": "a@example.com" }), Value::Null)]).values.recipients.len()
    };
    assert_eq!([recipients("share_document"), recipients("update_customer")], [1, 0]);
}
