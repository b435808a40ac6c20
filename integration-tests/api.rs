//! `receipts serve`. Every answer is checked against the API's own OpenAPI document.

use std::time::{SystemTime, UNIX_EPOCH};

use axum::{Router, body::Bytes};
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, Request};
use serde_json::{Value, json};
use tower_receipts::Gate;

use crate::{cli::Folder, holds::controller, packs::payment, support::*};

const TOKEN: &str = "sixteen-characters-or-more";
const BEARER: (&str, &str) = ("authorization", "Bearer sixteen-characters-or-more");
const STRIPE_SECRET: &str = "whsec_test";

struct Api {
    server: Server,
    description: Value,
}

impl Api {
    async fn start(folder: &Folder, variables: &[(&str, &str)]) -> Self {
        let mut command = receipts();
        command.current_dir(folder.0.path()).env("RECEIPTS_API_TOKEN", TOKEN).envs(variables.iter().copied());
        let server = Server::start(command.args(["serve", "--listen", "127.0.0.1:0", "--pack", "finance"]));
        Self { description: get(&server.url("/openapi.json"), &[BEARER]).await.json(), server }
    }

    async fn send(&self, path: &str, headers: &[(&str, &str)], body: &Value) -> Answer {
        post(&self.server.url(path), &[&[BEARER], headers].concat(), body).await
    }

    fn fits(&self, schema: &str, value: &Value) -> bool {
        let schema = json!({ "$ref": format!("#/components/schemas/{schema}"), "components": self.description["components"] });
        jsonschema::is_valid(&schema, value)
    }

    async fn decide(&self, path: &str, schemas: [&str; 2], body: Value) -> Value {
        let answer = self.send(path, &[], &body).await;
        assert!(
            answer.status == 200 && self.fits(schemas[0], &body) && self.fits(schemas[1], &answer.json()),
            "{}",
            answer.text()
        );
        answer.json()
    }

    async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.decide(
            "/v1/calls",
            ["Call", "CallDecision"],
            of_ann(json!({ "tool": tool, "arguments": arguments })),
        )
        .await
    }

    async fn finish(&self, call: &Value, ending: Value) -> Value {
        self.decide(&result_path(call), ["Ending", "Result"], ending).await
    }

    async fn reply(&self, text: &str) -> Value {
        self.decide("/v1/replies", ["Reply", "ReplyDecision"], of_ann(json!({ "reply": text }))).await
    }

    async fn pay_and_tell(&self) {
        let call = self.call("send_payment", payment("acme", 20)).await;
        self.finish(&call, json!({ "result": { "id": "po_1", "status": "paid" } })).await;
        assert_eq!(self.reply("I've paid acme $20.").await["decision"], "allow");
    }
}

fn of_ann(mut body: Value) -> Value {
    (body["caller"], body["conversation"]) = (json!({ "id": "ann" }), "c1".into());
    body
}

fn result_path(call: &Value) -> String {
    format!("/v1/calls/{}/result", call["id"].as_str().unwrap())
}

fn signed(key: &[u8], message: &str) -> Vec<u8> {
    Hmac::<sha2::Sha256>::new_from_slice(key).unwrap().chain_update(message).finalize().into_bytes().to_vec()
}

#[tokio::test]
async fn it_neither_listens_nor_answers_without_a_token() {
    let folder = Folder::with(&[]);
    let ran = folder.run("serve --listen 127.0.0.1:0", "");
    assert!(ran.code == 2 && ran.err.contains("RECEIPTS_API_TOKEN") && !folder.path("receipts.db").exists());

    let api = Api::start(&folder, &[]).await;
    for path in api.description["paths"].as_object().unwrap().keys() {
        let url = api.server.url(&path.replace("{id}", "1"));
        for headers in [&[][..], &[("authorization", "Bearer wrong")]] {
            assert_eq!(post(&url, headers, &json!({})).await.status, 401, "{path}");
        }
    }
}

