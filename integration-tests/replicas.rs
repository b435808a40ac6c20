//! Several processes on one PostgreSQL.

use axum::Router;
use serde_json::{Value, json};

use crate::{
    cli::Folder,
    cluster::Cluster,
    packs::{payment, requests},
    support::*,
};

pub(crate) fn administer(cluster: &Cluster, work: impl FnOnce(&mut postgres::Client) + Send) {
    let url = cluster.url("postgres");
    // The blocking client starts a runtime of its own.
    std::thread::scope(|scope| {
        drop(scope.spawn(|| {
            work(&mut postgres::Client::connect(url.split('?').next().unwrap(), postgres::NoTls).unwrap())
        }))
    });
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's server programs"]
async fn two_proxies_share_a_limit_a_hold_and_a_conversation_and_outlast_a_restart() {
    let (cluster, folder) = (Cluster::start(), Folder::with(&[]));
    folder.run("keys generate", "");
    let reviewer = folder.run("review token bo --role finance", "");
    let config = format!(
        "packs = ['finance']\nkeys = 'receipts-keys.json'\nstore = '{}'\n[proxy]\ncaller_header = 'x-user'\nconversation_header = 'x-chat'\n{}",
        cluster.url("postgres"),
        reviewer.out
    );
    std::fs::write(folder.path("receipts.toml"), config).unwrap();
    // The model says what the request tells it to, and the tool always works.
    let upstream = serve(Router::new().fallback(async |body: String| {
        let sent: Value = body.parse().unwrap();
        typed(
            JSON,
            sent.get("say")
                .unwrap_or(&json!({ "id": 1, "result": { "content": [{ "type": "text", "text": "ok" }] } }))
                .to_string(),
        )
    }))
    .await;
    let start = |command: &str| {
        Server::start(receipts().current_dir(folder.0.path()).args([
            command,
            "--listen",
            "127.0.0.1:0",
            "--log",
            "error",
            "--upstream",
            &upstream,
        ]))
    };
    let (proxies, tools) = ([start("proxy"), start("proxy")], start("mcp"));
    let who = |user| [("x-user", user), ("x-chat", "c1")];
    let say = async |proxy: usize, user, said: Value| {
        post(&proxies[proxy % 2].url("/"), &who(user), &json!({ "say": said })).await
    };
    let asks_to_pay =
        |payee: &str, dollars| requests(dollars).remove(0).1.replace("acme", payee).parse::<Value>().unwrap();

    let answers =
        futures_util::future::join_all((0..40).map(|n| say(n, "ann", asks_to_pay(&format!("payee {n}"), 5))))
            .await;
    assert_eq!(answers.iter().filter(|answer| answer.text().contains("tool_calls")).count(), 20);

    let held = say(0, "cy", asks_to_pay("acme", 5000)).await;
    let (id, token) =
        (held.header("x-receipts-verdict"), reviewer.err.split_whitespace().next_back().unwrap());
    assert_eq!(folder.run(&format!("review approve {id} --reason fine --token {token}"), "").code, 0);
    assert_eq!(
        get(&proxies[1].url(held.header("x-receipts-hold")), &who("cy")).await.json(),
        asks_to_pay("acme", 5000)
    );

    let pay = async |dollars| {
        let call = json!({ "id": 1, "method": "tools/call", "params": { "name": "send_payment", "arguments": payment("acme", dollars) } });
        post(&tools.url("/"), &who("di"), &call).await.json()["result"]["isError"] != true
    };
    let claim = async |proxy, user| say(proxy, user, json!({ "reply": "I've paid acme $20." })).await;
    assert!(pay(20).await);
    assert_eq!(
        [claim(0, "di").await.status, claim(1, "di").await.status, claim(1, "ann").await.status],
        [200, 200, 422]
    );

    cluster.control("stop");
    let refused = claim(0, "di").await;
    assert_eq!((pay(21).await, refused.status, refused.header("x-should-retry")), (false, 422, "false"));
    assert_eq!(say(1, "di", json!({ "reply": "Hello." })).await.status, 200);
    cluster.control("start");
    assert_eq!((pay(21).await, claim(0, "di").await.status, claim(1, "di").await.status), (true, 200, 200));
    while folder.run(&format!("ledger show {}", refused.header("x-receipts-verdict")), "").code != 0 {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    assert_eq!(folder.run("ledger verify", "").code, 0);
}

#[test]
#[ignore = "needs PostgreSQL's server programs"]
fn a_locked_down_database_of_format_1_works_over_verified_tls_with_its_own_key() {
    let (cluster, folder) = (
        Cluster::start(),
        Folder::with(&[
            ("v1.db", include_bytes!("fixtures/store-v1.db")),
            ("keys.json", include_bytes!("fixtures/store-v1.keys.json")),
        ]),
    );
    let grants = crate::policy_commands::blocks(include_str!("../docs/reference/stores.md"), "sql")[0];
    let run = |command: &str, url: &str| folder.run(&format!("{command} --keys keys.json --store {url}"), "");
    administer(&cluster, |admin| {
        admin.batch_execute("CREATE ROLE gate LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC").unwrap()
    });
    assert!(run("review list", &cluster.url("gate")).err.contains("receipts ledger schema"));

    administer(&cluster, |admin| {
        use rusqlite::types::Value;
        admin.batch_execute(include_str!("../src/store/sql/v1.sql")).unwrap();
        grants
            .lines()
            .filter(|grant| !grant.contains("receipts_index"))
            .for_each(|grant| admin.batch_execute(grant).unwrap());
        let fixture = rusqlite::Connection::open(folder.path("v1.db")).unwrap();
        for table in ["receipts_chains", "receipts_ledger", "receipts_documents"] {
            let mut rows = fixture.prepare(&format!("SELECT * FROM {table}")).unwrap();
            let literal = |value| match value {
                Value::Text(text) => format!("'{}'", text.replace('\'', "''")),
                Value::Blob(bytes) => format!("'\\x{}'", hex::encode(bytes)),
                Value::Integer(number) => number.to_string(),
                other => panic!("{other:?}"),
            };
            for row in rows
                .query_map([], |row| {
                    Ok((0..).map_while(|at| row.get(at).ok()).map(literal).collect::<Vec<_>>())
                })
                .unwrap()
            {
                admin
                    .batch_execute(&format!("INSERT INTO {table} VALUES ({})", row.unwrap().join(",")))
                    .unwrap();
            }
        }
    });
    let url = cluster.url("gate");
    assert!(run("ledger verify", &url).out.starts_with("verified: 15 entries"));
    assert!(run("review list", &url).err.contains("receipts ledger schema --from 1"));
    administer(&cluster, |admin| {
        admin.batch_execute(&(folder.run("ledger schema --from 1", "").out + grants)).unwrap()
    });
    assert_eq!(run("review list --history", &url).out.lines().count(), 1);
    assert_eq!(
        [
            run("replay --pack finance", &url).code,
            run("ledger prune --before now", &url).code,
            run("ledger verify", &url).code
        ],
        [0; 3]
    );
    assert!(
        run("ledger list", &format!("{}?sslmode=require", url.split('?').next().unwrap()))
            .err
            .contains("certificate")
    );
    assert!(folder.run(&format!("ledger list --store {url}"), "").err.contains("not among the keys given"));
}
