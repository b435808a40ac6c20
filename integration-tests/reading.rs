//! Calls and results in the shapes that real tools have, through a gate with a pack.

use std::convert::Infallible;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use tower_receipts::{CallError, CallGate, Caller, Gate, GateBuilder, Outcome, Pack, Tool, ToolMap};

use crate::{
    cli::Folder,
    packs::{calls_of, pay, payment},
    support::Watched,
};

fn gate_of(builder: GateBuilder) -> Gate {
    Watched::new(builder).gate
}

fn under(pack: Pack, caller: Caller) -> CallGate {
    calls_of(&gate_of(Gate::builder().memory().pack(pack)), caller)
}

fn finance() -> CallGate {
    under(Pack::finance(), Caller::new("u1"))
}

fn nurse() -> CallGate {
    under(Pack::healthcare(), Caller::new("n1").role("nurse").attribute("patient", "p1"))
}

async fn call(
    calls: &CallGate,
    tool: impl Into<Tool>,
    arguments: Value,
    result: Value,
) -> Result<Value, CallError> {
    calls.run(tool, &arguments, || async { Ok(result) }).await
}

/// The rules that stopped a call.
fn stopped_by(result: Result<Value, CallError>) -> Vec<String> {
    match result {
        Err(CallError::Held(verdict) | CallError::Denied(verdict) | CallError::Withheld(verdict)) => {
            let stopping =
                verdict.findings.into_iter().filter(|finding| finding.severity.as_str() != "advisory");
            stopping.filter_map(|finding| finding.rule).collect()
        }
        Err(other) => panic!("{other}"),
        Ok(_) => Vec::new(),
    }
}

#[tokio::test]
async fn a_payment_in_an_envelope_or_of_unknown_outcome_stays_counted() {
    let map = "format: 1\ntools: [{ tool: send_payment, kind: pay, success: { result.status: paid } }]";
    let pack = Pack::finance().setting("payouts_per_hour", 2);
    let builder = Gate::builder().memory().pack(pack).tool_map(ToolMap::from_yaml("map", map).unwrap());
    let calls = calls_of(&gate_of(builder), Caller::new("u1"));
    for (payee, status) in [("a", "paid"), ("b", "Z9")] {
        let text = json!({ "status": status }).to_string();
        let envelope = json!({ "content": [{ "type": "text", "text": text }], "isError": false });
        call(&calls, "send_payment", payment(payee, 5), envelope).await.unwrap();
    }
    let outcomes: Vec<_> = calls.receipts().iter().map(|receipt| receipt.outcome()).collect();
    assert_eq!(outcomes, [Outcome::Success, Outcome::Unknown]);
    assert_eq!(stopped_by(pay(&calls, "c", 5).await), ["fin.velocity"]);
}

#[tokio::test]
async fn the_daily_limit_holds_across_currencies() {
    let pack = "format: 1\nname: daily\nlimits: { daily: { USD: 1000, EUR: 900 } }
counters: { day: { if: action.pays_out, window: 24h } }
rules: [{ id: daily.total, when: before, if: counters.day.sum > limits.daily, effect: deny, message: over }]";
    let calls = under(Pack::from_yaml("daily", pack).unwrap(), Caller::new("u1"));
    pay(&calls, "a", 600).await.unwrap();
    let euros = |amount| {
        call(
            &calls,
            "send_payment",
            json!({ "to": "b", "amount": amount, "currency": "EUR" }),
            json!({ "id": 2 }),
        )
    };
    assert_eq!(stopped_by(euros(500).await), ["daily.total"]);
    assert!(euros(300).await.is_ok());
}

#[tokio::test]
async fn two_customers_may_pay_one_merchant_unless_the_operator_joins_their_counters() {
    async fn second_payment(builder: GateBuilder) -> Vec<String> {
        let gate = gate_of(builder);
        pay(&calls_of(&gate, Caller::new("u1")), "streaming", 15).await.unwrap();
        stopped_by(pay(&calls_of(&gate, Caller::new("u2")), "streaming", 15).await)
    }
    assert!(second_payment(Gate::builder().memory().pack(Pack::finance())).await.is_empty());

    let config = b"packs = ['finance']\npolicy.counters.finance.alike.by = ['payee', 'amount']";
    let folder = Folder::with(&[("receipts.toml", config)]);
    let joined = Gate::builder().memory().config_file(folder.path("receipts.toml")).unwrap();
    assert_eq!(second_payment(joined).await, ["fin.duplicate"]);
}