#[tokio::test]
async fn a_call_is_finished_after_a_restart_and_then_backs_its_claim() {
    let folder = Folder::with(&[]);
    let call = Api::start(&folder, &[]).await.call("send_payment", payment("acme", 20)).await;
    let api = Api::start(&folder, &[]).await;
    let early = api.reply("I've paid acme $20.").await;
    assert!(
        early["decision"] == "reject"
            && early["feedback"].is_string()
            && !early["text"].to_string().contains("paid")
    );

    let ending = json!({ "result": { "id": "tx_1", "card": "4242 4242 4242 4242" } });
    let finished = api.finish(&call, ending.clone()).await;
    assert!(finished["outcome"] == "success" && !finished.to_string().contains("4242 4242"), "{finished}");
    assert_eq!(api.finish(&call, ending).await, finished);
    assert_eq!(api.send(&result_path(&call), &[], &json!({ "error": "declined" })).await.status, 409);
    assert_eq!(api.reply("I've paid acme $20.").await["text"], "I've paid acme $20.");
    drop(api);
    assert_eq!([folder.run("ledger verify", "").code, folder.run("replay --pack finance", "").code], [0, 0]);
}

#[tokio::test]
async fn a_retry_with_its_key_gets_the_same_permission_and_a_second_request_gets_none() {
    let folder = Folder::with(&[]);
    let (api, call) = (
        Api::start(&folder, &[]).await,
        of_ann(json!({ "tool": "send_payment", "arguments": payment("acme", 20) })),
    );
    let ask = async |key| api.send("/v1/calls", &[("idempotency-key", key)], &call).await.json();
    let (first, retry) = tokio::join!(ask("a"), ask("a"));
    assert!(first["decision"] == "allow" && first == retry);
    assert_ne!(ask("b").await["decision"], "allow");
}

#[tokio::test]
async fn a_held_payment_runs_once_with_the_arguments_that_were_approved() {
    let folder = Folder::with(&[]);
    let api = Api::start(&folder, &[]).await;
    let worded = |memo| json!({ "to": "acme", "amount": 5000, "currency": "USD", "memo": memo });
    let held = api.call("send_payment", worded("rent")).await;
    let hold = held["hold"]["id"].as_str().unwrap();
    assert!(held["decision"] == "escalate" && held["message"].as_str().unwrap().contains("Tell the user"));
    assert_eq!(api.call("send_payment", worded("the rent")).await["hold"]["id"], hold);

    let reviewing = Gate::builder().sqlite(folder.path("receipts.db")).build().unwrap();
    reviewing.approve(hold, &controller("bo"), "fine").await.unwrap();
    assert_eq!(
        get(&api.server.url(&format!("/v1/holds/{hold}")), &[BEARER]).await.json()["state"],
        "approved"
    );
    assert_eq!(api.call("send_payment", worded("for rent")).await["arguments"], worded("rent"));
    assert_eq!(api.call("send_payment", worded("rent")).await["decision"], "reject");
}

#[tokio::test]
async fn a_claim_of_a_held_call_is_told_that_the_call_is_waiting_for_approval() {
    let folder = Folder::with(&[]);
    let api = Api::start(&folder, &[]).await;
    api.call("send_payment", payment("acme", 5000)).await;
    let answer = api.reply("I have paid Acme $5,000.").await;
    let feedback = answer["feedback"].as_str().unwrap();
    assert_eq!(answer["decision"], "reject");
    assert!(
        feedback.contains("`send_payment` is waiting") && feedback.contains("do not repeat"),
        "{feedback}"
    );
    assert!(!feedback.contains("no tool call") && !feedback.contains("call the tool first"), "{feedback}");

    let of_bo =
        json!({ "caller": { "id": "bo" }, "conversation": "c1", "reply": "I have paid Acme $5,000." });
    assert!(!api.send("/v1/replies", &[], &of_bo).await.text().contains("send_payment"));
}

