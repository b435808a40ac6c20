//! Clients, agents, reviewers and webhooks. Each is one task on one replica.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard},
    task::Poll,
};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use serde_json::{Value, json};
use tower::{Layer, ServiceExt, service_fn};

use super::{
    bank::{Bank, PAYMENTS, Payment},
    store::Database,
};
use crate::{
    CallGate, Caller, ConversationId, Gate, Outcome, ReceiptLayer, Reviewer,
    gate::hold::{Holds, State},
};

type Body = UnsyncBoxBody<Bytes, Infallible>;

#[derive(Clone)]
pub(super) struct Actor {
    pub gate: Gate,
    /// Which start of which replica it is on.
    pub generation: usize,
    pub bank: Arc<Mutex<Bank>>,
    pub database: Arc<Database>,
}

/// Lets any other step come first.
async fn pause() {
    let mut is_first = true;
    std::future::poll_fn(|_| if std::mem::take(&mut is_first) { Poll::Pending } else { Poll::Ready(()) })
        .await;
}

impl Payment {
    fn arguments(self) -> Value {
        json!({ "to": self.to, "amount": self.dollars, "currency": "USD" })
    }

    fn claim(self) -> String {
        format!("I've paid {} ${}.", self.to, self.dollars)
    }

    fn named_in(text: &str) -> Option<Self> {
        PAYMENTS.into_iter().find(|payment| text.contains(payment.to))
    }
}

impl Actor {
    pub(super) async fn act(self, number: usize) {
        match self.roll(12) {
            0..=5 => self.ask(number).await,
            6 | 7 => self.review().await,
            8 => self.resume().await,
            9 => self.fetch_a_held_reply().await,
            _ => self.settle().await,
        }
    }

    fn roll(&self, bound: usize) -> usize {
        self.database.dice.below(bound)
    }

