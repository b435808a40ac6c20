//! What the tests share.

use std::{
    convert::Infallible,
    io::{BufRead, BufReader, Read},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::{Body, Bytes},
};
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use serde_json::{Value, json};
use tower::{Layer, ServiceExt, service_fn};
use tower_receipts::{CallGate, Gate, GateBuilder, Packet, ReceiptLayer, Verdict};

pub(crate) const CLAIM: &str = "I've issued your refund of $20.";
pub(crate) const JSON: &str = "application/json";
pub(crate) const AWS: &str = "application/vnd.amazon.eventstream";
pub(crate) const SSE: &str = "text/event-stream";

pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// A gate, with everything that it has recorded.
#[derive(Clone)]
pub(crate) struct Watched {
    pub gate: Gate,
    verdicts: Arc<Mutex<Vec<Verdict>>>,
    packets: Arc<Mutex<Vec<Packet>>>,
}

impl Watched {
    pub(crate) fn new(builder: GateBuilder) -> Self {
        let (verdicts, packets) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Vec::new())));
        let (verdict_log, packet_log) = (Arc::clone(&verdicts), Arc::clone(&packets));
        let builder = builder.on_verdict(move |verdict| verdict_log.lock().unwrap().push(verdict.clone()));
        let gate = builder
            .sink(move |packet: &Packet| packet_log.lock().unwrap().push(packet.clone()))
            .build()
            .unwrap();
        Self { gate, verdicts, packets }
    }

    pub(crate) fn layer(&self) -> ReceiptLayer {
        ReceiptLayer::new(self.gate.clone())
    }

    /// Takes the verdicts so far.
    pub(crate) async fn verdicts(&self) -> Vec<Verdict> {
        self.gate.flush().await;
        std::mem::take(&mut self.verdicts.lock().unwrap())
    }

    pub(crate) async fn packets(&self) -> Vec<Packet> {
        self.gate.flush().await;
        std::mem::take(&mut self.packets.lock().unwrap())
    }
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    pub(crate) async fn of(response: Response<impl http_body::Body<Error: std::fmt::Debug>>) -> Self {
        let (parts, body) = response.into_parts();
        Self {
            status: parts.status.as_u16(),
            headers: parts.headers,
            body: body.collect().await.unwrap().to_bytes(),
        }
    }

    pub(crate) fn text(&self) -> &str {
        std::str::from_utf8(&self.body).unwrap()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

pub(crate) fn chunked(chunks: impl IntoIterator<Item: Into<Bytes>>) -> Body {
    let chunks: Vec<_> = chunks.into_iter().map(|chunk| Ok::<Bytes, Infallible>(chunk.into())).collect();
    Body::from_stream(futures_util::stream::iter(chunks))
}

pub(crate) fn typed(content_type: &str, body: impl Into<Body>) -> Response<Body> {
    Response::builder().header("content-type", content_type).body(body.into()).unwrap()
}

/// Sends `request` through `layer` to a service that answers `response`. Also returns the request's call gate.
pub(crate) async fn open(
    layer: &ReceiptLayer,
    request: &Value,
    response: Response<Body>,
) -> (Response<Body>, CallGate) {
    let (response, calls) = (Mutex::new(Some(response)), Mutex::new(None));
    let agent = service_fn(|request: Request<_>| {
        *calls.lock().unwrap() = request.extensions().get::<CallGate>().cloned();
        std::future::ready(Ok::<_, Infallible>(response.lock().unwrap().take().unwrap()))
    });
    let Ok(response) = layer.layer(agent).oneshot(Request::new(request.to_string())).await;
    (response.map(Body::new), calls.into_inner().unwrap().unwrap())
}

pub(crate) async fn through(layer: &ReceiptLayer, request: &Value, response: Response<Body>) -> Answer {
    Answer::of(open(layer, request, response).await.0).await
}

pub(crate) async fn refund(calls: &CallGate, dollars: u32) -> bool {
    let arguments = json!({ "amount": dollars, "currency": "USD" });
    calls
        .run("create_refund", &arguments, || async { Ok::<_, Infallible>(json!({ "id": "re_1" })) })
        .await
        .is_ok()
}

pub(crate) async fn serve(app: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}

pub(crate) async fn send(request: Request<Body>) -> Answer {
    Answer::of(Client::builder(TokioExecutor::new()).build_http().request(request).await.unwrap()).await
}

pub(crate) async fn get(url: &str, headers: &[(&str, &str)]) -> Answer {
    send(
        headers
            .iter()
            .fold(Request::get(url), |request, (name, value)| request.header(*name, *value))
            .body(Body::empty())
            .unwrap(),
    )
    .await
}

pub(crate) async fn post(url: &str, headers: &[(&str, &str)], body: &Value) -> Answer {
    let request =
        headers.iter().fold(Request::post(url).header("content-type", JSON), |request, (name, value)| {
            request.header(*name, *value)
        });
    send(request.body(body.to_string().into()).unwrap()).await
}

pub(crate) fn receipts() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_receipts"));
    command.env_remove("RECEIPTS_CONFIG").env_remove("RECEIPTS_STORE");
    // No test may find, or add to, the store of whoever runs it.
    command.env("XDG_STATE_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/state"));
    command
}

/// A server in a process of its own, which ends with the test.
pub(crate) struct Server {
    pub child: Child,
    /// Each address that it announced, the main one last.
    pub urls: Vec<String>,
    output: BufReader<std::io::PipeReader>,
}

impl Server {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self::start_until(command, "listening on")
    }

    pub(crate) fn start_until(command: &mut Command, last: &str) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        // The command keeps the pipe open otherwise.
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let mut server = Self { child, urls: Vec::new(), output: BufReader::new(reader) };
        let mut seen = String::new();
        loop {
            let mut line = String::new();
            assert!(server.output.read_line(&mut line).unwrap() > 0, "it did not start: {seen}");
            server.urls.extend(
                line.split_whitespace().filter(|word| word.starts_with("http://")).map(str::to_owned),
            );
            if line.starts_with(last) {
                return server;
            }
            seen.push_str(&line);
        }
    }

    pub(crate) fn proxy(upstream: &str, flags: &[&str]) -> Self {
        Self::start(
            receipts()
                .env("RECEIPTS_STORE", "memory")
                .args(["proxy", "--listen", "127.0.0.1:0", "--upstream", upstream])
                .args(flags),
        )
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}{path}", self.urls.last().unwrap())
    }

    pub(crate) fn terminate(&self) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -TERM {}", self.child.id())])
                .status()
                .unwrap()
                .success()
        );
    }

    pub(crate) fn line_with(&mut self, part: &str) -> String {
        (&mut self.output).lines().map(Result::unwrap).find(|line| line.contains(part)).unwrap()
    }

    /// Everything that it printed after starting, once it has exited.
    pub(crate) fn log(&mut self) -> String {
        let mut log = String::new();
        self.output.read_to_string(&mut log).unwrap();
        log
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