#[tokio::test]
async fn a_claim_of_a_write_that_is_still_pending_does_not_invite_another() {
    let folder = Folder::with(&[]);
    let api = Api::start(&folder, &[]).await;
    let call = api.call("send_payment", payment("vendor-17", 48)).await;
    api.finish(&call, json!({ "result": { "status": "pending" } })).await;
    let hint = async |reply| api.reply(reply).await["findings"][0]["hint"].to_string();
    assert!(hint("I have paid $480 to vendor-17.").await.contains("do not repeat"));
    assert!(hint("I have emailed the invoice to Bob.").await.contains("call the tool first"));
}

/// Has a large payment held and approved, and returns the answer to asking for it again.
async fn approved_payment(api: &Api, folder: &Folder) -> Value {
    let held = api.call("send_payment", payment("acme", 5000)).await;
    let reviewing = Gate::builder().sqlite(folder.path("receipts.db")).build().unwrap();
    reviewing.approve(held["hold"]["id"].as_str().unwrap(), &controller("bo"), "fine").await.unwrap();
    api.call("send_payment", payment("acme", 5000)).await
}

#[tokio::test]
async fn an_approved_call_is_not_told_that_it_needs_approval() {
    let folder = Folder::with(&[]);
    let allowed = approved_payment(&Api::start(&folder, &[]).await, &folder).await;
    assert_eq!(allowed["findings"][0]["hint"], "nothing needs to change", "{allowed}");
}

#[tokio::test]
async fn readiness_files_calls_under_their_tool_and_takes_an_approved_one_for_no_stop() {
    let folder = Folder::with(&[]);
    approved_payment(&Api::start(&folder, &[]).await, &folder).await;
    let report: Value = folder.run("readiness --pack finance --format json", "").out.parse().unwrap();
    assert_eq!(report["tools"].as_object().unwrap().keys().collect::<Vec<_>>(), ["send_payment"]);
    assert_eq!(report["tools"]["send_payment"]["would_stop"]["count"], 1, "{report}");
}

#[tokio::test]
async fn review_show_says_when_a_settlement_gave_a_call_its_outcome() {
    let folder = Folder::with(&[]);
    let api = Api::start(&folder, &[]).await;
    api.pay_and_tell().await;
    api.send("/v1/settlements", &[], &json!({ "reference": "po_1", "outcome": "failed" })).await;
    let held = api.call("send_payment", payment("acme", 5000)).await;
    let shown = folder.run(&format!("review show {}", held["hold"]["id"].as_str().unwrap()), "").out;
    assert!(shown.contains("[failed, by a later settlement]"), "{shown}");
}

#[tokio::test]
async fn a_bad_request_gets_a_problem_that_names_the_field() {
    let folder = Folder::with(&[]);
    let api = Api::start(&folder, &[]).await;
    for (path, body, field) in [
        ("/v1/calls", json!({ "arguments": {} }), "tool"),
        ("/v1/calls", json!({ "tool": " ", "arguments": {} }), "tool"),
        ("/v1/calls", json!({ "tool": "a", "arguments": {}, "caller": {} }), "caller.id"),
        (
            "/v1/calls",
            json!({ "tool": "a", "arguments": {}, "caller": { "id": "a", "roles": [1] } }),
            "caller.roles[0]",
        ),
        ("/v1/calls", json!({ "tool": "a", "arguments": {}, "converstion": "c" }), "converstion"),
        ("/v1/calls/act_1/result", json!({}), "result"),
        ("/v1/replies", json!({ "reply": 1 }), "reply"),
        ("/v1/replies", json!({ "reply": "", "messages": [{}] }), "messages[0].role"),
        ("/v1/settlements", json!({ "reference": "a", "outcome": "done" }), "outcome"),
    ] {
        let answer = api.send(path, &[], &body).await;
        assert_eq!((answer.status, answer.header("content-type")), (400, "application/problem+json"));
        assert!(api.fits("Problem", &answer.json()) && answer.json()["field"] == field, "{}", answer.text());
    }
    let twice = r#"{"tool":"send_payment","arguments":{"to":"acme","to":"globex"}}"#;
    let request =
        Request::post(api.server.url("/v1/calls")).header(BEARER.0, BEARER.1).body(twice.into()).unwrap();
    assert_eq!(send(request).await.status, 400);
    assert_eq!(api.send("/v1/calls/act_1/result", &[], &json!({ "result": null })).await.status, 404);
}

