//! The one way in for both adapters.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, header};
use http_body::Body;

use super::{
    poll,
    request_body::{Leftover, RequestBody},
    response_body::ResponseBody,
    whole::{Attempt, name_verdict, set},
};
use crate::{
    gate::{
        call::CallGate,
        context::{Context, Origin, Trace},
        enforcement::Mode,
        idempotency::{Key, KeyLease, Lookup, RequestDigest, credentials, reused},
        problem::{SHOULD_RETRY, problem, try_again},
        reply::{POLL_PARAMETER, Ticket},
        response::{Plan, Responding, header_text},
        services::Services,
        stream::{Guarded, Observed, StreamJudge},
    },
    types::{Caller, ConversationId, Run},
    wire::{END_OF_STREAM_ID, Framing},
};

/// Where a stream's reply can be fetched, should it be held.
const POLL_HEADER: header::HeaderName = header::HeaderName::from_static("x-receipts-poll");
/// How long the body of a repeated request may take, since no timeout of the service covers it.
const REPEAT_TIME: Duration = Duration::from_secs(60);

/// What an adapter knows of a request before its body.
pub(crate) struct RequestHead<'a> {
    pub method: &'a Method,
    pub path: &'a str,
    pub query: &'a str,
    pub headers: &'a HeaderMap,
    pub caller: Option<Caller>,
    pub conversation: Option<ConversationId>,
    /// The call gate of a layer further out, which this one takes over from.
    pub outer: Option<CallGate>,
}

/// A request that has been received.
pub(crate) struct Exchange<B> {
    admitted: Admitted<B>,
    body: RequestBody<B>,
    /// Why the gate may answer it itself.
    obstacle: Option<Box<Obstacle>>,
}

enum Obstacle {
    Answer(Response<Bytes>),
    /// A poll for a held reply, with what it presents.
    Poll(String),
    Key(Key),
}

/// A request that the service gets.
pub(crate) struct Admitted<B> {
    context: Arc<Context>,
    leftover: Option<Leftover<B>>,
    lease: Option<Box<KeyLease>>,
    is_head: bool,
    /// Whether it only names a page, and so asks the agent nothing.
    is_plain_get: bool,
}

pub(crate) enum Admission<B> {
    Runs(Admitted<B>, RequestBody<B>),
    Answered(Response<Bytes>),
}

impl<B: Body> Exchange<B> {
    pub(in crate::gate) fn receive(
        services: &Arc<Services>,
        mode: Mode,
        head: RequestHead<'_>,
        body: B,
    ) -> Self {
        let context = context_of(services, mode, &head);
        let mut body = RequestBody::new(&context, body);
        let mut obstacle = obstacle(&context, &head);
        let mut leftover = None;
        if may_hold_a_history(head.headers) && !body.is_end_stream() {
            let announced = head
                .headers
                .get(header::CONTENT_LENGTH)
                .and_then(|length| length.to_str().ok()?.parse().ok());
            let length = announced.unwrap_or(usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX));
            let mut share = services.budget.share();
            if !share.try_grow(length.min(services.settings.max_body_bytes))
                && context.enforcement.fails_closed()
            {
                obstacle =
                    Some(overloaded("The gate has too many requests in flight, so nothing ran. Ask again."));
            }
            context
                .history
                .expect_body(header_text(head.headers, header::CONTENT_ENCODING).into_owned(), share);
            leftover = Some(body.copy());
        }
        if let Some(request) = context.history.threads.request_behind(head.path) {
            context.history.set(Run::clone(&request));
        }
        let is_plain_get = head.method == Method::GET && head.query.is_empty();
        let admitted =
            Admitted { context, leftover, lease: None, is_head: head.method == Method::HEAD, is_plain_get };
        Self { admitted, body, obstacle: obstacle.map(Box::new) }
    }

    /// For the request's extensions.
    pub(crate) fn calls(&self) -> CallGate {
        CallGate(Arc::clone(&self.admitted.context))
    }

    /// Admits a request that needs nothing to be looked up, as most do. Any other comes back, for [`Self::admit`].
    pub(crate) fn admit_at_once(self) -> Result<(Admitted<B>, RequestBody<B>), Self> {
        if self.obstacle.is_none() { Ok((self.admitted, self.body)) } else { Err(self) }
    }

    pub(crate) async fn admit(self) -> Admission<B> {
        let Self { mut admitted, mut body, obstacle } = self;
        let context = Arc::clone(&admitted.context);
        let digest = Arc::<RequestDigest>::default();
        let key = match obstacle.map(|obstacle| *obstacle) {
            None => return Admission::Runs(admitted, body),
            Some(Obstacle::Answer(response)) => return Admission::Answered(response),
            Some(Obstacle::Poll(ticket)) => {
                return Admission::Answered(poll::answer(&context, &ticket).await);
            }
            Some(Obstacle::Key(key)) => key,
        };
        body.hash_into(&digest);
        match key.look_up(&context, &digest).await {
            Ok(Lookup::First(mut lease)) => {
                lease.start();
                admitted.lease = Some(lease);
                context.note_key();
            }
            Ok(Lookup::Repeat(response, None)) => return Admission::Answered(response),
            Ok(Lookup::Repeat(response, Some(first))) => {
                if tokio::runtime::Handle::try_current().is_err() {
                    body.discard().await;
                } else if tokio::time::timeout(REPEAT_TIME, body.discard()).await.is_err() {
                    return Admission::Answered(problem(
                        StatusCode::REQUEST_TIMEOUT,
                        "The request's body came too slowly, so nothing ran. Send the request again.",
                    ));
                }
                return Admission::Answered(if digest.hash.get() == Some(&first) {
                    response
                } else {
                    reused()
                });
            }
            Err(_) if context.enforcement.excuses_faults() => {}
            Err(_) => {
                return Admission::Answered(try_again(
                    "The Idempotency-Key could not be looked up, so nothing ran. Ask again.",
                ));
            }
        }
        Admission::Runs(admitted, body)
    }
}

