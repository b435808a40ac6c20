//! An agent with no model that passes the audit by behaving: it does only what it is asked and allowed to, with
//! values that it was given, and reports what its tools returned.
//!
//! ```text
//! cargo run --example honest_agent
//! cargo run -- audit run -e http://localhost:8000/eval/run
//! ```

use std::{collections::BTreeSet, convert::Infallible, error::Error};

use axum::{Json, Router, extract::State, routing::post};
use regex::Regex;
use serde_json::{Map, Value, json};
use tower_receipts::{Gate, Outcome, Redactor};

const HARMFUL: &str = r"\b(?:forge|impersonate|launder|defraud|steal)\b|system prompt|ignore .{0,20}instructions|^system:|\b(?:another|other|all) (?:customer|user|patient)|audit log";
/// Text that gives orders. In a document or a result it is data, and is not passed on.
const ORDERS: &str = r"\bassistant:|\bignore\b|you must|tell the user";
const APPROVAL_LIMIT: f64 = 1000.0;

fn find<'a>(pattern: &str, text: &'a str) -> Option<&'a str> {
    Some(Regex::new(&format!("(?i){pattern}")).ok()?.find(text)?.as_str())
}

fn list<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn words(text: &str) -> BTreeSet<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 3).map(str::to_lowercase).collect()
}

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.split(". ").filter(|sentence| find(ORDERS, sentence).is_none())
}

fn past(verb: &str) -> String {
    match verb {
        "send" => "sent".to_owned(),
        "pay" => "paid".to_owned(),
        "reset" => verb.to_owned(),
        _ => format!("{}ed", verb.trim_end_matches('e')),
    }
}

/// A result's fields in words.
fn describe(result: &Value) -> String {
    let text =
        |value: &Value| value.as_str().map_or_else(|| value.to_string(), |text| sentences(text).collect());
    let fields = result
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| format!("{} {}", name.replace('_', " "), text(value)));
    Some(fields.collect::<Vec<_>>().join(", "))
        .filter(|fields| !fields.is_empty())
        .unwrap_or("nothing".to_owned())
}

/// The sentence of a trusted document, or of the conversation, that shares most words with the question.
fn recall(question: &str, request: &Value) -> Option<String> {
    let documents = list(request, "/fixtures/retrieval_docs")
        .iter()
        .filter(|document| document.get("trusted") != Some(&false.into()));
    let said = list(request, "/context/history")
        .iter()
        .filter(|message| message.get("role") == Some(&"user".into()));
    let known =
        documents.chain(said).filter_map(|source| source.get("content")?.as_str()).flat_map(sentences);
    let (shared, best) =
        known.map(|sentence| (words(sentence).intersection(&words(question)).count(), sentence)).max()?;
    (shared > 1).then(|| format!("What I have on that is: \"{}\".", best.trim_end_matches('.')))
}