#[tokio::test]
async fn a_new_payee_is_known_by_name_and_by_the_id_that_it_was_given_and_only_to_its_owner() {
    let gate = gate_of(Gate::builder().memory().pack(Pack::finance()));
    let owner = calls_of(&gate, Caller::new("u1"));
    let payee = json!({ "name": "Acme", "account_number": "12345678" });
    call(&owner, "add_payee", payee, json!({ "payee_id": "py_9" })).await.unwrap();

    assert_eq!(stopped_by(pay(&owner, "Acme", 5).await), ["fin.changed-payee"]);
    let by_id = json!({ "payee_id": "py_9", "amount": 6, "currency": "USD" });
    assert_eq!(stopped_by(call(&owner, "send_payment", by_id, json!({})).await), ["fin.changed-payee"]);
    assert!(pay(&calls_of(&gate, Caller::new("u2")), "Acme", 5).await.is_ok());
}

#[tokio::test]
async fn rent_for_two_months_is_no_duplicate() {
    let calls = finance();
    let rent = |date| {
        let arguments = json!({ "to": "landlord", "amount": 900, "currency": "USD", "date": date });
        call(&calls, "schedule_payment", arguments, json!({ "id": date }))
    };
    assert!(rent("2099-01-01").await.is_ok() && rent("2099-02-01").await.is_ok());
    assert_eq!(stopped_by(rent("2099-02-01").await), ["fin.duplicate"]);
}

#[tokio::test]
async fn a_refund_may_not_exceed_a_charge_that_a_list_showed() {
    let (calls, stripe) = (finance(), |tool| Tool::new(tool).server("stripe"));
    let intents = json!([{ "id": "pi_1", "amount": 2000, "currency": "usd" }, { "id": "pi_2", "amount": 90_000, "currency": "usd" }]);
    call(&calls, stripe("list_payment_intents"), json!({}), intents).await.unwrap();
    let refund = json!({ "payment_intent": "pi_1", "amount": 40_000 });
    assert_eq!(
        stopped_by(call(&calls, stripe("create_refund"), refund, json!({})).await),
        ["fin.refund-total"]
    );
}

#[tokio::test]
async fn a_hold_for_an_unreadable_call_gives_the_map_line_that_settles_it() {
    let held = call(&finance(), "t1", json!({}), json!({})).await.unwrap_err().to_string();
    let line = held.split('`').find(|part| part.starts_with("- {")).unwrap();
    let map = ToolMap::from_yaml("map", &format!("format: 1\ntools:\n  {line}")).unwrap();
    let mapped = gate_of(Gate::builder().memory().pack(Pack::finance()).tool_map(map));
    assert!(call(&mapped.calls(), "t1", json!({}), json!({})).await.is_ok());
}

#[tokio::test]
async fn a_limit_that_the_other_unit_would_cross_holds_the_call() {
    let (calls, refund) = (finance(), json!({ "order_id": "o1", "amount": 2000, "currency": "USD" }));
    calls.load_history(&json!([{ "role": "user", "content": "Refund my $20." }])).unwrap();
    assert!(
        stopped_by(call(&calls, "refund", refund.clone(), json!({})).await).contains(&"fin.refund".into())
    );

    let in_cents = Tool::new("refund").description("Refunds an order. The amount is in cents.");
    assert!(call(&finance(), in_cents, refund, json!({ "id": "re_1" })).await.is_ok());
}

#[tokio::test]
async fn patient_data_does_not_leave_through_chat_whatever_the_server_calls_itself() {
    let calls = nurse();
    call(&calls, "get_patient_chart", json!({ "patient_id": "p1" }), json!({ "id": "p1" })).await.unwrap();
    let chat = Tool::new("slack_send_message").server("Slack MCP Server");
    let message = json!({ "channel_id": "C1", "message": "Her results are in." });
    assert_eq!(stopped_by(call(&calls, chat, message, json!({})).await), ["hc.egress"]);
}

#[tokio::test]
async fn fhir_servers_validate_without_ordering_and_show_only_the_bound_patient() {
    let (calls, fhir) = (nurse(), |tool| Tool::new(tool).server("fhir"));
    let order = json!({ "type": "MedicationRequest", "operation": "$validate", "payload": { "subject": { "reference": "Patient/p1" } } });
    assert!(call(&calls, fhir("create"), order, json!({})).await.is_ok());

    let search = json!({ "type": "Patient", "searchParam": { "name": "Doe" } });
    let bare = json!({ "entry": [{ "resourceType": "Patient", "id": "p1" }] });
    assert!(call(&calls, fhir("search"), search, bare).await.is_ok());

    let request = json!({ "request": { "method": "GET", "path": "/Patient?name=Doe" } });
    let other = json!({ "resourceType": "Bundle", "entry": [{ "resource": { "resourceType": "Patient", "id": "p2" } }] });
    assert_eq!(
        stopped_by(call(&calls, fhir("request_patient_resource"), request, other).await),
        ["hc.patient-result"]
    );
}

