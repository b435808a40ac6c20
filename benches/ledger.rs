//! What the ledger costs. Set `RECEIPTS_BENCH_POSTGRES` to the URL of an empty database to measure that too.

use std::{
    convert::Infallible,
    error::Error,
    io::Write,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use http::{Request, Response};
use serde_json::json;
use tower::{Layer, ServiceExt, service_fn};
use tower_receipts::{Gate, GateBuilder, Key, Keyring, Pack, ReceiptLayer};

type Outcome<T> = Result<T, Box<dyn Error>>;

const CALLS: usize = 500;

/// Allowed replies a second, until the last of them is on disk.
async fn allows(store: &Path, count: u32) -> Outcome<f64> {
    let gate = Gate::builder().sqlite(store).build()?;
    let reply =
        json!({ "reply": "Your parcel left our warehouse this morning and is due on Friday." }).to_string();
    let agent = service_fn(|_| async {
        Response::builder().header("content-type", "application/json").body(reply.clone())
    });
    let (service, started) = (ReceiptLayer::new(gate.clone()).layer(agent), Instant::now());
    for _ in 0..count {
        service.clone().oneshot(Request::new(r#"{"message":"Where is my parcel?"}"#.to_owned())).await?;
    }
    gate.flush().await;
    Ok(f64::from(count) / started.elapsed().as_secs_f64())
}

fn percentiles(mut times: Vec<Duration>) -> [Duration; 2] {
    times.sort();
    [50, 99].map(|percent| times.get(times.len() * percent / 100).copied().unwrap_or_default())
}

/// What the gate adds to a payment that itself takes no time: its counters, its intent and its outcome.
async fn gated_call(builder: GateBuilder) -> Outcome<[Duration; 2]> {
    let (gate, mut times) = (builder.pack(Pack::finance()).build()?, Vec::new());
    for n in 0..CALLS {
        let (calls, arguments) =
            (gate.calls(), json!({ "to": format!("payee {n}"), "amount": 20, "currency": "USD" }));
        calls.set_caller(tower_receipts::Caller::new(format!("caller {n}")));
        calls.set_conversation(tower_receipts::ConversationId::new("c"));
        let started = Instant::now();
        calls
            .run("send_payment", &arguments, || async { Ok::<_, Infallible>(json!({ "id": "tx_1" })) })
            .await?;
        times.push(started.elapsed());
    }
    Ok(percentiles(times))
}

fn one_sync(folder: &Path) -> Outcome<Duration> {
    let mut file = std::fs::File::create(folder.join("sync"))?;
    let sync = |_| {
        let started = Instant::now();
        file.write_all(&[0; 4096]).and_then(|()| file.sync_data()).map(|()| started.elapsed())
    };
    let [median, _] = percentiles((0..CALLS).map(sync).collect::<Result<_, _>>()?);
    Ok(median)
}

/// The seconds that `receipts ledger verify` takes, and on Linux its peak memory.
fn verify(store: &Path) -> Outcome<(f64, String)> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_receipts"));
    let (mut child, started, mut peak) = (
        command.args(["ledger", "verify", "--store"]).arg(store).stdout(Stdio::null()).spawn()?,
        Instant::now(),
        "unknown".to_owned(),
    );
    loop {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .map_or(peak, |kib| kib.trim().to_owned());
        match child.try_wait()? {
            Some(status) if status.success() => return Ok((started.elapsed().as_secs_f64(), peak)),
            Some(_) => return Err("the ledger did not verify".into()),
            None => std::thread::sleep(Duration::from_millis(5)),
        }
    }
}

#[tokio::main]
async fn main() -> Outcome<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let sync = one_sync(folder.path())?;
    println!("one write and sync of 4 KiB: {sync:.2?}");
    let mut stores = vec![
        ("memory", Gate::builder().memory()),
        ("SQLite", Gate::builder().sqlite(folder.path().join("calls.db"))),
    ];
    let keys = Keyring::new().key(Key::ed25519("bench", &[1; 32]));
    stores.extend(
        std::env::var("RECEIPTS_BENCH_POSTGRES")
            .map(|url| ("PostgreSQL", Gate::builder().keys(keys).postgres(url))),
    );
    for (name, builder) in stores {
        let [median, p99] = gated_call(builder).await?;
        println!(
            "a gated payment on {name}: median {median:.2?} ({:.1} syncs), p99 {p99:.2?}",
            median.as_secs_f64() / sync.as_secs_f64()
        );
    }
    for count in [100_000, 1_000_000] {
        let store = folder.path().join(format!("{count}.db"));
        let rate = allows(&store, count).await?;
        let (bytes, (seconds, peak)) = (store.metadata()?.len() / u64::from(count), verify(&store)?);
        println!(
            "{count} allows on SQLite: {rate:.0} a second, {bytes} bytes each; verify takes {seconds:.1} s and {peak}"
        );
    }
    Ok(())
}