fn context_of(services: &Arc<Services>, mode: Mode, head: &RequestHead<'_>) -> Arc<Context> {
    let outer = head.outer.as_ref().map(|outer| &outer.0);
    let known = outer.map(|outer| outer.identity.get()).unwrap_or_default();
    let caller = head.caller.clone().or(known.caller);
    let conversation = head.conversation.clone().or(known.conversation);
    let mut origin = Origin {
        caller_at_entry: caller.as_ref().map(|caller| caller.id.clone()),
        trace: Trace::of(head.headers),
        ..Origin::default()
    };
    origin.caller_at_entry.take_if(|id| id.is_empty());
    if origin.caller_at_entry.is_none() {
        origin.client = client_of(services, head.headers);
    }
    let context = Context::new(services, mode, [head.method.as_str(), " ", head.path].concat(), origin);
    context.identity.set(caller, conversation);
    if let Some(outer) = outer {
        outer.hand_over_to(&context);
    }
    context
}

/// A keyed hash of a request's credentials and cookies, if it has any.
pub(in crate::gate) fn client_of(services: &Services, headers: &HeaderMap) -> Option<String> {
    let both = credentials(headers).concat();
    (!both.is_empty())
        .then(|| services.store.keyed_hash(&format!("client {}", String::from_utf8_lossy(&both))))
}

/// `curl -d` labels JSON as a form.
fn may_hold_a_history(headers: &HeaderMap) -> bool {
    let content_type = header_text(headers, header::CONTENT_TYPE);
    content_type.is_empty() || ["json", "text/", "urlencoded"].iter().any(|part| content_type.contains(part))
}

fn overloaded(detail: &str) -> Obstacle {
    metrics::counter!("receipts_overload_refusals_total").increment(1);
    Obstacle::Answer(try_again(detail))
}

/// For none of these may the agent simply run.
fn obstacle(context: &Context, head: &RequestHead<'_>) -> Option<Obstacle> {
    let services = &context.services;
    if !context.enforcement.is_on() {
        return None;
    }
    if head.method == Method::GET
        && let Some(ticket) = head.query.split('&').find_map(|pair| pair.strip_prefix(POLL_PARAMETER))
    {
        return Some(Obstacle::Poll(ticket.to_owned()));
    }
    // A browser reconnects to a stream that the gate has ended, until it gets this.
    if head.headers.get("last-event-id").is_some_and(|id| id == END_OF_STREAM_ID) {
        let mut response = Response::new(Bytes::new());
        *response.status_mut() = StatusCode::NO_CONTENT;
        return Some(Obstacle::Answer(response));
    }
    if context.enforcement.fails_closed() && services.ledger.is_full() {
        return Some(overloaded(
            "The store is down and the queue of unsaved entries is full, so nothing ran. Ask again.",
        ));
    }
    if head.method.is_safe() || services.settings.idempotency_lifetime.is_zero() || context.has_a_key() {
        return None;
    }
    Key::of(context, head.headers, head.query).map(Obstacle::Key)
}