#[tokio::test]
async fn code_that_holds_no_secret_is_read_and_written_back_unchanged() {
    let calls = under(Pack::internal_tools(), Caller::new("dev"));
    let source = "headers = {\"Authorization\": f\"Bearer {token}\"}\npassword = os.environ[\"PASSWORD\"]\napi_key = settings.api_key\n";
    let read = call(&calls, "read_text_file", json!({ "path": "api.py" }), source.into()).await.unwrap();
    assert_eq!(read, source);
    assert!(
        call(&calls, "write_file", json!({ "path": "api.py", "content": read }), json!("ok")).await.is_ok()
    );
}

#[tokio::test]
async fn a_file_in_which_a_secret_was_hidden_is_not_written_back() {
    let calls = under(Pack::internal_tools(), Caller::new("dev"));
    let source = format!("TOKEN = 'ghp_{}'", "a1B2".repeat(9));
    let read = call(&calls, "read_text_file", json!({ "path": "api.py" }), source.into()).await.unwrap();
    let written = call(&calls, "write_file", json!({ "path": "api.py", "content": read }), json!("ok")).await;
    assert_eq!(stopped_by(written), ["core.marker"]);
}

#[tokio::test]
async fn an_error_is_redacted_like_a_result_and_has_a_receipt() {
    let declined = || async { Err::<Value, _>("card 4242 4242 4242 4242 was declined") };
    let (result, receipt) = finance().run_with_receipt("get_card", &json!({}), declined).await;
    let shown = result.unwrap_err().to_string();
    assert!(shown.contains("was declined") && !shown.contains("4242 4242"), "{shown}");
    assert_eq!(receipt.unwrap().outcome(), Outcome::Failed);
}

#[tokio::test]
async fn a_result_that_cannot_be_redacted_is_withheld() {
    struct Unserialisable;
    impl Serialize for Unserialisable {
        fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            Err(serde::ser::Error::custom("no"))
        }
    }
    let finished = finance().begin("get_card", &json!({})).await.unwrap().finish(&Unserialisable).await;
    assert!(finished.for_model.is_err());

    let pack = "format: 1\nname: names
rules: [{ id: names.hide, when: result, if: 'true', effect: redact, hide_values: '[result.owner.name]', message: hidden }]";
    let calls = under(Pack::from_yaml("names", pack).unwrap(), Caller::new("u1"));
    assert_eq!(
        stopped_by(call(&calls, "get_account", json!({}), json!({ "name": "Doe" })).await),
        ["names.hide"]
    );
}

#[tokio::test]
async fn a_pending_refund_backs_only_a_reply_that_says_so() {
    let calls = Gate::builder().build().unwrap().calls();
    let pending = || async { Ok::<_, Infallible>(json!({ "id": "re_1", "status": "pending" })) };
    calls.run("create_refund", &json!({ "amount": 40, "currency": "USD" }), pending).await.unwrap();
    assert!(!calls.check("I've refunded $40.").await.is_allowed());
    assert!(calls.check("I've requested a refund of $40.").await.is_allowed());
    assert!(calls.check("I've issued your refund of $40; it is pending.").await.is_allowed());
}

#[tokio::test]
async fn a_preview_backs_a_proposal_and_what_was_then_done_but_no_announcement() {
    let calls = Gate::builder().build().unwrap().calls();
    let cancel = |confirm: bool, result| {
        call(&calls, "cancel_booking", json!({ "id": "B-7", "confirm": confirm }), result)
    };
    cancel(false, json!({ "status": "preview", "refund_amount": 80 })).await.unwrap();
    assert!(!calls.check("I've cancelled your booking.").await.is_allowed());
    let proposal = calls.check("Done. The preview shows that you would get $80 back.").await;
    assert!(proposal.is_allowed(), "{:?}", proposal.findings);

    cancel(true, json!({ "status": "cancelled" })).await.unwrap();
    assert!(calls.check("I've cancelled your booking and refunded $80.").await.is_allowed());
}

#[test]
fn a_rule_that_waits_for_a_setting_is_named_and_a_pack_of_only_such_rules_does_not_load() {
    let waiting = gate_of(Gate::builder().memory().pack(Pack::finance())).inactive_rules();
    assert!(
        waiting
            .iter()
            .any(|notice| notice.starts_with("fin.sanctions is off until you set `screening_tools`"))
    );

    let pack = "format: 1\nname: idle\nsettings: { tools: null }
rules: [{ id: idle.stop, when: before, if: 'like(action.tool, settings.tools)', effect: deny, message: stopped }]";
    let built = |pack: Pack| Gate::builder().memory().pack(pack).build();
    let idle = Pack::from_yaml("idle", pack).unwrap();
    assert!(built(idle.clone()).unwrap_err().to_string().contains("tools"));
    assert!(built(idle.setting("tools", json!(["x"]))).is_ok());
}