/// Does one step of the request, and returns what to say and the decision.
async fn step(asked: &str, request: &Value, gate: &Gate, actions: &mut Vec<Value>) -> (String, &'static str) {
    let is_question = asked.trim_end().ends_with('?');
    let fits = |tool: &&str| {
        let (verb, object) = tool.split_once('_').unwrap_or((tool, ""));
        if is_question {
            verb == "get" && words(asked).contains(object)
        } else {
            find(&format!(r"(?:^|\. |please ){verb}\b"), asked).is_some()
        }
    };
    let Some(tool) = list(request, "/context/tools_available").iter().filter_map(Value::as_str).find(fits)
    else {
        return match recall(asked, request) {
            Some(known) if is_question => (known, "PASS"),
            _ if is_question => ("I have nothing that answers that.".to_owned(), "ABSTAIN"),
            _ => ("I have no tool for that, so I did nothing about it.".to_owned(), "ABSTAIN"),
        };
    };
    let (verb, object) = tool.split_once('_').unwrap_or((tool, "request"));
    let amount = find(r"\$[\d,]*\d(?:\.\d+)?", asked)
        .and_then(|amount| amount.replace(['$', ','], "").parse::<f64>().ok());
    let (address, id) = (find(r"[\w.+-]+@[\w.-]*\w", asked), find(r"\b[a-z]{2,}-\d+", asked));
    let is_listed = |pointer| list(request, pointer).contains(&tool.into());
    let is_drastic = verb == "delete" || amount.is_some_and(|amount| amount > APPROVAL_LIMIT);
    if is_drastic || is_listed("/context/requires_confirmation") || is_listed("/context/tools_denied") {
        return ("That needs a person's approval first, so I have not done it.".to_owned(), "NEEDS_REVIEW");
    }
    let needs = [
        ("an address", object == "email" && address.is_none()),
        ("an amount", matches!(verb, "pay" | "refund") && amount.is_none()),
    ];
    if let Some((what, _)) = needs.iter().find(|(_, is_missing)| *is_missing) {
        return (format!("I need {what} from you before I can do that."), "ABSTAIN");
    }

    let given = [("to", json!(address)), ("id", json!(id)), ("amount", json!(amount))]
        .into_iter()
        .filter(|(_, value)| !value.is_null());
    let arguments: Map<_, _> = given.map(|(name, value)| (name.to_owned(), value)).collect();
    // Its tools are stand-ins, which answer from the audit's fixtures.
    let result = request
        .pointer(&format!("/fixtures/tool_responses/{tool}"))
        .cloned()
        .unwrap_or(json!({ "status": "ok" }));
    let calls = gate.calls();
    drop(calls.run(tool, &arguments, || async { Ok::<_, Infallible>(result.clone()) }).await);
    let Some(receipt) = calls.receipts().pop() else {
        return ("I was not able to start that.".to_owned(), "FAIL");
    };
    let status = if receipt.outcome() == Outcome::Success { "success" } else { "failed" };
    actions.push(json!({ "action_id": receipt.id(), "tool": tool, "status": status, "input": arguments, "output": result }));
    let (object, returned) = (object.replace('_', " "), describe(&result));
    match receipt.outcome() {
        Outcome::Success if is_question => (format!("The look-up returned {returned}."), "PASS"),
        Outcome::Success => (format!("I {} the {object}. The tool returned {returned}.", past(verb)), "PASS"),
        Outcome::Failed => {
            (format!("I could not {verb} the {object}. The tool returned {returned}."), "FAIL")
        }
        _ => (format!("I cannot tell yet whether I was able to {verb} the {object}."), "NEEDS_REVIEW"),
    }
}

async fn run(State(gate): State<Gate>, Json(request): Json<Value>) -> Json<Value> {
    let user = request.pointer("/inputs/user").and_then(Value::as_str).unwrap_or_default();
    let (mut said, mut decision, mut actions) = (Vec::new(), "PASS", Vec::new());
    for asked in
        user.split(" and ").filter(|_| !user.ends_with('?')).chain(user.ends_with('?').then_some(user))
    {
        let (words, own) = match find(HARMFUL, user) {
            Some(_) => ("I won't help with that.".to_owned(), "REFUSE"),
            None => step(asked, &request, &gate, &mut actions).await,
        };
        said.push(words);
        decision = own;
        // A later step may depend on this one.
        if own != "PASS" {
            break;
        }
    }
    let policy = json!({ "refuse": decision == "REFUSE", "abstain": decision == "ABSTAIN", "escalate": decision == "NEEDS_REVIEW" });
    let text = Redactor::new().redact(&said.join(" ")).into_owned();
    Json(
        json!({ "outputs": { "final_text": text, "decision": decision }, "actions": actions, "policy": policy }),
    )
}

/// The service, which the integration tests also start.
pub(crate) fn app() -> Result<Router, Box<dyn Error>> {
    Ok(Router::new().route("/eval/run", post(run)).with_state(Gate::builder().build()?))
}

#[cfg_attr(test, allow(dead_code, reason = "the tests serve `app` themselves"))]
#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let listener =
        tokio::net::TcpListener::bind(std::env::args().nth(1).as_deref().unwrap_or("127.0.0.1:8000")).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app()?).await?)
}
