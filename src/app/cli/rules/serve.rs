//! `receipts rules mcp`: the transports.

use std::{
    io::{self, BufRead, Read, Write},
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use axum::body::{Body, to_bytes};
use http::{HeaderValue, Method, Request, Response, StatusCode, header};

use super::context::RulesContext;
use crate::{
    app::{
        cli::{Failure, Status, runtime},
        mcp::message::{INVALID_REQUEST, error},
        relay::{Limits, announce, bind, is_local_origin, serve, shutdown_signal},
        rules::server::{MAX_MESSAGE, Server, unsupported},
    },
    gate::problem::problem,
    ledger::chain::digest,
};

const TOKEN: &str = "RECEIPTS_RULES_TOKEN";
const TOO_LARGE: &str = "the message is over 1 MiB";

#[derive(clap::Args)]
pub(super) struct ServeArgs {
    /// How the client connects
    #[arg(long, default_value = "stdio", value_parser = ["stdio", "http"])]
    transport: String,
    /// The address to listen on, with `--transport http`
    #[arg(long, default_value = "127.0.0.1", requires = "transport")]
    host: IpAddr,
    /// The port to listen on, with `--transport http`
    #[arg(long, default_value_t = 9000, requires = "transport")]
    port: u16,
    /// How an HTTP client authenticates; with `bearer`, it must send the token in $RECEIPTS_RULES_TOKEN
    #[arg(long, default_value = "none", value_parser = ["none", "bearer"])]
    auth_mode: String,
}

fn over_stdio(server: &Server) -> io::Result<()> {
    let mut input = io::stdin().lock();
    let mut out = io::stdout().lock();
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(MAX_MESSAGE as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        let answer = if line.len() > MAX_MESSAGE {
            if !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
            }
            Some(error(&serde_json::Value::Null, INVALID_REQUEST, TOO_LARGE))
        } else {
            let text = String::from_utf8_lossy(&line);
            let text = text.trim_start_matches('\u{feff}').trim();
            if text.is_empty() { None } else { server.answer(text) }
        };
        if let Some(answer) = answer {
            writeln!(out, "{answer}")?;
            out.flush()?;
        }
    }
}

/// `token` is a digest, so that comparing it takes no time that depends on the secret.
async fn over_http(server: Arc<Server>, token: Option<String>, request: Request<Body>) -> Response<Body> {
    let headers = request.headers();
    let sent = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let sent =
        sent.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| digest(token));
    if !headers.get_all(header::ORIGIN).iter().all(is_local_origin) {
        return problem(StatusCode::FORBIDDEN, "This origin is not allowed.");
    } else if token.is_some() && sent != token {
        return problem(StatusCode::UNAUTHORIZED, "Send the bearer token.");
    } else if request.method() != Method::POST {
        return problem(StatusCode::METHOD_NOT_ALLOWED, "Send messages with POST.");
    }
    let version = headers
        .get("mcp-protocol-version")
        .map(|version| String::from_utf8_lossy(version.as_bytes()).into_owned());
    let Ok(body) = to_bytes(request.into_body(), MAX_MESSAGE).await else {
        return problem(StatusCode::PAYLOAD_TOO_LARGE, TOO_LARGE);
    };
    let body = String::from_utf8_lossy(&body).into_owned();
    let id = body
        .parse::<serde_json::Value>()
        .ok()
        .and_then(|request| request.get("id").cloned())
        .unwrap_or_default();
    let (status, answer) = match version.and_then(|version| unsupported(&id, &version)) {
        Some(refusal) => (StatusCode::BAD_REQUEST, Some(refusal)),
        None => match tokio::task::spawn_blocking(move || server.answer(&body)).await {
            Ok(Some(answer)) => (StatusCode::OK, Some(answer)),
            _ => (StatusCode::ACCEPTED, None),
        },
    };
    let mut response = Response::new(answer.map_or(Body::empty(), Body::from));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

impl ServeArgs {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        context.store()?;
        let server =
            Arc::new(Server { folder: context.folder.clone(), redactor: context.gate.redactor().clone() });
        let token = match std::env::var(TOKEN) {
            Ok(token) if self.auth_mode == "bearer" && !token.is_empty() => Some(digest(&token)),
            _ => None,
        };
        let refuse = |cause: &str| Err(Failure::Other(cause.to_owned()));
        match (self.transport.as_str(), self.auth_mode.as_str(), &token) {
            ("stdio", "bearer", _) => return refuse("`--auth-mode bearer` needs `--transport http`"),
            ("stdio", ..) => return Ok(over_stdio(&server).map(|()| Status::Clean)?),
            (_, "bearer", None) => {
                return refuse("`--auth-mode bearer` needs a token in RECEIPTS_RULES_TOKEN");
            }
            (_, _, None) if !self.host.is_loopback() => {
                return refuse("an address other than loopback needs `--auth-mode bearer`");
            }
            _ => {}
        }
        runtime()?.block_on(async {
            let listener = bind(SocketAddr::new(self.host, self.port)).await?;
            let stop = shutdown_signal()?;
            announce("listening on", &listener);
            serve(
                listener,
                Limits::default(),
                move |request, _| over_http(Arc::clone(&server), token.clone(), request.map(Body::new)),
                stop,
            )
            .await;
            Ok(Status::Clean)
        })
    }
}