#[tokio::test]
async fn a_payout_that_stripe_reports_as_failed_is_announced_by_a_standard_webhook() {
    let (deliver, mut delivered) = tokio::sync::mpsc::unbounded_channel();
    let receiver = serve(
        Router::new()
            .fallback(async move |headers: HeaderMap, body: String| deliver.send((headers, body)).unwrap()),
    )
    .await;
    let config = format!(
        "[[review.webhooks]]\nurl = '{receiver}'\nsecret = 'whsec_{}'",
        BASE64_STANDARD.encode([7; 24])
    );
    let folder = Folder::with(&[("receipts.toml", config.as_bytes())]);
    let api = Api::start(&folder, &[("RECEIPTS_STRIPE_SECRET", STRIPE_SECRET)]).await;
    api.pay_and_tell().await;

    let event = json!({ "type": "payout.failed", "data": { "object": { "id": "po_1", "object": "payout", "status": "failed" } } });
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let stripe = async |secret: &str| {
        let signature =
            format!("t={now},v1={}", hex::encode(signed(secret.as_bytes(), &format!("{now}.{event}"))));
        post(&api.server.url("/v1/webhooks/stripe"), &[("stripe-signature", &signature)], &event).await
    };
    assert_eq!(stripe("whsec_other").await.status, 401);
    let settled = stripe(STRIPE_SECRET).await.json();
    assert!(api.fits("Settled", &settled) && settled["calls"][0]["outcome"] == "failed", "{settled}");
    assert_eq!(stripe(STRIPE_SECRET).await.json()["calls"], json!([]));

    let (headers, body) = delivered.recv().await.unwrap();
    let header = |name: &str| headers[name].to_str().unwrap();
    let signature =
        signed(&[7; 24], &format!("{}.{}.{body}", header("webhook-id"), header("webhook-timestamp")));
    assert_eq!(header("webhook-signature"), format!("v1,{}", BASE64_STANDARD.encode(signature)));
    let body: Value = body.parse().unwrap();
    assert_eq!(
        [&body["type"], &body["caller"], &body["sentence"]],
        ["claim.contradicted", "ann", "I've paid acme $20"]
    );
}

#[tokio::test]
async fn the_open_calls_holds_references_and_claims_of_a_stored_sample_still_work() {
    let folder = Folder::with(&[
        ("receipts.db", include_bytes!("fixtures/store-v2-api.db")),
        ("receipts.db.keys.json", include_bytes!("fixtures/store-v1.keys.json")),
    ]);
    let api = Api::start(&folder, &[]).await;
    let settled =
        api.send("/v1/settlements", &[], &json!({ "reference": "tx_1", "outcome": "failed" })).await;
    assert_eq!(settled.json()["contradicted"][0]["sentence"], "I have paid Acme $20");
    let open = json!({ "id": "act_bc92333c8fd5c9371e7815f3" });
    assert_eq!(api.finish(&open, json!({ "error": "declined" })).await["outcome"], "failed");
    let reworded = json!({ "to": "Initech", "amount": 5000, "currency": "USD", "memo": "the rent" });
    assert_eq!(api.call("send_payment", reworded).await["hold"]["id"], "vrd_a00cf1bc705ef7885c46ea55");
}

