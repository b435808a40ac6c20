//! `receipts proxy` with its checks on and off, beside nginx if that is installed. Everything is on loopback, and
//! the load and the upstream share one thread of this process.

mod support;

use std::{
    error::Error,
    io::{BufRead, BufReader},
    net::SocketAddr,
    process::{Child, Command, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader as Reader},
    net::{TcpListener, TcpStream},
};

const CONNECTIONS: u32 = 32;
const PACE: u32 = 3_000;
const SPAN: Duration = Duration::from_secs(5);

type Outcome<T> = Result<T, Box<dyn Error>>;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

/// Reads one HTTP message, and returns its first line.
async fn message(stream: &mut Reader<TcpStream>) -> Outcome<String> {
    let (mut first, mut line, mut length) = (String::new(), String::new(), 0);
    stream.read_line(&mut first).await?;
    while stream.read_line(&mut line).await? > 2 {
        if let Some((_, value)) =
            line.split_once(':').filter(|(name, _)| name.eq_ignore_ascii_case("content-length"))
        {
            length = value.trim().parse()?;
        }
        line.clear();
    }
    stream.read_exact(&mut vec![0; length]).await?;
    Ok(first)
}

fn http(first: &str, body: &str) -> Arc<str> {
    format!(
        "{first}\r\nhost: agent\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
    .into()
}

async fn upstream() -> Outcome<SocketAddr> {
    let (listener, response) = (
        TcpListener::bind("127.0.0.1:0").await?,
        http("HTTP/1.1 200 OK", &support::completion(support::CLAIMS)),
    );
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (mut stream, response) = (Reader::new(stream), Arc::clone(&response));
            tokio::spawn(async move {
                while message(&mut stream).await.is_ok_and(|first| !first.is_empty())
                    && stream.write_all(response.as_bytes()).await.is_ok()
                {}
            });
        }
    });
    Ok(address)
}

/// Each request's latency, sorted. With a `pace`, the connections take turns at that many a second.
async fn load(address: SocketAddr, span: Duration, pace: Option<u32>) -> Outcome<Vec<Duration>> {
    let (request, started) = (
        &http("POST /v1/chat/completions HTTP/1.1", &json!({ "messages": support::messages() }).to_string()),
        Instant::now(),
    );
    let client = async |place: u32| -> Outcome<Vec<Duration>> {
        let (mut stream, mut latencies) = (Reader::new(TcpStream::connect(address).await?), Vec::new());
        while started.elapsed() < span {
            if let Some(pace) = pace {
                let due =
                    started + Duration::from_secs(1) * (latencies.len() as u32 * CONNECTIONS + place) / pace;
                tokio::time::sleep_until(due.into()).await;
            }
            let sent = Instant::now();
            stream.write_all(request.as_bytes()).await?;
            match message(&mut stream).await? {
                first if first.contains(" 200 ") => latencies.push(sent.elapsed()),
                first => return Err(format!("it answered {first:?}").into()),
            }
        }
        Ok(latencies)
    };
    let mut latencies = try_join_all((0..CONNECTIONS).map(client)).await?.concat();
    latencies.sort();
    Ok(latencies)
}

fn proxy(upstream: SocketAddr, flags: &[&str]) -> Outcome<(Running, SocketAddr)> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_receipts"));
    command
        .args([
            "proxy",
            "--log",
            "warn",
            "--listen",
            "127.0.0.1:0",
            "--upstream",
            &format!("http://{upstream}"),
        ])
        .args(flags);
    let (mut child, mut line) = (Running(command.stderr(Stdio::piped()).spawn()?), String::new());
    BufReader::new(child.0.stderr.take().ok_or("no stderr")?).read_line(&mut line)?;
    Ok((child, line.trim().trim_start_matches("listening on http://").parse()?))
}

async fn nginx(upstream: SocketAddr, folder: &std::path::Path) -> Outcome<(Running, SocketAddr)> {
    let address = TcpListener::bind("127.0.0.1:0").await?.local_addr()?;
    let configuration = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; keepalive_requests 100000000;
        upstream agent {{ server {upstream}; keepalive 64; keepalive_requests 100000000; }}
        server {{ listen {address}; location / {{ proxy_pass http://agent; proxy_http_version 1.1; proxy_set_header Connection \"\"; }} }} }}"
    );
    std::fs::write(folder.join("nginx.conf"), configuration)?;
    let child = Running(
        Command::new("nginx").arg("-p").arg(folder).args(["-e", "stderr", "-c", "nginx.conf"]).spawn()?,
    );
    tokio::time::sleep(Duration::from_millis(500)).await;
    Ok((child, address))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<()> {
    let (upstream, folder) = (upstream().await?, tempfile::tempdir()?);
    let database = folder.path().join("receipts.db").display().to_string();
    let rows = [
        ("checks off", proxy(upstream, &["--store", "memory", "--exempt", "/*"])),
        ("checks on, memory", proxy(upstream, &["--store", "memory"])),
        ("checks on, SQLite", proxy(upstream, &["--store", &database])),
        ("nginx, one process", nginx(upstream, folder.path()).await),
    ];
    let mut baseline = None;
    println!(
        "{:20} {:>10} {:>6} {:>10} {:>10} {:>10}",
        "", "a second", "ratio", "paced p50", "p99", "p99 added"
    );
    for (name, started) in rows {
        let Ok((_running, address)) = started.inspect_err(|error| println!("{name:20} not run: {error}"))
        else {
            continue;
        };
        load(address, SPAN / 5, None).await?;
        let paced = load(address, SPAN * 2, Some(PACE)).await?;
        let rate = load(address, SPAN, None).await?.len() as f64 / SPAN.as_secs_f64();
        let [median, tail] =
            [50, 99].map(|rank| paced.get(paced.len() * rank / 100).copied().unwrap_or_default());
        let (first_rate, first_tail) = *baseline.get_or_insert((rate, tail));
        println!(
            "{name:20} {rate:>10.0} {:>6.2} {median:>10.2?} {tail:>10.2?} {:>10.2?}",
            rate / first_rate,
            tail.saturating_sub(first_tail)
        );
    }
    Ok(())
}
