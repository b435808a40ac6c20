//! The Streamable HTTP transport, with and without sessions.

use std::{net::SocketAddr, sync::Arc};

use axum::body::{Body, Bytes, to_bytes};
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri, header, request::Parts};

use super::{
    MAX_MESSAGE, Screen, message,
    screen::{Channel, Client},
};
use crate::{
    app::relay::{Limits, TrustedHeaders, Upstream, admin, announce, bind, serve, shutdown_signal},
    config::ProxySettings,
    gate::{
        Share,
        problem::{Unreached, problem, try_again},
    },
    types::{ConfigError, Identity, bounded_id, json},
    wire::{Framer, Framing, sse_fields, sse_with_data},
};

const SESSION: &str = "mcp-session-id";

/// A tool may work for long without a word, and a session's stream is mostly silent.
const IDLE_TIME: std::time::Duration = std::time::Duration::from_secs(24 * 60 * 60);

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
    screen: Screen,
    upstream: Upstream,
    /// The upstream's path, which `/` stands for.
    path: Uri,
    headers: TrustedHeaders,
    settings: Settings,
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
            self.endpoint.screen.close(&self.channel);
        }
    }
}

/// Serves until SIGINT or SIGTERM.
pub(crate) async fn run(screen: Screen, settings: Settings) -> Result<(), ConfigError> {
    Upstream::new(&settings.upstream, IDLE_TIME)?;
    let fault = |error| ConfigError::new("upstream", error);
    let url: Uri = settings.upstream.parse().map_err(fault)?;
    let origin = format!(
        "{}://{}",
        url.scheme_str().unwrap_or_default(),
        url.authority().map_or("", |authority| authority.as_str())
    );
    let (stop, listener) = (shutdown_signal()?, bind(settings.listen).await?);
    if let Some(address) = settings.admin {
        admin::start(bind(address).await?, screen.gate().clone())?;
    }
    let limits = Limits::of(&settings.headers);
    let endpoint = Arc::new(Endpoint {
        screen,
        upstream: Upstream::new(&origin, IDLE_TIME)?,
        path: url.path().parse().map_err(fault)?,
        headers: TrustedHeaders::new(&settings.headers)?,
        settings,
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
    let (mut pieces, mut bytes, mut weight) = (body.into_data_stream(), Vec::new(), 0);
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
    fn accepts(&self, origin: &HeaderValue) -> bool {
        let is_allowed = |allowed: &String| allowed.as_bytes().eq_ignore_ascii_case(origin.as_bytes());
        crate::app::relay::is_local_origin(origin) || self.settings.origins.iter().any(is_allowed)
    }

    fn exchange(self: Arc<Self>, request: &mut Parts, peer: SocketAddr) -> Exchange {
        self.headers.identify(request);
        let fixed = self.settings.identity.clone();
        let identity = Identity {
            caller: request.extensions.remove().or(fixed.caller),
            conversation: request.extensions.remove().or(fixed.conversation),
        };
        let client = Client { key: self.screen.gate().client_of(&request.headers), sessionless_peer: None };
        let (channel, ends_channel) = match text(&request.headers, SESSION) {
            "" => (
                self.screen.new_channel(identity, Client { sessionless_peer: Some(peer.ip()), ..client }),
                true,
            ),
            session => {
                let name = format!("session:{}", bounded_id(session.to_owned()));
                (Channel { name, identity, client }, request.method == Method::DELETE)
            }
        };
        Exchange { endpoint: self, channel, ends_channel }
    }

    async fn answer(self: Arc<Self>, request: Request<Body>, peer: SocketAddr) -> Response<Body> {
        let (mut parts, body) = request.into_parts();
        if !parts.headers.get_all(header::ORIGIN).iter().all(|origin| self.accepts(origin)) {
            return problem(
                StatusCode::FORBIDDEN,
                "This origin is not allowed. Name it with --allow-origin.",
            );
        }
        let mut share = self.screen.gate().share();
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
            let routed = self.screen.route_request(&sent, &exchange.channel).await;
            match (routed.to_server, routed.to_client) {
                (Some(passed), refused) if passed != sent || self.screen.enforces() => {
                    (body, answers) = (passed.into(), refused)
                }
                (Some(_), _) => {}
                (None, Some(refused)) if message::split(&sent).is_err() => {
                    return json_response(StatusCode::BAD_REQUEST, refused);
                }
                (None, Some(refused)) => return json_response(StatusCode::OK, refused),
                (None, None) => return json_response(StatusCode::ACCEPTED, String::new()),
            }
        }
        if parts.uri.path() == "/" {
            parts.uri = self.path.clone();
        }
        parts.headers.remove(header::CONTENT_LENGTH);
        parts.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let response = self.upstream.send(Request::from_parts(parts, body.clone().into()), None, peer).await;
        // These say that nothing ran, as an expired token does.
        let is_ours = response.extensions().get::<Unreached>().is_some();
        if is_ours || matches!(response.status().as_u16(), 400..=407 | 413 | 415 | 429) {
            self.screen
                .turn_away(
                    &String::from_utf8_lossy(&body),
                    &exchange.channel,
                    &format!("the server answered {}", response.status().as_u16()),
                )
                .await;
        }
        exchange.relay(response, answers).await
    }
}

impl Exchange {
    /// `answers` are our own, to the part of a batch that was refused.
    async fn relay(self, response: Response<Body>, answers: Option<String>) -> Response<Body> {
        let (mut parts, body) = response.into_parts();
        let content_type = text(&parts.headers, "content-type").to_ascii_lowercase();
        let (is_stream, is_json) =
            (content_type.contains("text/event-stream"), content_type.contains("json"));
        if !is_stream && !is_json {
            return answers
                .filter(|_| parts.status.is_success())
                .map_or(Response::from_parts(parts, body), |answers| json_response(StatusCode::OK, answers));
        }
        let unreadable = || {
            problem(
                StatusCode::FAILED_DEPENDENCY,
                "The server's answer cannot be read. The call may have been carried out.",
            )
        };
        if !matches!(text(&parts.headers, "content-encoding"), "" | "identity") {
            return if self.endpoint.screen.enforces() {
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
        let changed =
            self.endpoint.screen.route_response(received.trim_start_matches('\u{feff}'), &self.channel).await;
        let Some(answers) = answers else {
            return Response::from_parts(parts, changed.map_or(body, Bytes::from).into());
        };
        let both = [changed.as_deref().unwrap_or(&received), &answers];
        let messages = both.into_iter().flat_map(message::split).flat_map(|(messages, _)| messages);
        let batch = message::join(messages.map(|message| message.raw.to_owned()).collect(), true);
        Response::from_parts(parts, batch.unwrap_or_default().into())
    }

    fn events(self, body: Body) -> impl stream::Stream<Item = Result<Bytes, axum::Error>> {
        let start = (self, body.into_data_stream().fuse(), Framer::new(Framing::Sse));
        stream::try_unfold(start, async |(exchange, mut body, mut framer)| {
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
            let data = sse_fields(&event).map(|(_, data)| data).unwrap_or_default();
            let changed = exchange.endpoint.screen.route_response(&data, &exchange.channel).await;
            Ok(Some((
                changed.map_or(raw, |data| sse_with_data(&event, &data).into()),
                (exchange, body, framer),
            )))
        })
    }
}
