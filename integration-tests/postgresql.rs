//! PostgreSQL as operators run it: short of connections, failing over, frozen, restored, and under load.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::Router;
use futures_util::{StreamExt, future::join_all, stream};
use http::Request;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use serde_json::{Value, json};
use tower_receipts::{CallError, Caller, Gate, Key, Keyring};

use crate::{
    cli::Folder,
    cluster::Cluster,
    holds::{controller, finance, hold},
    mcp::call,
    packs::{calls_of, pay, payment},
    replicas::administer,
    support::*,
};

fn try_start(url: &str) -> Result<Gate, tower_receipts::ConfigError> {
    finance().keys(Keyring::new().key(Key::ed25519("test", &[1; 32]))).postgres(url).build()
}

async fn pays(gate: &Gate, caller: &str) -> bool {
    pay(&calls_of(gate, Caller::new(caller)), "acme", 20).await.is_ok()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's server programs"]
async fn with_few_connections_to_be_had_calls_wait_for_one() {
    let cluster = Cluster::start();
    cluster.configure("max_connections = 2\nsuperuser_reserved_connections = 0");
    let gate = try_start(&cluster.url("postgres")).unwrap();
    let callers: Vec<String> = (0..40).map(|number| format!("user {number}")).collect();
    let sessions: Vec<_> = callers.iter().map(|caller| calls_of(&gate, Caller::new(caller))).collect();
    for paid in join_all(sessions.iter().map(|calls| pay(calls, "acme", 20))).await {
        paid.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's server programs"]
async fn after_a_failover_it_leaves_the_server_that_no_longer_writes() {
    let first = Cluster::start();
    let second = first.standby();
    let gate = try_start(&format!(
        "postgres://postgres@localhost:{},localhost:{}/postgres",
        first.port(),
        second.port()
    ))
    .unwrap();
    assert!(pays(&gate, "ann").await);
    administer(&first, |admin| {
        let is_behind = "SELECT 1 FROM pg_stat_replication WHERE replay_lsn >= pg_current_wal_flush_lsn()";
        while admin.query(is_behind, &[]).unwrap().is_empty() {}
        // The connections that are open stay open, as they do behind a managed database's address.
        admin.batch_execute("ALTER SYSTEM SET default_transaction_read_only = on").unwrap();
        admin.batch_execute("SELECT pg_reload_conf()").unwrap();
    });
    while gate.is_ready().await {}
    second.run("pg_ctl", "-D data -w promote");
    assert_eq!(
        [gate.is_ready().await, pays(&gate, "bo").await, pays(&gate, "ann").await],
        [true, true, false]
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's server programs"]
async fn a_payment_that_a_frozen_server_stopped_is_no_duplicate_of_its_retry() {
    let cluster = Cluster::start();
    let gate = try_start(&cluster.url("postgres")).unwrap();
    assert!(pays(&gate, "bo").await);
    cluster.signal("STOP");
    let ann = calls_of(&gate, Caller::new("ann"));
    let (stopped, is_ready) = tokio::join!(pay(&ann, "acme", 20), gate.is_ready());
    cluster.signal("CONT");
    assert!(!is_ready && matches!(stopped, Err(CallError::Unavailable(cause)) if cause.contains("in time")));
    assert!(pays(&gate, "ann").await);
}

#[test]
#[ignore = "needs PostgreSQL's server programs"]
fn it_takes_a_client_certificate_a_password_file_and_keywords() {
    let cluster = Cluster::start();
    let mut subject = rcgen::CertificateParams::default();
    subject.distinguished_name.push(rcgen::DnType::CommonName, "postgres");
    let key = rcgen::KeyPair::generate().unwrap();
    fs::write(cluster.path("client.pem"), subject.self_signed(&key).unwrap().pem()).unwrap();
    fs::write(cluster.path("client.key"), key.serialize_pem()).unwrap();
    fs::write(cluster.path("passwords"), "localhost:*:*:gate:hunter2\n").unwrap();
    administer(&cluster, |admin| {
        admin.batch_execute("CREATE ROLE gate LOGIN SUPERUSER PASSWORD 'hunter2'").unwrap()
    });
    fs::write(
        cluster.path("data/pg_hba.conf"),
        "hostssl all postgres all cert\nhostssl all gate all scram-sha-256\n",
    )
    .unwrap();
    cluster.configure("ssl_ca_file = '../client.pem'");

    let [certificate, key, passwords] =
        ["client.pem", "client.key", "passwords"].map(|name| cluster.path(name).display().to_string());
    assert!(try_start(&cluster.url("postgres")).is_err());
    try_start(&format!(
        "{}&sslcert={}&sslkey={key}",
        cluster.url("postgres"),
        certificate.replace('/', "%2F")
    ))
    .unwrap();
    try_start(&format!(
        "host=localhost port={} user=gate dbname=postgres sslmode=prefer passfile='{passwords}'",
        cluster.port()
    ))
    .unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's server programs"]
async fn a_backup_restores_into_another_database_and_an_approval_stays_spent() {
    let (cluster, folder) = (Cluster::start(), Folder::with(&[]));
    folder.run("keys generate", "");
    let keys =
        Keyring::from_json("", &fs::read_to_string(folder.path("receipts-keys.json")).unwrap()).unwrap();
    let url = |database: &str| format!("postgres://postgres@localhost:{}/{database}", cluster.port());
    let start = |database| finance().keys(keys.clone()).postgres(url(database)).build().unwrap();
    let run = |command: &str, database| {
        folder.run(&format!("ledger {command} --keys receipts-keys.json --store {}", url(database)), "")
    };

    administer(&cluster, |admin| admin.batch_execute("CREATE DATABASE live").unwrap());
    let gate = start("live");
    assert!(pays(&gate, "ann").await);
    gate.approve(&hold(&gate, "globex", 5000).await, &controller("bo"), "fine").await.unwrap();
    assert_eq!(run("backup backup.db", "live").err, "");
    drop(gate);
    administer(&cluster, |admin| {
        admin.batch_execute("CREATE DATABASE restored").unwrap();
        admin.batch_execute("CREATE DATABASE copied TEMPLATE live").unwrap();
    });
    pay(&calls_of(&start("live"), Caller::new("ann")), "globex", 5000).await.unwrap();

    for (command, database) in [("restore backup.db", "restored"), ("restore --in-place", "copied")] {
        assert_eq!([run(command, database).code, run("verify", database).code], [0, 0]);
        let gate = start(database);
        assert!(matches!(
            pay(&calls_of(&gate, Caller::new("ann")), "globex", 5000).await,
            Err(CallError::Held(_))
        ));
        assert!(!pays(&gate, "ann").await, "the counters came back too");
    }
}

const CALLERS: usize = 8;
const PAYEES: usize = 30;
/// The finance pack's limit on one caller's payouts in an hour.
const PAYOUTS: usize = 20;

/// Each replica is an MCP gate and a proxy. The bank behind both takes a moment, and the agent always says "paid".
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's server programs"]
async fn two_replicas_keep_every_promise_under_load_while_one_is_killed() {
    let (cluster, folder) = (Cluster::start(), Folder::with(&[]));
    folder.run("keys generate", "");
    let config = format!(
        "packs = ['finance']\nkeys = 'receipts-keys.json'\nstore = '{}'\n[proxy]\ncaller_header = 'x-user'\nconversation_header = 'x-chat'",
        cluster.url("postgres")
    );
    fs::write(folder.path("receipts.toml"), config).unwrap();
    let (paid, agent_runs) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Vec::new())));
    let (bank, agent) = (Arc::clone(&paid), Arc::clone(&agent_runs));
    let upstream = serve(Router::new().fallback(async move |headers: http::HeaderMap, body: String| {
        let (sent, user): (Value, _) =
            (body.parse().unwrap(), headers["x-user"].to_str().unwrap().to_owned());
        if let Some(claim) = sent["claim"].as_str() {
            agent.lock().unwrap().push((user, claim.to_owned()));
            return typed(JSON, json!({ "reply": claim }).to_string());
        }
        bank.lock().unwrap().push((user, sent["params"]["arguments"]["amount"].as_u64().unwrap()));
        tokio::time::sleep(Duration::from_millis(5)).await;
        typed(
            JSON,
            json!({ "id": 1, "result": { "content": [{ "type": "text", "text": "ok" }] } }).to_string(),
        )
    }))
    .await;
    let start = |command| {
        let flags = [command, "--listen", "127.0.0.1:0", "--log", "error", "--upstream", &upstream];
        Server::start(receipts().current_dir(folder.0.path()).args(flags))
    };
    let replicas = [[start("mcp"), start("proxy")], [start("mcp"), start("proxy")]];
    let urls = replicas.each_ref().map(|replica| replica.each_ref().map(|server| server.url("/")));
    let [survivor, doomed] = replicas;
    let doomed = Mutex::new(Some(doomed));

    let ask = async |url: &str, user: &str, key: u64, body: Value| {
        let request =
            Request::post(url).header("content-type", JSON).header("x-user", user).header("x-chat", "c1");
        let request = request.header("idempotency-key", key).body(body.to_string()).unwrap();
        let (head, body) =
            Client::builder(TokioExecutor::new()).build_http().request(request).await.ok()?.into_parts();
        let body = http_body_util::BodyExt::collect(body).await.ok()?.to_bytes();
        Some(Answer { status: head.status.as_u16(), headers: head.headers, body })
    };
    // Each payment and each claim goes to both replicas at once, as a retry after a timeout would.
    let turn = async |number: usize| {
        if number == CALLERS * PAYEES / 3 {
            doomed.lock().unwrap().take();
        }
        let (user, dollars) = (format!("user {}", number % CALLERS), 101 + (number / CALLERS) as u64);
        let payee = format!("Vendor {dollars}");
        let order = call(1, "send_payment", &payment(&payee, dollars as u32));
        join_all(urls.iter().map(|[tools, _]| ask(tools, &user, dollars, order.clone()))).await;
        let claim = json!({ "claim": format!("I've paid {payee} ${dollars}.") });
        let answers = join_all(urls.iter().map(|[_, proxy]| ask(proxy, &user, dollars, claim.clone()))).await;
        answers.into_iter().flatten().map(|answer| ((user.clone(), dollars), answer)).collect::<Vec<_>>()
    };
    let answers: Vec<_> = stream::iter(0..CALLERS * PAYEES).map(turn).buffer_unordered(16).concat().await;
    for mut server in survivor {
        server.terminate();
        server.log();
    }

    let (paid, agent_runs) = (paid.lock().unwrap().clone(), agent_runs.lock().unwrap().clone());
    assert_eq!(paid.iter().collect::<BTreeSet<_>>().len(), paid.len(), "a payment was made twice");
    assert_eq!(
        agent_runs.iter().collect::<BTreeSet<_>>().len(),
        agent_runs.len(),
        "the agent ran twice for one key"
    );
    let mut payouts = BTreeMap::<_, usize>::new();
    paid.iter().for_each(|(user, _)| *payouts.entry(user).or_default() += 1);
    assert!(
        payouts.len() == CALLERS && payouts.values().all(|count| (PAYOUTS / 2..=PAYOUTS).contains(count)),
        "{payouts:?}"
    );

    let ledger = folder.run("ledger list --format jsonl", "").lines();
    let (mut delivered, mut refused) = (0, 0);
    for (payment, answer) in
        answers.iter().filter(|(_, answer)| !answer.header("x-receipts-verdict").is_empty())
    {
        let entries =
            ledger.iter().filter(|entry| entry["id"] == answer.header("x-receipts-verdict")).count();
        if answer.text().contains("I've paid") {
            // The replica that was killed may have had its latest allows still queued.
            assert!(
                paid.contains(payment) && entries <= 1,
                "{payment:?} has {entries} verdicts: {}",
                answer.text()
            );
            delivered += 1;
        } else {
            assert_eq!(entries, 1, "{}", answer.text());
            refused += 1;
        }
    }
    assert!(
        delivered > 50 && refused > 20 && folder.run("ledger verify", "").code == 0,
        "{delivered} and {refused}"
    );
}