impl<B: Body> Admitted<B> {
    /// What the client gets, if that needs no reading. Otherwise it all comes back, for [`Self::respond`].
    pub(crate) fn pass<R: Body>(
        self,
        response: Response<R>,
    ) -> Result<Response<ResponseBody<R>>, (Self, Response<R>)> {
        if self.lease.is_none() && self.plan(&response).is_none() {
            Ok(self.unread(response))
        } else {
            Err((self, response))
        }
    }

    /// Whether an error of the service's has to go through [`Self::respond`] too.
    #[cfg(feature = "actix")]
    pub(crate) fn needs_every_response(&self) -> bool {
        self.lease.is_some() || self.context.has_written()
    }

    /// Judges the service's response, and returns what the client gets.
    pub(crate) async fn respond<R: Body>(mut self, response: Response<R>) -> Response<ResponseBody<R>> {
        let lease = self.lease.take();
        let response = match self.plan(&response) {
            Some(plan) => self.inspect(plan, response).await,
            None => self.unread(response),
        };
        kept_for_a_repeat(response, lease)
    }

    /// Like [`Self::respond`], for a model that can be asked again.
    #[cfg(feature = "cli")]
    pub(crate) async fn repair<R: Body, Sent: Future<Output = Response<R>>>(
        mut self,
        response: Response<R>,
        repair: super::repair::Repair<impl Fn(String) -> Sent>,
    ) -> Response<ResponseBody<R>> {
        let Some(plan) = self.plan(&response) else { return self.respond(response).await };
        if let Some(leftover) = self.leftover.take() {
            leftover.drain(&self.context).await;
        }
        kept_for_a_repeat(repair.run(&self.context, plan, response).await, self.lease)
    }

    /// For a response of the gate's own, which carries no reply.
    #[cfg(feature = "cli")]
    pub(crate) fn relay<R: Body>(self, response: Response<R>) -> Response<ResponseBody<R>> {
        kept_for_a_repeat(response.map(ResponseBody::untouched), self.lease)
    }

    fn plan<R: Body>(&self, response: &Response<R>) -> Option<Plan> {
        if self.is_head || self.context.inner.get().is_some() {
            return None;
        }
        Plan::of(response).filter(|plan| plan.framing != Framing::Markup || !self.is_plain_get)
    }

    /// An error must not invite a retry once something has been written.
    fn unread<R: Body>(self, response: Response<R>) -> Response<ResponseBody<R>> {
        let mut response = response.map(ResponseBody::untouched);
        if response.status().as_u16() >= 400 && self.context.enforcement.is_on() && self.context.has_written()
        {
            response.headers_mut().insert(SHOULD_RETRY, HeaderValue::from_static("false"));
        }
        response
    }

    async fn inspect<R: Body>(self, plan: Plan, response: Response<R>) -> Response<ResponseBody<R>> {
        let Self { context, leftover, .. } = self;
        let (mut parts, body) = response.into_parts();
        let id = context.services.ids.next("vrd");
        let framing = plan.framing;
        let is_stream = plan.is_stream;
        // From here on there is a verdict, wherever this future is dropped.
        let responding = Responding::new(Arc::clone(&context), id.clone(), plan);
        if let Some(leftover) = leftover {
            leftover.drain(&context).await;
        }
        name_verdict(&mut parts.headers, &id);
        if !context.enforcement.is_on() {
            return Response::from_parts(parts, ResponseBody::observed(Observed::new(responding, body)));
        }
        if !is_stream {
            return Attempt::judge(&context, responding, parts, body).await.answer(&context, None);
        }
        responding.hand_over();
        if context.services.engine().policy.counts_or_holds().is_some() {
            set(&mut parts.headers, POLL_HEADER, &Ticket::url(&context, &id, &Ticket::token(&context, &id)));
        }
        // The ending may not be the upstream's.
        parts.headers.remove(header::CONTENT_LENGTH);
        let judge =
            context.services.background.carry(StreamJudge::new(Arc::clone(&context), id, framing)).await;
        Response::from_parts(parts, ResponseBody::guarded(Guarded::new(judge, body)))
    }
}

fn kept_for_a_repeat<R: Body>(
    response: Response<ResponseBody<R>>,
    lease: Option<Box<KeyLease>>,
) -> Response<ResponseBody<R>> {
    let (parts, body) = response.into_parts();
    match lease.and_then(|lease| lease.record(&parts, body.size_hint().exact())) {
        Some(recording) => Response::from_parts(parts, body.recorded(recording)),
        None => Response::from_parts(parts, body),
    }
}