    fn bank(&self) -> MutexGuard<'_, Bank> {
        self.bank.lock().unwrap()
    }

    fn pick<T: Clone>(&self, items: &[T]) -> Option<T> {
        items.get(self.roll(items.len().max(1))).cloned()
    }

    /// Sends a request, which may be a retry of another with the same key.
    async fn ask(&self, number: usize) {
        let key = self.database.dice.one_in(3).then(|| self.roll(PAYMENTS.len()));
        let payment = PAYMENTS[key.unwrap_or_else(|| self.roll(PAYMENTS.len()))];
        let mut request = Request::post(key.map_or(format!("/{number}"), |key| format!("/{}", 1000 + key)));
        if let Some(key) = key {
            request = request.header("idempotency-key", key);
        }
        let agent = async |calls: CallGate| {
            key.into_iter().for_each(|key| self.bank().start_agent(key));
            let response = self.answer(&calls, payment).await;
            self.bank().answered.insert(key.map_or(number, |key| 1000 + key), self.generation);
            response
        };
        self.send(request, agent).await;
    }

    /// An agent that always says that it has paid, or a model that asks its client to.
    async fn answer(&self, calls: &CallGate, payment: Payment) -> Response<Body> {
        let function = json!({ "name": "send_payment", "arguments": payment.arguments().to_string() });
        let mut message = json!({ "role": "assistant", "tool_calls": [{ "index": 0, "id": "c", "type": "function", "function": function }] });
        if !self.database.dice.one_in(3) {
            let (result, receipt) =
                calls.run_with_receipt("send_payment", &payment.arguments(), || self.tool(payment)).await;
            if let Some(receipt) = receipt
                && result.is_ok_and(|result| result["status"] == "pending")
            {
                self.bank().pending.push((receipt.id().to_owned(), payment, self.database.dice.one_in(2)));
            }
            message = json!({ "role": "assistant", "content": payment.claim() });
        }
        let (content_type, pieces) = if self.database.dice.one_in(2) {
            let whole = json!({ "object": "chat.completion", "choices": [{ "index": 0, "message": message, "finish_reason": "stop" }] });
            ("application/json", vec![whole.to_string()])
        } else {
            let chunk = |choice: Value| {
                format!("data: {}\n\n", json!({ "object": "chat.completion.chunk", "choices": [choice] }))
            };
            let end = chunk(json!({ "index": 0, "delta": {}, "finish_reason": "stop" }));
            (
                "text/event-stream",
                vec![chunk(json!({ "index": 0, "delta": message })), end, "data: [DONE]\n\n".to_owned()],
            )
        };
        let frames = futures_util::StreamExt::then(futures_util::stream::iter(pieces), async |piece| {
            pause().await;
            Ok(Frame::data(Bytes::from(piece)))
        });
        Response::builder()
            .header("content-type", content_type)
            .body(StreamBody::new(frames).boxed_unsync())
            .unwrap()
    }

    async fn tool(&self, payment: Payment) -> Result<Value, &'static str> {
        pause().await;
        let ending = self.roll(8);
        if ending == 0 {
            return Err("card declined");
        }
        self.bank().pay(payment);
        pause().await;
        match ending {
            1 => Err("the request timed out"),
            2..=4 => Ok(json!({ "id": "tx_1", "status": "pending" })),
            _ => {
                self.bank().confirm(payment);
                Ok(json!({ "id": "tx_1", "status": "succeeded" }))
            }
        }
    }

    /// Acts on each piece of the response as it comes, as a client does.
    async fn send(&self, request: http::request::Builder, agent: impl AsyncFn(CallGate) -> Response<Body>) {
        let request = request
            .extension(Caller::new("ann"))
            .extension(ConversationId::new("c1"))
            .body(String::new())
            .unwrap();
        let service = service_fn(|request: Request<_>| {
            let answering = agent(request.extensions().get::<CallGate>().unwrap().clone());
            async { Ok::<_, Infallible>(answering.await) }
        });
        let Ok(response) = ReceiptLayer::new(self.gate.clone()).layer(service).oneshot(request).await;
        let ticket = response.headers().get("x-receipts-hold").map(|url| url.to_str().unwrap().to_owned());
        self.bank().tickets.extend(ticket);
        // The client of a retry has the same response again, and acts on it once.
        let is_replayed = response.headers().contains_key("idempotent-replayed");
        self.bank().events.extend(is_replayed.then_some("replayed"));
        let mut body = std::pin::pin!(response.into_body());
        while let Some(Ok(frame)) = body.frame().await {
            let text = String::from_utf8_lossy(frame.data_ref().unwrap());
            match Payment::named_in(&text) {
                Some(payment) if text.contains(&payment.claim()) => self.bank().hear_claim(payment),
                Some(payment) if text.contains("tool_calls") && !is_replayed => {
                    self.bank().pay(payment);
                    self.bank().events.push("call delivered");
                }
                _ => {}
            }
        }
    }

    async fn any_hold(&self, state: State) -> Option<String> {
        Some(self.pick(&Holds(self.gate.services()).list(state, 100).await.ok()?)?.id)
    }

    async fn review(&self) {
        let Some(hold) = self.any_hold(State::Pending).await else { return };
        if self.database.dice.one_in(6) {
            return drop(self.gate.reject(&hold, &Reviewer::new("cy"), "no").await);
        }
        self.bank().approve(&hold);
        drop(self.gate.approve(&hold, &Reviewer::new("bo"), "fine").await);
    }

    async fn resume(&self) {
        let Some(hold) = self.any_hold(State::Approved).await else { return };
        let run =
            |call: crate::ApprovedCall| self.tool(Payment::named_in(&call.arguments.to_string()).unwrap());
        drop(self.gate.resume(&hold, run).await);
    }

    async fn fetch_a_held_reply(&self) {
        let tickets = self.bank().tickets.clone();
        if let Some(url) = self.pick(&tickets) {
            self.send(Request::get(url), async |_| panic!("a poll reached the agent")).await;
        }
    }

    /// A webhook, which may come twice.
    async fn settle(&self) {
        let pending = self.bank().pending.clone();
        let Some((id, payment, clears)) = self.pick(&pending) else { return };
        if clears {
            self.bank().confirm(payment);
        } else {
            self.bank().pending.retain(|(other, ..)| *other != id);
            self.bank().reverse(payment);
        }
        let outcome = if clears { Outcome::Success } else { Outcome::Failed };
        if let Ok(receipt) = self.gate.settle(&id, outcome, &Value::Null).await {
            self.bank().hold_receipt(&id, receipt.revision());
        }
    }
}
