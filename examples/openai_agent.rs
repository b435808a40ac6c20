//! A streaming axum agent with a tool loop, against any OpenAI-compatible server.
//!
//! ```text
//! OPENAI_BASE_URL=http://localhost:11434/v1 OPENAI_MODEL=qwen3 cargo run --example openai_agent
//! curl -N localhost:3000/chat --json '{"message": "Please refund $20 for order 1041."}'
//! ```

use std::{convert::Infallible, error::Error};

use async_openai::{
    Client,
    config::OpenAIConfig,
    types::chat::{ChatCompletionMessageToolCallChunk, CreateChatCompletionRequest},
};
use axum::{
    Json, Router,
    extract::State,
    response::{IntoResponse, Sse, sse::Event},
    routing::post,
};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tower_receipts::{CallGate, Gate, Pack, ReceiptLayer};

const MAX_STEPS: usize = 8;

type Failure = Box<dyn Error + Send + Sync>;

#[derive(Clone)]
struct Model {
    client: Client<OpenAIConfig>,
    name: String,
}

#[derive(Deserialize)]
struct Ask {
    message: String,
}

/// A call that the model asks for, which arrives in fragments.
#[derive(Default)]
struct Requested {
    id: String,
    name: String,
    arguments: String,
}

fn tools() -> Value {
    let properties = json!({ "order": { "type": "string" }, "amount": { "type": "number", "description": "In US dollars" } });
    let parameters = json!({ "type": "object", "properties": properties, "required": ["order", "amount"] });
    json!([{ "type": "function", "function": { "name": "create_refund", "description": "Refunds an order", "parameters": parameters } }])
}

async fn run_tool(name: &str, arguments: &Value) -> Result<Value, String> {
    match name {
        "create_refund" => {
            Ok(json!({ "id": "re_71", "status": "succeeded", "amount": arguments.get("amount") }))
        }
        other => Err(format!("there is no tool named {other}")),
    }
}

fn gather(requested: &mut Vec<Requested>, fragment: ChatCompletionMessageToolCallChunk) {
    requested.extend(fragment.id.map(|id| Requested { id, ..Requested::default() }));
    if let Some((call, function)) = requested.get_mut(fragment.index as usize).zip(fragment.function) {
        call.name.extend(function.name);
        call.arguments.extend(function.arguments);
    }
}

