//! A load of HTTP requests, and the model API that answers them. Both are on loopback, on this process's one thread.

use std::{
    error::Error,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::support;

pub(crate) type Outcome<T> = Result<T, Box<dyn Error>>;

/// Reads one HTTP message, and returns its first line and its body.
async fn message(stream: &mut BufReader<TcpStream>) -> Outcome<(String, Vec<u8>)> {
    let (mut first, mut line, mut length) = (String::new(), String::new(), Some(0));
    stream.read_line(&mut first).await?;
    while stream.read_line(&mut line).await? > 2 {
        match line.split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("content-length") => {
                length = Some(value.trim().parse()?)
            }
            Some((name, _)) if name.eq_ignore_ascii_case("transfer-encoding") => length = None,
            _ => {}
        }
        line.clear();
    }
    let Some(length) = length else { return Ok((first, chunks(stream).await?)) };
    let mut body = vec![0; length];
    stream.read_exact(&mut body).await?;
    Ok((first, body))
}

async fn chunks(stream: &mut BufReader<TcpStream>) -> Outcome<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let mut line = String::new();
        stream.read_line(&mut line).await?;
        let length = u64::from_str_radix(line.trim(), 16)?;
        (&mut *stream).take(length).read_to_end(&mut body).await?;
        stream.read_line(&mut line).await?;
        if length == 0 {
            return Ok(body);
        }
    }
}

fn http(head: &str, content_type: &str, body: &str) -> String {
    format!(
        "{head}\r\nhost: agent\r\ncontent-type: {content_type}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

pub(crate) fn request(key: &str, body: &str) -> String {
    http(
        &format!("POST /v1/chat/completions HTTP/1.1\r\nauthorization: Bearer {key}"),
        "application/json",
        body,
    )
}

/// Starts a model that answers at once, with the reply that has two claims.
pub(crate) async fn model() -> Outcome<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let whole = http("HTTP/1.1 200 OK", "application/json", &support::completion(support::CLAIMS));
    let responses =
        Arc::new((whole, http("HTTP/1.1 200 OK", "text/event-stream", &support::agent::stream())));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(answer(BufReader::new(stream), Arc::clone(&responses)));
        }
    });
    Ok(address)
}

async fn answer(mut stream: BufReader<TcpStream>, responses: Arc<(String, String)>) -> Option<()> {
    let (whole, streamed) = &*responses;
    loop {
        let (_, body) = message(&mut stream).await.ok().filter(|(first, _)| !first.is_empty())?;
        let is_streamed = memchr::memmem::find(&body, br#""stream":true"#).is_some();
        stream.write_all(if is_streamed { streamed } else { whole }.as_bytes()).await.ok()?;
    }
}

/// Each connection sends its own requests, over and over. With a `pace`, they take turns at that many a second.
/// Returns each request's latency, sorted, and how many were answered in a second.
pub(crate) async fn send(
    address: SocketAddr,
    connections: &[Vec<String>],
    span: Duration,
    pace: Option<u32>,
) -> Outcome<(Vec<Duration>, f64)> {
    let started = Instant::now();
    let client = async |(place, requests): (usize, &Vec<String>)| -> Outcome<Vec<Duration>> {
        let (mut stream, mut latencies) = (BufReader::new(TcpStream::connect(address).await?), Vec::new());
        for request in requests.iter().cycle().take_while(|_| started.elapsed() < span) {
            if let Some(pace) = pace {
                let number = u32::try_from(latencies.len() * connections.len() + place)?;
                tokio::time::sleep_until((started + Duration::from_secs(1) * number / pace).into()).await;
            }
            let sent = Instant::now();
            stream.write_all(request.as_bytes()).await?;
            let (first, body) = message(&mut stream).await?;
            latencies.push(sent.elapsed());
            // The reply's last word, which a stream that was stopped lacks.
            if memchr::memmem::rfind(&body, b"today?").is_none() {
                return Err(format!("the answer was {first:?}, without the whole reply").into());
            }
        }
        Ok(latencies)
    };
    let mut latencies = try_join_all(connections.iter().enumerate().map(client)).await?.concat();
    let rate = latencies.len() as f64 / started.elapsed().as_secs_f64();
    latencies.sort();
    Ok((latencies, rate))
}