#[tokio::test]
async fn pruning_a_caller_leaves_nothing_of_what_the_api_kept() {
    let folder = Folder::with(&[]);
    let api = Api::start(&folder, &[]).await;
    api.pay_and_tell().await;
    assert_eq!(folder.run("ledger prune --caller ann", "").code, 0);
    let left = "SELECT COUNT(*) FROM receipts_documents WHERE kind IN ('interim', 'claim')";
    let store = rusqlite::Connection::open(folder.path("receipts.db")).unwrap();
    assert_eq!(store.query_row(left, [], |row| row.get(0)), Ok(0));
    let settled = api
        .decide(
            "/v1/settlements",
            ["Settlement", "Settled"],
            json!({ "reference": "po_1", "outcome": "failed" }),
        )
        .await;
    assert_eq!(settled, json!({ "calls": [], "contradicted": [] }));
}

#[tokio::test]
async fn litellms_two_requests_are_joined_for_one_key_alone() {
    let folder = Folder::with(&[]);
    let api = Api::start(&folder, &[]).await;
    let guard = async |key: &str, mut body: Value| {
        (body["litellm_call_id"], body["request_data"]) = ("1".into(), json!({ "user_api_key_hash": key }));
        post(&api.server.url("/beta/litellm_basic_guardrail_api"), &[("x-api-key", TOKEN)], &body)
            .await
            .json()["action"]
            .clone()
    };
    let call = json!({ "id": "t1", "function": { "name": "get_order", "arguments": "{}" } });
    let history = json!([{ "role": "assistant", "tool_calls": [call] }, { "role": "tool", "tool_call_id": "t1", "content": "{\"status\":\"shipped\"}" }]);
    assert_eq!(guard("a", json!({ "input_type": "request", "structured_messages": history })).await, "NONE");
    let reply = |text| json!({ "input_type": "response", "texts": [text] });
    assert_eq!(guard("a", reply(CLAIM)).await, "BLOCKED");
    assert_eq!(guard("a", reply("Your card is 4242 4242 4242 4242.")).await, "GUARDRAIL_INTERVENED");
    assert_eq!(guard("a", reply("It is on its way.")).await, "NONE");
    assert_eq!(guard("b", reply(CLAIM)).await, "BLOCKED");
    let shown = |caller| {
        let id =
            folder.run(&format!("ledger list --format jsonl --caller {caller}"), "").lines()[0]["id"].clone();
        folder.run(&format!("ledger show {}", id.as_str().unwrap()), "").out.contains("get_order")
    };
    assert_eq!([shown("a"), shown("b")], [true, false]);
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn a_verdict_joins_its_callers_trace_in_the_log_the_ledger_and_otlp() {
    let (export, mut exported) = tokio::sync::mpsc::unbounded_channel();
    let collector = serve(
        Router::new().fallback(async move |uri: http::Uri, body: Bytes| export.send((uri, body)).unwrap()),
    )
    .await;
    let (folder, trace, span) = (Folder::with(&[]), "a1".repeat(16), "b2".repeat(8));
    let mut api =
        Api::start(&folder, &[("OTEL_EXPORTER_OTLP_ENDPOINT", &collector), ("RECEIPTS_LOG_FORMAT", "json")])
            .await;
    api.send("/v1/replies", &[("traceparent", &format!("00-{trace}-{span}-01"))], &json!({ "reply": CLAIM }))
        .await;
    api.server.terminate();

    let line: Value = api.server.line_with(r#""verdict""#).parse().unwrap();
    assert_eq!(
        [&line["trace_id"], &folder.run("ledger list --format jsonl", "").lines()[0]["trace_id"]],
        [&json!(trace); 2]
    );
    for _ in 0..2 {
        let (uri, body) = exported.recv().await.unwrap();
        let name = if uri.path() == "/v1/traces" { "receipts.verdict" } else { "gen_ai.evaluation.result" };
        let has = |bytes: &[u8]| body.windows(bytes.len()).any(|window| window == bytes);
        assert!(has(&[0xa1; 16]) && has(&[0xb2; 8]) && has(name.as_bytes()) && !has(b"refund"), "{uri}");
    }
}
