//! A held reply: what its client is told, and what it gets when it asks again.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Gate, Mode,
    hold::{Held, Hold, State},
    problem::{problem, problem_in},
    record::Filing,
    respond::VERDICT_HEADER,
    session::{Judged, Session},
};
use crate::{
    ledger::Basis,
    store::{StoreError, kind},
    types::{Event, Run},
};

/// The query parameter that holds a hold's id and its token.
pub(super) const POLL_PARAMETER: &str = "receipts-hold=";

/// Where a client can ask for its held reply.
#[derive(Clone, Debug)]
pub(super) struct Ticket {
    pub id: String,
    pub url: String,
    pub expires: Timestamp,
}

fn answer(status: StatusCode, content_type: &str, body: String) -> Response<Bytes> {
    let mut response = Response::new(Bytes::from(body));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.extend(HeaderValue::from_str(content_type).ok().map(|value| (header::CONTENT_TYPE, value)));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

impl Ticket {
    pub(super) fn body(&self, detail: &str) -> Value {
        json!({ "state": "pending", "detail": detail, "id": self.id, "url": self.url, "expires_at": self.expires })
    }
}

impl Gate {
    /// Answers a poll of `url`. `ticket` is the parameter's value, and `caller` is who sent it.
    pub(super) async fn poll(&self, url: String, ticket: &str, caller: Option<&str>) -> Response<Bytes> {
        let (id, token) = ticket.split_once('.').unwrap_or_default();
        let mut response = match self.released(url, id, token, caller).await {
            Ok(Some(response)) => response,
            Ok(None) => return problem(StatusCode::NOT_FOUND, "There is no such held reply."),
            // Asking again runs nothing.
            Err(_) => {
                return problem(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "The held reply cannot be loaded. Ask again.",
                );
            }
        };
        response.headers_mut().extend(HeaderValue::from_str(id).ok().map(|id| (VERDICT_HEADER, id)));
        response
    }

    async fn released(
        &self,
        url: String,
        id: &str,
        token: &str,
        caller: Option<&str>,
    ) -> Result<Option<Response<Bytes>>, StoreError> {
        loop {
            let Some(mut hold) = self.hold(id).await? else { return Ok(None) };
            let Held::Reply { response, token_hash, poller } = hold.held.clone() else { return Ok(None) };
            if self.0.store.blind(token) != token_hash || poller.is_some() && poller.as_deref() != caller {
                return Ok(None);
            }
            let refuse =
                |detail| problem_in(Some(hold.state.as_str()), StatusCode::UNPROCESSABLE_ENTITY, detail);
            let delivery = Some(format!("{id}/poll"));
            return Ok(Some(match hold.state {
                State::Pending => {
                    let body = Ticket { id: hold.id, url, expires: hold.expires }
                        .body("The reply is waiting for a person's review.");
                    let mut waiting = answer(StatusCode::ACCEPTED, "application/json", body.to_string());
                    waiting.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("5"));
                    waiting
                }
                State::Rejected => refuse("A reviewer rejected the reply."),
                State::Expired => refuse("Nobody approved the reply in time."),
                // A poll's answer can get lost, so text can be had again. A call goes out only once.
                State::Used if hold.closed_by == delivery && self.requests_in(&hold).await?.is_none() => {
                    answer(StatusCode::OK, &response.content_type, response.body)
                }
                State::Used | State::Withdrawn => refuse("The call that it asks for has gone out already."),
                State::Approved => {
                    let requests = self.requests_in(&hold).await?;
                    hold.closed_by = delivery;
                    match (
                        self.change(&mut hold, State::Used, json!({ "action": "deliver" })).await?,
                        requests,
                    ) {
                        (false, _) => continue,
                        (true, Some(basis)) if !self.still_allows(hold.clone(), basis.clone()).await => {
                            problem_in(
                                Some("approved"),
                                StatusCode::UNPROCESSABLE_ENTITY,
                                "Another rule now stops the call that it asks for.",
                            )
                        }
                        (true, _) => answer(StatusCode::OK, &response.content_type, response.body),
                    }
                }
            }));
        }
    }

    /// What a held reply was judged from, if it asks its client to make a call.
    async fn requests_in(&self, hold: &Hold) -> Result<Option<Basis>, StoreError> {
        let content = self
            .0
            .store
            .document(kind::CONTENT, &hold.id)
            .await?
            .and_then(|content| Basis::decode(&content.body));
        let (basis, _) = content.ok_or_else(|| StoreError("its content is gone".to_owned()))?;
        let asks = basis
            .run
            .events
            .iter()
            .skip(basis.from)
            .filter_map(Event::as_call)
            .any(|call| call.left_to_client && call.result.is_none());
        Ok(asks.then_some(basis))
    }

    /// Judges a reply again as of now, which also counts its calls.
    async fn still_allows(&self, hold: Hold, Basis { mut run, from, .. }: Basis) -> bool {
        let (session, reply) = (
            Arc::new(Session::new(self, Mode::Enforce, "poll".to_owned())),
            run.events.split_off(from.min(run.events.len())),
        );
        let id = hold.id.clone();
        {
            let mut state = session.state();
            (state.identity, state.history, state.delivering) =
                (hold.identity(), Some(Arc::new(run)), Some(hold));
        }
        let judged = session.judge(self.new_id("vrd"), Run { events: reply, ..Run::default() }, None).await;
        // It was rejected before the holds were looked at.
        let unused = session.state().delivering.take();
        let is_allowed = judged.verdict.is_allowed();
        if let Some(hold) = unused.filter(|_| !is_allowed) {
            session.restore(hold).await;
        }
        drop(session.record(Judged { hold: Some(id), ..judged }, Filing::of("")).await);
        is_allowed
    }
}
