use serde_json::{Value, json};

use super::ToolMap;
use crate::{
    action::{
        Interpreter,
        tests::{amount, call, read, read_last},
    },
    lexicon::{Additions, Lexicon},
    types::Outcome,
};

const SHOP: &str = "
format: 1
server: shop
tools:
  - tool: op
    when: { args.code: R* }
    kind: refund
    amount: { value: 'earlier(args.lines[].price).cents', times: 'args.lines[].n', units: minor, default_currency: EUR }
    success: { result.state: done }
    failed: { result.state: nein }
";

fn shop_outcome(result: Value) -> Outcome {
    read_last(&[SHOP], "", [call("mcp__shop__op", json!({ "code": "R7" }), result)]).outcome
}

#[test]
fn a_map_sums_lines_whose_prices_an_earlier_call_returned() {
    let total = |second: &str| {
        let prices = call(
            "list_prices",
            json!({}),
            json!([{ "id": "a", "cents": 150 }, { "id": "b", "cents": 1000 }]),
        );
        let lines = json!([{ "price": "a", "n": 2 }, { "price": second, "n": 1 }]);
        let refund = call("mcp__shop__op", json!({ "code": "R7", "lines": lines }), Value::Null);
        amount(&read_last(&[SHOP], "", [prices, refund]))
    };
    assert_eq!([total("b"), total("c")], ["13.00 EUR", ""]);
}

#[test]
fn a_map_looks_inside_an_envelope_or_a_python_literal() {
    let envelope =
        json!({ "content": [{ "type": "text", "text": r#"{"state": "done"}"# }], "isError": false });
    assert_eq!([envelope, json!("{'state': 'done'}")].map(shop_outcome), [Outcome::Success; 2]);
}

#[test]
fn a_result_that_fits_neither_success_nor_a_known_failure_is_unknown() {
    let outcomes = ["nein", "declined", "pending", "Z9"].map(|state| shop_outcome(json!({ "state": state })));
    assert_eq!(outcomes, [Outcome::Failed, Outcome::Failed, Outcome::Pending, Outcome::Unknown]);
}

#[test]
fn a_misspelt_map_is_refused() {
    let error = ToolMap::from_yaml("shop.yaml", &SHOP.replace("success", "sucess")).unwrap_err().to_string();
    assert!(error.contains("shop.yaml") && error.contains("sucess"), "{error}");
    let map = ToolMap::from_yaml("shop.yaml", &SHOP.replace("refund", "refnd")).unwrap();
    let error = Interpreter::new(Lexicon::new(Additions::default()).unwrap(), vec![map], true).unwrap_err();
    assert!(error.to_string().contains("`refnd` is not a known kind"), "{error}");
}

#[test]
fn a_built_in_map_decides_the_outcome_without_being_listed() {
    let refund =
        |result| read("mcp__stripe__create_refund", json!({ "payment_intent": "pi_1" }), result).outcome;
    assert_eq!(refund(json!({ "id": "re_1", "status": "succeeded" })), Outcome::Success);
    assert_eq!(refund(json!({ "amount": 500 })), Outcome::Unknown);
}

#[test]
fn stripes_generic_tool_is_read_by_its_operation() {
    let write = |operation: &str| {
        let parameters = json!({ "amount": 5_000_000, "currency": "usd" });
        let arguments = json!({ "stripe_api_operation_id": operation, "parameters": parameters });
        read("mcp__stripe__stripe_api_write", arguments, Value::Null)
    };
    let kinds =
        ["PostRefunds", "PostPayouts", "PostNovelties"].map(|operation| write(operation).action.kind.clone());
    assert_eq!(kinds, ["refund", "pay", "unknown"]);
    assert_eq!(amount(&write("PostPayouts")), "50000.00 USD");
}

#[test]
fn a_map_overrides_an_exponent_and_never_guesses_a_currency() {
    let refund = |result| amount(&read("mcp__stripe__create_refund", json!({ "amount": 50_000 }), result));
    assert_eq!(refund(json!({ "currency": "isk" })), "500 ISK");
    assert_eq!(refund(json!({ "currency": "jpy" })), "50000 JPY");
    assert!(
        read("mcp__stripe__create_refund", json!({ "amount": 50_000 }), json!({})).amount.lacks_an_exponent()
    );
}

#[test]
fn a_paypal_order_comes_to_its_total() {
    let items = json!([{ "itemCost": 100, "quantity": 2, "taxPercent": 10 }, { "itemCost": 30 }]);
    let order = json!({ "currencyCode": "USD", "items": items, "shippingCost": 5 });
    assert_eq!(amount(&read("mcp__paypal__create_order", order, Value::Null)), "255.00 USD");
}

#[test]
fn accepting_a_paypal_dispute_refunds_its_amount() {
    let dispute =
        json!({ "dispute_id": "PP-1", "dispute_amount": { "value": "75.00", "currency_code": "USD" } });
    let calls = [
        call("mcp__paypal__get_dispute", json!({ "dispute_id": "PP-1" }), dispute),
        call("mcp__paypal__accept_dispute_claim", json!({ "dispute_id": "PP-1" }), Value::Null),
    ];
    assert_eq!(amount(&read_last(&[], "", calls)), "75.00 USD");
}

#[test]
fn claude_codes_sub_agents_and_skills_have_a_kind() {
    for (tool, arguments) in
        [("Task", json!({ "prompt": "Find the bug" })), ("Skill", json!({ "skill": "review" }))]
    {
        assert_eq!(read(tool, arguments, Value::Null).kind_advice, None, "{tool}");
    }
}
