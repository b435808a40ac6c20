//! `receipts proxy` with its checks on and off, on a short conversation and on long ones. Beside it run nginx, if that
//! is installed, and LiteLLM's proxy, if `RECEIPTS_BENCH_LITELLM` names its program.

#[path = "support/load.rs"]
mod load;
mod support;

use std::{
    env,
    io::{BufRead, BufReader},
    net::SocketAddr,
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use load::Outcome;
use serde_json::json;
use support::agent::Conversation;
use tokio::net::{TcpListener, TcpStream};

const CONNECTIONS: usize = 32;
const PACE: u32 = 3_000;
const SPAN: Duration = Duration::from_secs(5);
/// After this many turns a long conversation starts again, as one that the proxy has not seen.
const TURNS: usize = 20;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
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

async fn nginx(upstream: SocketAddr, folder: &Path) -> Outcome<(Running, SocketAddr)> {
    let address = TcpListener::bind("127.0.0.1:0").await?.local_addr()?;
    let configuration = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; client_body_buffer_size 1m; keepalive_requests 100000000;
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

async fn litellm(upstream: SocketAddr, folder: &Path, key: &str) -> Outcome<(Running, SocketAddr)> {
    let program = env::var_os("RECEIPTS_BENCH_LITELLM").ok_or("RECEIPTS_BENCH_LITELLM is not set")?;
    let address = TcpListener::bind("127.0.0.1:0").await?.local_addr()?;
    let model =
        json!({ "model": "openai/gpt-4.1", "api_base": format!("http://{upstream}/v1"), "api_key": "none" });
    let configuration = json!({ "model_list": [{ "model_name": "gpt-4.1", "litellm_params": model }] });
    std::fs::write(folder.join("litellm.yaml"), configuration.to_string())?;
    let mut command = Command::new(program);
    command.args(["--config", "litellm.yaml", "--host", "127.0.0.1", "--port", &address.port().to_string()]);
    // Otherwise it fetches lists of prices and headers.
    command.env("LITELLM_LOCAL_MODEL_COST_MAP", "True").env("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True");
    command.env("LITELLM_MASTER_KEY", key).current_dir(folder);
    let child = Running(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
    for _ in 0..60 {
        if TcpStream::connect(address).await.is_ok() {
            return Ok((child, address));
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Err("LiteLLM did not start within a minute".into())
}

/// From 40 KB to 200 KB, which is about 10,000 to 50,000 tokens. Every other one is streamed.
fn long_conversations(key: &str) -> Vec<Vec<String>> {
    let requests = |number: usize| {
        let mut conversation = Conversation::new(number as u64, 40_000 + 120_000 * number / CONNECTIONS);
        (0..TURNS).map(|_| load::request(key, &conversation.next_request(number.is_multiple_of(2)))).collect()
    };
    (0..CONNECTIONS).map(requests).collect()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<()> {
    let (upstream, folder) = (load::model().await?, tempfile::tempdir()?);
    let database = folder.path().join("receipts.db").display().to_string();
    // LiteLLM demands a key of its clients. The others pass it on.
    let key = format!("sk-{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
    let request = json!({ "model": "gpt-4.1", "messages": support::messages() });
    let short = vec![vec![load::request(&key, &request.to_string())]; CONNECTIONS];
    let long = long_conversations(&key);
    let rows = [
        ("checks off", proxy(upstream, &["--store", "memory", "--exempt", "/*"])),
        ("checks on, memory", proxy(upstream, &["--store", "memory"])),
        ("checks on, SQLite", proxy(upstream, &["--store", &database])),
        ("nginx, one process", nginx(upstream, folder.path()).await),
        ("LiteLLM, one process", litellm(upstream, folder.path(), &key).await),
    ];
    let mut baseline = None;
    println!(
        "{:20} {:>9} {:>6} {:>10} {:>9} {:>6} | {:>14} {:>6}",
        "", "a second", "ratio", "paced p50", "p99", "ratio", "long, a second", "ratio"
    );
    for (name, started) in rows {
        let Ok((_running, address)) = started.inspect_err(|error| println!("{name:20} not run: {error}"))
        else {
            continue;
        };
        load::send(address, &short, SPAN / 5, None).await?;
        let (paced, _) = load::send(address, &short, SPAN * 2, Some(PACE)).await?;
        let (_, rate) = load::send(address, &short, SPAN, None).await?;
        let (_, long_rate) = load::send(address, &long, SPAN * 2, None).await?;
        let [median, tail] =
            [50, 99].map(|rank| paced.get(paced.len() * rank / 100).copied().unwrap_or_default());
        let (first_rate, first_tail, first_long_rate) = *baseline.get_or_insert((rate, tail, long_rate));
        println!(
            "{name:20} {rate:>9.0} {:>6.3} {median:>10.2?} {tail:>9.2?} {:>6.1} | {long_rate:>14.0} {:>6.3}",
            rate / first_rate,
            tail.div_duration_f64(first_tail),
            long_rate / first_long_rate,
        );
    }
    Ok(())
}
