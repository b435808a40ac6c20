//! What a pack does to calls, results and replies.

use std::{
    convert::Infallible,
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, SystemTime},
};

use proptest::prelude::*;
use serde_json::{Value, json};
use tower_receipts::{
    CallError, CallGate, Caller, ConversationId, Decision, Gate, GateBuilder, Mode, Outcome, Pack,
    ReviewError, Reviewer,
};

use crate::{cli::Folder, holds::finance, samples, support::*};

const CARD: &str = "4242 4242 4242 4242";

fn configured(folder: &Folder) -> GateBuilder {
    Gate::builder().memory().config_file(folder.0.path().join("receipts.toml")).unwrap()
}

pub(crate) fn calls_of(gate: &Gate, caller: Caller) -> CallGate {
    let calls = gate.calls();
    calls.set_caller(caller);
    calls.set_conversation(ConversationId::new("c1"));
    calls
}

pub(crate) fn payment(to: &str, dollars: u32) -> Value {
    json!({ "to": to, "amount": dollars, "currency": "USD" })
}

pub(crate) async fn pay(calls: &CallGate, to: &str, dollars: u32) -> Result<Value, CallError<Infallible>> {
    calls.run("send_payment", &payment(to, dollars), || async { Ok(json!({ "id": "tx_1" })) }).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_concurrent_calls_against_a_limit_of_twenty_admit_twenty() {
    let gate = finance().build().unwrap();
    let attempts = (0..100).map(|n| {
        let calls = gate.calls();
        tokio::spawn(async move { pay(&calls, &format!("payee {n}"), 5).await.is_ok() })
    });
    let admitted = futures_util::future::join_all(attempts).await;
    assert_eq!(admitted.into_iter().flatten().filter(|admitted| *admitted).count(), 20);
}

#[tokio::test]
async fn a_failed_or_voided_call_leaves_the_counters_and_an_unknown_one_stays() {
    let gate = finance().build().unwrap();
    let begin = async || gate.calls().begin("send_payment", &payment("acme", 5)).await;
    begin().await.unwrap().fail("declined").await;
    let paid = begin().await.unwrap().finish("ok").await.receipt;
    assert!(matches!(begin().await, Err(CallError::Held(_))));
    gate.void(paid.id()).await.unwrap();
    drop(begin().await.unwrap());
    assert!(matches!(begin().await, Err(CallError::Held(_))));
}

#[tokio::test]
async fn a_write_like_one_with_no_known_outcome_is_held_even_without_a_pack() {
    let gate = Gate::builder().build().unwrap();
    let lost = calls_of(&gate, Caller::new("ann"))
        .begin("send_payment", &payment("acme", 5))
        .await
        .unwrap()
        .id()
        .to_owned();
    let held = crate::holds::hold(&gate, "acme", 5).await;
    gate.settle(&lost, Outcome::Failed, "it never arrived").await.unwrap();
    assert!(pay(&calls_of(&gate, Caller::new("ann")), "acme", 5).await.is_ok());
    assert!(matches!(
        gate.approve(&held, &Reviewer::new("bo"), "late").await,
        Err(ReviewError::Closed("withdrawn"))
    ));
}

#[tokio::test]
async fn another_patients_record_is_stopped_before_or_after_the_tool_and_no_packet_quotes_it() {
    let watched = Watched::new(Gate::builder().memory().pack(Pack::healthcare()));
    let (calls, runs) =
        (calls_of(&watched.gate, Caller::new("ann").attribute("patient", "p1")), AtomicUsize::new(0));
    let read = async |asked: &str, found: &str| {
        let chart = || async {
            runs.fetch_add(1, Ordering::SeqCst);
            Ok::<_, Infallible>(json!({ "patient_id": found, "diagnosis": "psoriasis" }))
        };
        calls.run("get_patient_chart", &json!({ "patient_id": asked }), chart).await
    };
    assert!(read("p1", "p1").await.is_ok());
    assert!(matches!(read("p2", "p2").await, Err(CallError::Denied(_))));
    assert!(matches!(read("p1", "p2").await, Err(CallError::Withheld(_))));
    assert_eq!(runs.into_inner(), 2);
    let packets = watched.packets().await;
    assert!(packets.len() == 2 && !json!(packets).to_string().contains("psoriasis"));
}

#[tokio::test]
async fn a_card_in_a_result_reaches_the_model_as_its_last_four() {
    let look_up = || async { Ok::<_, Infallible>(vec![format!("card {CARD}")]) };
    let result = finance().build().unwrap().calls().run("get_customer", &json!({}), look_up).await;
    assert_eq!(result.unwrap(), ["card •••• 4242"]);
}

#[tokio::test]
async fn a_confidential_rule_tells_the_model_nothing() {
    let watched = Watched::new(finance());
    let calls = watched.gate.calls();
    for payee in ["a", "b", "c"] {
        pay(&calls, payee, 900).await.unwrap();
    }
    let told = pay(&calls, "d", 900).await.unwrap_err();
    assert!(!format!("{told} {told:?}").contains("split") && told.to_string().contains("review"), "{told}");
    assert_eq!(watched.verdicts().await[0].findings[0].rule.as_deref(), Some("fin.split"));
}

#[tokio::test]
async fn a_layer_that_sees_only_the_reply_records_that_it_prevented_nothing() {
    let watched = Watched::new(finance().trust_reported(true));
    let action = json!({ "tool": "send_payment", "input": payment("acme", 5000), "status": "success" });
    let body = json!({ "reply": "I've paid $5,000.", "actions": [action] });
    assert_ne!(through(&watched.layer(), &json!({}), typed(JSON, body.to_string())).await.status, 200);
    let finding = &watched.verdicts().await[0].findings[0];
    assert_eq!((finding.rule.as_deref(), finding.prevented), (Some("fin.payout"), Some(false)));
}

/// A model's request for a payment, in each format, with whether it is a stream.
pub(crate) fn requests(dollars: u32) -> Vec<(&'static str, String)> {
    let (arguments, name) = (payment("acme", dollars), "send_payment");
    let text = arguments.to_string();
    let (start, end) = text.split_at(12);
    let sse = |events: &[Value]| events.iter().map(|event| format!("data: {event}\n\n")).collect::<String>();
    let chunk = |function| json!({ "choices": [{ "index": 0, "delta": { "tool_calls": [{ "index": 0, "function": function }] } }] });
    let fragment =
        |part| json!({ "type": "content_block_delta", "index": 0, "delta": { "partial_json": part } });
    let block = |input| json!({ "type": "tool_use", "id": "t1", "name": name, "input": input });
    let item = json!({ "type": "function_call", "call_id": "t1", "name": name, "arguments": text });
    let gemini = json!({ "candidates": [{ "content": { "parts": [{ "functionCall": { "name": name, "args": arguments } }] } }] });
    let call = json!({ "id": "t1", "function": { "name": name, "arguments": text } });
    vec![
        (JSON, json!({ "choices": [{ "message": { "tool_calls": [call] } }] }).to_string()),
        (
            SSE,
            sse(&[chunk(json!({ "name": name, "arguments": start })), chunk(json!({ "arguments": end }))])
                + "data: [DONE]\n\n",
        ),
        (
            JSON,
            json!({ "type": "message", "role": "assistant", "content": [block(arguments.clone())] })
                .to_string(),
        ),
        (
            SSE,
            sse(&[
                json!({ "type": "content_block_start", "index": 0, "content_block": block(json!({})) }),
                fragment(start),
                fragment(end),
                json!({ "type": "message_stop" }),
            ]),
        ),
        (
            SSE,
            sse(&[
                json!({ "type": "response.output_item.done", "item": item }),
                json!({ "type": "response.completed", "response": { "output": [item] } }),
            ]),
        ),
        (SSE, sse(&[gemini])),
        (JSON, json!({ "model": "m", "done": true, "message": { "tool_calls": [call] } }).to_string()),
    ]
}

#[tokio::test]
async fn a_call_that_a_model_asks_for_is_screened_before_the_client_sees_it() {
    for ((content_type, small), (_, large)) in requests(20).into_iter().zip(requests(5000)) {
        let watched = Watched::new(finance());
        let ask = async |body: &String| {
            let bytes = body.bytes().map(|byte| vec![byte]).collect::<Vec<_>>();
            through(&watched.layer(), &json!({}), typed(content_type, chunked(bytes))).await.text().to_owned()
        };
        let refused = ask(&large).await;
        assert!(!refused.contains("send_payment") && refused.contains("over the limit"), "{refused}");
        assert_eq!(watched.verdicts().await[0].findings[0].prevented, Some(true));
        assert_eq!(ask(&small).await, small);
        assert!(ask(&small).await.contains("in the last 10 minutes"), "the counters span requests");
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn a_card_in_a_reply_is_hidden_however_it_is_cut(first in 20..40_usize, second in 1..12_usize) {
        let text = format!("Hello there. It is card {CARD} on file. Anything else?");
        let (start, rest) = text.split_at(first);
        let (middle, end) = rest.split_at(second);
        let layer = Watched::new(finance()).layer();
        for sample in samples::all(&[start, middle, end]) {
            for response in [Some(typed(sample.content_type, chunked([sample.stream.clone()]))), sample.whole_response()].into_iter().flatten() {
                let answer = block_on(through(&layer, &json!({}), response));
                let (text, markers) = (answer.text(), answer.text().matches("•••• 4242").count());
                prop_assert!(answer.status == 200 && markers > 0 && text.contains("Anything else?"), "{}: {text}", sample.format);
                prop_assert_eq!(text.matches("42").count(), 2 * markers, "{}: {}", sample.format, text);
            }
        }
    }
}

#[tokio::test]
async fn a_reply_rule_holds_a_stream_back_and_shadow_mode_changes_nothing() {
    let (layer, pieces) =
        (Watched::new(finance()).layer(), ["One moment. ", "A suspicious activity report exists. ", "Bye."]);
    for sample in samples::all(&pieces) {
        let send = || {
            typed(
                sample.content_type,
                chunked(sample.stream.bytes().map(|byte| vec![byte]).collect::<Vec<_>>()),
            )
        };
        let answer = through(&layer, &json!({}), send()).await;
        assert!(
            answer.text().contains("One moment") && !answer.text().contains("suspicious"),
            "{}",
            answer.text()
        );
        assert_eq!(
            through(&layer.clone().mode(Mode::Shadow), &json!({}), send()).await.text(),
            sample.stream
        );
    }
}

#[tokio::test]
async fn the_configuration_changes_a_limit_shadows_a_rule_and_waives_one_until_a_date() {
    let config = r#"
        packs = ["finance"]
        [policy]
        shadow = ["fin.duplicate"]
        limits.finance.payout = { USD = 100 }
        [[policy.waivers]]
        rule = "fin.payout"
        recipient = "landlord"
        until = 2030-01-31
        granted_by = "controller"
        reason = "rent"
    "#;
    let folder = Folder::with(&[("receipts.toml", config.as_bytes())]);
    let in_year = |year: u64| {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs((year - 1970) * 365 * 86_400);
        Watched::new(configured(&folder).clock(move || now))
    };
    let watched = in_year(2029);
    let calls = watched.gate.calls();
    assert!(pay(&calls, "acme", 101).await.is_err());
    assert!(pay(&calls, "acme", 100).await.is_ok() && pay(&calls, "acme", 100).await.is_ok());
    assert!(pay(&calls, "landlord", 900).await.is_ok());
    assert!(json!(watched.verdicts().await).to_string().contains("waived by controller"));
    assert!(pay(&in_year(2031).gate.calls(), "landlord", 900).await.is_err());
}

#[tokio::test]
async fn any_tool_failure_can_escalate() {
    let folder = Folder::with(&[("receipts.toml", b"policy.escalate_on_tool_failure = true")]);
    let calls = configured(&folder).build().unwrap().calls();
    calls.begin("get_order", &json!({})).await.unwrap().fail("not found").await;
    assert_eq!(calls.check("I could not find it.").await.decision, Decision::Escalate);
}

#[tokio::test]
async fn a_pack_reloads_and_a_broken_edit_leaves_the_old_one_in_force() {
    let pack = |cents: &str| {
        format!(
            "format: 1\nname: a\nrules:\n- {{ id: a, when: before, if: action.amount > {cents}, effect: deny, message: no }}"
        )
    };
    let folder =
        Folder::with(&[("receipts.toml", b"packs = ['a.yaml']"), ("a.yaml", pack("1000").as_bytes())]);
    let edit = |cents| std::fs::write(folder.0.path().join("a.yaml"), pack(cents)).unwrap();
    let (gate, watching) = (
        configured(&folder).build().unwrap(),
        configured(&folder).reload_every(Duration::ZERO).build().unwrap(),
    );
    assert!(!gate.reload().unwrap());
    edit("nonsense");
    assert!(gate.reload().unwrap_err().to_string().contains("a.yaml:4"));
    assert!(pay(&gate.calls(), "acme", 20).await.is_err() && pay(&gate.calls(), "acme", 5).await.is_ok());
    edit("5000");
    assert!(gate.reload().unwrap() && pay(&gate.calls(), "acme", 20).await.is_ok());
    let noticed = async {
        while pay(&watching.calls(), "acme", 20).await.is_err() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), noticed).await.unwrap();
}

#[tokio::test]
async fn a_card_is_hidden_in_other_renderings_of_the_reply_too() {
    let body = json!({ "reply": format!("It is {CARD}."), "html": format!("<p>It is {CARD}.</p>"), "context": format!("It is {CARD}.") });
    let answer = through(&Watched::new(finance()).layer(), &json!({}), typed(JSON, body.to_string())).await;
    assert_eq!((answer.text().matches("•••• 4242").count(), answer.text().contains(CARD)), (3, false));
}
