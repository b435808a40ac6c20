//! The Streamable HTTP transport, with and without sessions.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::body::{Body, Bytes, to_bytes};
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri, header, request::Parts};
use quick_cache::unsync::Cache;

use super::{
    MAX_MESSAGE, ServerGate,
    channel::{Channel, Client},
    cors, message, oauth,
};
use crate::{
    app::relay::{
        Limits, TrustedHeaders, Upstream, admin, announce, bind, is_local_origin,
        redirect::refuse_a_way_around, serve, shutdown_signal,
    },
    config::ProxySettings,
    gate::{
        Share,
        problem::{Unreached, problem, try_again},
    },
    types::{ConfigError, Identity, bounded_id, json, lock},
    wire::{Framer, Framing, sse_fields, sse_with_data},
};

const SESSION: &str = "mcp-session-id";

/// A tool may work for long without a word, and a session's stream is mostly silent.
const IDLE_TIME: Duration = Duration::from_secs(24 * 60 * 60);
/// A server of the HTTP+SSE transport opens its stream with an `endpoint` event, at once.
const ENDPOINT_EVENT_TIME: Duration = Duration::from_secs(1);
const OLD_TRANSPORT: &str =
    "The server speaks HTTP+SSE, which cannot be gated. Use its Streamable HTTP endpoint, or stdio.";
const MAX_RESUMABLE: usize = 10_000;

pub(crate) struct Settings {
    pub listen: SocketAddr,
    pub admin: Option<SocketAddr>,
    pub upstream: String,
    pub origins: Vec<String>,
    pub headers: ProxySettings,
    /// For whatever the headers do not name.
    pub identity: Identity,
}

struct Endpoint {
    server_gate: ServerGate,
    upstream: Upstream,
    /// The upstream's path, which `/` stands for.
    path: Uri,
    headers: TrustedHeaders,
    settings: Settings,
    /// The channel of each stream without a session, by its client and by the ids of its events.
    resumable: Mutex<Cache<(Option<String>, String), String>>,
}

/// One HTTP exchange. Without a session, its end is the end of its calls.
struct Exchange {
    endpoint: Arc<Endpoint>,
    channel: Channel,
    ends_channel: bool,
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if self.ends_channel {
            self.endpoint.server_gate.close(&self.channel);
        }
    }
}

/// Serves until SIGINT or SIGTERM.
pub(crate) async fn run(server_gate: ServerGate, settings: Settings) -> Result<(), ConfigError> {
    Upstream::new(&settings.upstream, IDLE_TIME)?;
    let fault = |error| ConfigError::new("upstream", error);
    let url: Uri = settings.upstream.parse().map_err(fault)?;
    let origin = format!(
        "{}://{}",
        url.scheme_str().unwrap_or_default(),
        url.authority().map_or("", |authority| authority.as_str())
    );
    let stop = shutdown_signal()?;
    let listener = bind(settings.listen).await?;
    if let Some(address) = settings.admin {
        admin::start(bind(address).await?, server_gate.gate.clone())?;
    }
    let limits = Limits::of(&settings.headers);
    let endpoint = Arc::new(Endpoint {
        server_gate,
        upstream: Upstream::new(&origin, IDLE_TIME)?,
        path: url.path().parse().map_err(fault)?,
        headers: TrustedHeaders::new(&settings.headers)?,
        settings,
        resumable: Mutex::new(Cache::new(MAX_RESUMABLE)),
    });
    announce("listening on", &listener);
    serve(
        listener,
        limits,
        move |request, peer| Arc::clone(&endpoint).answer(request.map(Body::new), peer),
        stop,
    )
    .await;
    Ok(())
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Reads a request's body, as far as the gate has room for it and for its parsed form.
async fn read_within(body: Body, share: &mut Share) -> Result<Bytes, Response<Body>> {
    let too_large =
        || problem(StatusCode::PAYLOAD_TOO_LARGE, "The message is over 64 MiB, or was broken off.");
    let mut pieces = body.into_data_stream();
    let mut bytes = Vec::new();
    let mut weight = 0;
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(|_| too_large())?;
        if bytes.len() + piece.len() > MAX_MESSAGE {
            return Err(too_large());
        }
        weight += piece.len() + json::size_when_parsed(&piece);
        if !share.try_grow(weight) {
            metrics::counter!("receipts_overload_refusals_total").increment(1);
            return Err(try_again("The gate has too many requests in flight, so nothing ran. Ask again."));
        }
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes.into())
}