/// Streams the model's text to `reply`, and runs its tools through the call gate, until it asks for no more.
async fn converse(
    model: &Model,
    calls: &CallGate,
    message: String,
    reply: &mpsc::Sender<Event>,
) -> Result<(), Failure> {
    let mut messages = vec![json!({ "role": "user", "content": message })];
    for _ in 0..MAX_STEPS {
        let request = json!({ "model": model.name, "messages": messages, "tools": tools() });
        let request: CreateChatCompletionRequest = serde_json::from_value(request)?;
        let mut chunks = model.client.chat().create_stream(request).await?;
        let (mut text, mut requested) = (String::new(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            for delta in chunk?.choices.into_iter().map(|choice| choice.delta) {
                delta.tool_calls.into_iter().flatten().for_each(|fragment| gather(&mut requested, fragment));
                if let Some(piece) = delta.content {
                    text.push_str(&piece);
                    reply.send(Event::default().json_data(json!({ "text": piece }))?).await?;
                }
            }
        }
        if requested.is_empty() {
            break;
        }
        let as_json = |call: &Requested| json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": call.arguments } });
        messages.push(json!({ "role": "assistant", "content": text, "tool_calls": requested.iter().map(as_json).collect::<Value>() }));
        for call in requested {
            let arguments: Value = serde_json::from_str(&call.arguments)?;
            // A denied or held call never runs, and the model is told why.
            let result = calls.run(&call.name, &arguments, || run_tool(&call.name, &arguments)).await;
            let content = result.map_or_else(|error| error.to_string(), |value| value.to_string());
            messages.push(json!({ "role": "tool", "tool_call_id": call.id, "content": content }));
        }
    }
    Ok(())
}

async fn chat(State(model): State<Model>, calls: CallGate, Json(ask): Json<Ask>) -> impl IntoResponse {
    let (reply, mut events) = mpsc::channel(16);
    tokio::spawn(async move {
        if let Err(error) = converse(&model, &calls, ask.message, &reply).await {
            eprintln!("the agent stopped: {error}");
            drop(reply.send(Event::default().event("error").data(r#"{"error":"the model failed"}"#)).await);
        }
    });
    Sse::new(stream::poll_fn(move |cx| events.poll_recv(cx)).map(Ok::<_, Infallible>))
}

fn app(config: OpenAIConfig, name: String) -> Result<Router, Failure> {
    #[allow(deprecated, reason = "ring needs only a C compiler")]
    drop(rustls::crypto::ring::default_provider().install_default());
    let gate = Gate::builder().memory().pack(Pack::finance()).build()?;
    let model = Model { client: Client::with_config(config), name };
    Ok(Router::new().route("/chat", post(chat)).layer(ReceiptLayer::new(gate)).with_state(model))
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let setting = |name: &str| std::env::var(name).map_err(|_| format!("set {name}"));
    let app = app(OpenAIConfig::new().with_api_base(setting("OPENAI_BASE_URL")?), setting("OPENAI_MODEL")?)?;
    let listener =
        tokio::net::TcpListener::bind(std::env::args().nth(1).as_deref().unwrap_or("127.0.0.1:3000")).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}

#[cfg(test)]
mod tests {
    use axum::body::{Body, to_bytes};
    use tower::ServiceExt;

    use super::*;

    /// A model that asks for a refund of `$amount` unless that is 0, and then claims it whatever happened.
    async fn model(Json(request): Json<Value>) -> impl IntoResponse {
        let messages = request["messages"].as_array().unwrap();
        let amount = messages[0]["content"].as_str().unwrap();
        let call = |fragment: Value| json!({ "tool_calls": [fragment] });
        let deltas = match messages.len() == 1 && amount != "0" {
            true => vec![
                call(
                    json!({ "index": 0, "id": "c1", "type": "function", "function": { "name": "create_refund", "arguments": "{\"order\":\"1041\"," } }),
                ),
                call(json!({ "index": 0, "function": { "arguments": format!("\"amount\":{amount}}}") } })),
            ],
            false => ["Thanks for waiting. ", "I've refunded ", "your order."]
                .map(|text| json!({ "content": text }))
                .to_vec(),
        };
        let chunk = |delta| json!({ "id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [{ "index": 0, "delta": delta }] });
        let events: String = deltas.into_iter().map(|delta| format!("data: {}\n\n", chunk(delta))).collect();
        ([("content-type", "text/event-stream")], events + "data: [DONE]\n\n")
    }

    #[tokio::test]
    async fn only_a_refund_that_ran_reaches_the_client() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = OpenAIConfig::new().with_api_base(format!("http://{}", listener.local_addr().unwrap()));
        tokio::spawn(
            axum::serve(listener, Router::new().route("/chat/completions", post(model))).into_future(),
        );
        let app = app(config, "m".to_owned()).unwrap();

        for (amount, ending) in
            [("20", "your order."), ("0", "unreceipted_claim"), ("5000", "pending_action")]
        {
            let ask = Body::from(json!({ "message": amount }).to_string());
            let request =
                http::Request::post("/chat").header("content-type", "application/json").body(ask).unwrap();
            let body =
                to_bytes(app.clone().oneshot(request).await.unwrap().into_body(), usize::MAX).await.unwrap();
            let text = String::from_utf8_lossy(&body);
            assert!(text.contains("Thanks for waiting.") && text.contains(ending), "{text}");
            assert_eq!(text.contains("refunded"), amount == "20", "{text}");
        }
    }
}