fn json_response(status: StatusCode, body: String) -> Response<Body> {
    let mut response = Response::new(Body::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

impl Endpoint {
    fn exchange(self: Arc<Self>, request: &mut Parts, peer: SocketAddr) -> Exchange {
        self.headers.identify(request, peer);
        let fixed = self.settings.identity.clone();
        let identity = Identity {
            caller: request.extensions.remove().or(fixed.caller),
            conversation: request.extensions.remove().or(fixed.conversation),
        };
        let client =
            Client { key: self.server_gate.gate.client_of(&request.headers), sessionless_peer: None };
        let (channel, ends_channel) = match text(&request.headers, SESSION) {
            "" => {
                let last_event = (client.key.clone(), text(&request.headers, "last-event-id").to_owned());
                let mut channel = self
                    .server_gate
                    .new_channel(identity, Client { sessionless_peer: Some(peer.ip()), ..client });
                if let Some(resumed) = lock(&self.resumable).get(&last_event) {
                    channel.name.clone_from(resumed);
                }
                (channel, true)
            }
            session => {
                let name = format!("session:{}", bounded_id(session.to_owned()));
                (Channel { name, identity, client }, request.method == Method::DELETE)
            }
        };
        Exchange { endpoint: self, channel, ends_channel }
    }

    async fn answer(self: Arc<Self>, request: Request<Body>, peer: SocketAddr) -> Response<Body> {
        let (mut parts, body) = request.into_parts();
        let is_named = |origin: &HeaderValue| {
            self.settings.origins.iter().any(|named| named.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
        };
        if !parts
            .headers
            .get_all(header::ORIGIN)
            .iter()
            .all(|origin| is_local_origin(origin) || is_named(origin))
        {
            return problem(
                StatusCode::FORBIDDEN,
                "This origin is not allowed. Name it with --allow-origin.",
            );
        }
        let Some(origin) = parts.headers.get(header::ORIGIN).filter(|origin| is_named(origin)).cloned()
        else {
            return self.route(parts, body, peer).await;
        };
        parts.headers.remove(header::ORIGIN);
        let mut response = if parts.method == Method::OPTIONS {
            cors::preflight(&parts.headers)
        } else {
            self.route(parts, body, peer).await
        };
        cors::allow(response.headers_mut(), origin);
        response
    }

    async fn route(self: Arc<Self>, mut parts: Parts, body: Body, peer: SocketAddr) -> Response<Body> {
        parts.headers.remove(header::CONTENT_LENGTH);
        parts.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let origin = oauth::own_origin(&parts);
        let asked = parts.uri.clone();
        let query = asked.query().map(|query| format!("?{query}")).unwrap_or_default();
        if let Some(path) = asked.path().strip_prefix(oauth::METADATA)
            && parts.method == Method::GET
        {
            return oauth::rewrite_metadata(
                self.metadata(parts, path, peer).await,
                format!("{origin}{path}{query}"),
            )
            .await;
        }
        if asked.path() == "/" {
            parts.uri = format!("{}{query}", self.path.path()).parse().unwrap_or_default();
        }
        let mut response = Arc::clone(&self).forward(parts, body, peer).await;
        oauth::rewrite_challenge(response.headers_mut(), &self.upstream.url, &origin, asked.path());
        response
    }

    /// A server has its OAuth metadata under its endpoint's path, or else under none.
    async fn metadata(&self, mut parts: Parts, path: &str, peer: SocketAddr) -> Response<Body> {
        let mut response = Response::default();
        let endpoint_path = if path.len() <= 1 { self.path.path() } else { path };
        for suffix in [endpoint_path.trim_end_matches('/'), ""] {
            parts.uri = format!("{}{suffix}", oauth::METADATA).parse().unwrap_or_default();
            response =
                self.upstream.send(Request::from_parts(parts.clone(), Body::empty()), None, peer).await;
            if response.status() != StatusCode::NOT_FOUND {
                break;
            }
        }
        response
    }

    async fn forward(self: Arc<Self>, mut parts: Parts, body: Body, peer: SocketAddr) -> Response<Body> {
        let mut share = self.server_gate.gate.share();
        let mut body = match read_within(body, &mut share).await {
            Ok(body) => body,
            Err(refusal) => return refusal,
        };
        let exchange = Arc::clone(&self).exchange(&mut parts, peer);
        // An OAuth token request.
        let is_form =
            text(&parts.headers, "content-type").contains("x-www-form-urlencoded") && !body.contains(&b'{');
        let mut answers = None;
        if !body.is_empty() && !is_form {
            let sent = String::from_utf8_lossy(&body).into_owned();
            let routed = self.server_gate.route_request(&sent, &exchange.channel).await;
            match (routed.to_server, routed.to_client) {
                (Some(passed), refused) if passed != sent || self.server_gate.enforces() => {
                    body = passed.into();
                    answers = refused;
                }
                (Some(_), _) => {}
                (None, Some(refused)) if message::split(&sent).is_err() => {
                    return json_response(StatusCode::BAD_REQUEST, refused);
                }
                (None, Some(refused)) => return json_response(StatusCode::OK, refused),
                (None, None) => return json_response(StatusCode::ACCEPTED, String::new()),
            }
        }
        let may_open_the_old_transport = parts.method == Method::GET && exchange.ends_channel;
        let mut response =
            self.upstream.send(Request::from_parts(parts, body.clone().into()), None, peer).await;
        // These statuses mean that the server ran nothing, as when a token has expired.
        let is_unreached = response.extensions().get::<Unreached>().is_some();
        if is_unreached || matches!(response.status().as_u16(), 307 | 308 | 400..=407 | 413 | 415 | 429) {
            self.server_gate
                .end_rejected_calls(
                    &String::from_utf8_lossy(&body),
                    &exchange.channel,
                    &format!("the server answered {}", response.status().as_u16()),
                )
                .await;
        }
        if !body.is_empty() && !is_form && self.server_gate.enforces() {
            response = refuse_a_way_around(response);
        }
        if may_open_the_old_transport {
            response = refuse_the_old_transport(response).await;
        }
        exchange.relay(response, answers).await
    }
}

/// Refuses the HTTP+SSE transport. It sends results on a second connection,
/// so they cannot be matched to calls.
async fn refuse_the_old_transport(response: Response<Body>) -> Response<Body> {
    if !text(response.headers(), "content-type").contains("text/event-stream") {
        return response;
    }
    let (parts, body) = response.into_parts();
    let mut rest = body.into_data_stream();
    let first = tokio::time::timeout(ENDPOINT_EVENT_TIME, rest.next()).await.ok().flatten();
    if let Some(Ok(start)) = &first
        && sse_fields(&String::from_utf8_lossy(start)).is_some_and(|(name, _)| name == "endpoint")
    {
        return problem(StatusCode::BAD_REQUEST, OLD_TRANSPORT);
    }
    Response::from_parts(parts, Body::from_stream(stream::iter(first).chain(rest)))
}

impl Exchange {
    /// `answers` are our own, to the part of a batch that was refused.
    async fn relay(self, response: Response<Body>, answers: Option<String>) -> Response<Body> {
        let (mut parts, body) = response.into_parts();
        let content_type = text(&parts.headers, "content-type").to_ascii_lowercase();
        let is_stream = content_type.contains("text/event-stream");
        let is_json = content_type.contains("json");
        if !is_stream && !is_json {
            return match answers {
                Some(answers) if parts.status.is_success() => json_response(StatusCode::OK, answers),
                _ => Response::from_parts(parts, body),
            };
        }
        let unreadable = || {
            problem(
                StatusCode::FAILED_DEPENDENCY,
                "The server's answer cannot be read. The call may have been carried out.",
            )
        };
        if !matches!(text(&parts.headers, "content-encoding"), "" | "identity") {
            return if self.endpoint.server_gate.enforces() {
                unreadable()
            } else {
                Response::from_parts(parts, body)
            };
        }
        parts.headers.remove(header::CONTENT_LENGTH);
        if is_stream {
            let ours = answers.map(|answers| Ok(Bytes::from(format!("data: {answers}\n\n"))));
            return Response::from_parts(
                parts,
                Body::from_stream(stream::iter(ours).chain(self.events(body))),
            );
        }
        let Ok(body) = to_bytes(body, MAX_MESSAGE).await else { return unreadable() };
        let received = String::from_utf8_lossy(&body);
        let changed = self
            .endpoint
            .server_gate
            .route_response(received.trim_start_matches('\u{feff}'), &self.channel)
            .await;
        let Some(answers) = answers else {
            return Response::from_parts(parts, changed.map_or(body, Bytes::from).into());
        };
        let both = [changed.as_deref().unwrap_or(&received), &answers];
        let messages = both.into_iter().flat_map(message::split).flat_map(|(messages, _)| messages);
        let batch = message::join(messages.map(|message| message.raw.to_owned()).collect(), true);
        Response::from_parts(parts, batch.unwrap_or_default().into())
    }

    /// A stream whose events have ids can be resumed, so its end is not the end of its calls.
    fn note_event_id(&mut self, event: &str) {
        let id = event.lines().find_map(|line| line.strip_prefix("id:")).map(str::trim).unwrap_or_default();
        if !id.is_empty() && self.channel.client.sessionless_peer.is_some() {
            let last_event = (self.channel.client.key.clone(), bounded_id(id.to_owned()));
            lock(&self.endpoint.resumable).insert(last_event, self.channel.name.clone());
            self.ends_channel = false;
        }
    }

    fn events(self, body: Body) -> impl stream::Stream<Item = Result<Bytes, axum::Error>> {
        let start = (self, body.into_data_stream().fuse(), Framer::new(Framing::Sse));
        stream::try_unfold(start, async |(mut exchange, mut body, mut framer)| {
            let range = loop {
                match framer.next(body.is_done()) {
                    Some(range) => break range,
                    None if body.is_done() => return Ok(None),
                    None if framer.pending() > MAX_MESSAGE => {
                        return Err(axum::Error::new("an event is over 64 MiB"));
                    }
                    None => framer.push(&body.next().await.transpose()?.unwrap_or_default()),
                }
            };
            let raw = Bytes::copy_from_slice(framer.bytes(range));
            let event = String::from_utf8_lossy(&raw).trim_start_matches('\u{feff}').to_owned();
            let (name, data) = sse_fields(&event).unwrap_or_default();
            if name == "endpoint" {
                return Err(axum::Error::new(OLD_TRANSPORT));
            }
            exchange.note_event_id(&event);
            let changed = exchange.endpoint.server_gate.route_response(&data, &exchange.channel).await;
            Ok(Some((
                changed.map_or(raw, |data| sse_with_data(&event, &data).into()),
                (exchange, body, framer),
            )))
        })
    }
}
