//! The contract, which every store must keep.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::json;

use super::*;
use crate::{
    policy::{CounterIncrement, CounterValue},
    receipt::Receipt,
    types::{Call, CallResult},
};

pub(super) fn scope(caller: &str) -> Scope {
    Scope { caller: caller.to_owned(), conversation: "c\0'".to_owned() }
}

pub(super) fn record(id: &str, caller: &str, revision: u64) -> Arc<Record> {
    let receipt =
        Receipt::verified(json!({ "action_id": id, "metadata": { "receipts": { "revision": revision } } }));
    let result = Some(CallResult { content: json!(revision), flagged: true });
    let call = Call {
        result,
        declared: Some(crate::Action::new("pay").amount(crate::Money::parse("0.10", "USD").unwrap())),
        ..Call::default()
    };
    Arc::new(Record { scope: Some(scope(caller)), receipt, call: Arc::new(call) })
}

async fn evidence(store: &(dyn Store + 'static)) {
    for (id, caller, revision) in
        [("z", "ann", 1), ("a", "ann", 0), ("z", "ann", 2), ("z", "ann", 1), ("z", "bo", 3)]
    {
        assert!(store.commit(vec![Write::Record(record(id, caller, revision))]).await.unwrap());
    }
    assert_eq!(store.find("z").await.unwrap().unwrap().call, record("z", "ann", 2).call);
    let read = async |caller, since| {
        let Changes { records, start_over, bookmark, .. } =
            store.conversation(&scope(caller), since).await.unwrap();
        (records.iter().map(|record| record.receipt.id()).collect::<Vec<_>>().concat(), start_over, bookmark)
    };
    let (ids, _, bookmark) = read("ann", Bookmark::default()).await;
    assert_eq!((ids.as_str(), read("bo", Bookmark::default()).await.0.as_str()), ("za", ""));
    assert_eq!(read("ann", bookmark).await, (String::new(), false, bookmark));

    let restate = |replaces| store.commit(vec![Write::Restate { record: record("a", "ann", 2), replaces }]);
    assert_eq!(
        [restate(1).await.unwrap(), restate(0).await.unwrap(), restate(0).await.unwrap()],
        [false, true, false]
    );
    let (ids, start_over, bookmark) = read("ann", bookmark).await;
    assert_eq!((ids.as_str(), start_over), ("a", false));
    store.commit(vec![Write::DeleteRecord("z".to_owned())]).await.unwrap();
    assert!(store.find("z").await.unwrap().is_none() && store.find("\0").await.unwrap().is_none());
    let (ids, start_over, _) = read("ann", bookmark).await;
    assert_eq!((ids.as_str(), start_over), ("a", true));
}

async fn counters(store: &(dyn Store + 'static)) {
    let start = Timestamp::UNIX_EPOCH;
    let window = Duration::from_secs(60);
    let increment = |adds, currency: &str| {
        [CounterIncrement {
            key: "k".to_owned(),
            window,
            adds,
            amount: Some(5),
            currency: currency.to_owned(),
            rates: Vec::new(),
            subject: Some(currency.to_owned()),
        }]
    };
    let reserving = (0..100).map(|n| store.reserve(&format!("call {n}"), &increment(true, "USD"), start));
    let mut counts: Vec<u64> = futures_util::future::join_all(reserving)
        .await
        .into_iter()
        .map(|tallies| tallies.unwrap()[0].count)
        .collect();
    counts.sort_unstable();
    assert_eq!(counts, (1..=100).collect::<Vec<_>>());
    store.commit(vec![Write::Release("call 1".to_owned())]).await.unwrap();
    assert_eq!(
        store.reserve("call 2", &increment(true, "JPY"), start).await.unwrap(),
        [CounterValue { count: 99, sum: 5, subjects: 2 }]
    );
    let ended = |status, revision: u64| {
        let receipt = json!({ "action_id": "call 3", "status": status, "metadata": { "receipts": { "revision": revision } } });
        Arc::new(Record { scope: None, receipt: Receipt::verified(receipt), call: Arc::default() })
    };
    let count = async || store.reserve("look", &increment(false, "USD"), start).await.unwrap()[0].count;
    store.commit(vec![Write::Record(ended("failed", 1))]).await.unwrap();
    assert_eq!(count().await, 98);
    store.commit(vec![Write::Restate { record: ended("success", 2), replaces: 1 }]).await.unwrap();
    store.commit(vec![Write::Record(ended("failed", 1))]).await.unwrap();
    assert_eq!(count().await, 99);

    let huge = |call| {
        let [increment] = increment(true, "USD");
        store.reserve(
            call,
            &[CounterIncrement { key: "huge".to_owned(), amount: Some(i64::MAX - 1), ..increment }],
            start,
        )
    };
    assert_eq!(
        [huge("one").await.unwrap()[0].sum, huge("two").await.unwrap()[0].sum],
        [i64::MAX - 1, i64::MAX]
    );
    assert_eq!(
        store.reserve("late", &increment(false, "USD"), start + window).await.unwrap(),
        [CounterValue::default()]
    );
}

async fn documents(store: &(dyn Store + 'static)) {
    let document = |id: &str, version, at| Document {
        kind: kind::HOLD,
        id: id.to_owned(),
        group: "g".to_owned(),
        label: "l".to_owned(),
        version,
        at,
        body: vec![0, 255],
    };
    store.commit(vec![Write::Put(document("a", 0, 2)), Write::Put(document("b", 0, 1))]).await.unwrap();
    let racing = (0..8).map(|n| {
        store.commit(vec![
            Write::Put(document(&format!("won {n}"), 0, 3)),
            Write::Swap { document: document("a", 1, 2), replaces: 0 },
        ])
    });
    let outcomes = futures_util::future::join_all(racing).await;
    assert_eq!(outcomes.into_iter().filter(|won| *won.as_ref().unwrap()).count(), 1);
    let claim =
        |_| store.commit(vec![Write::Create(Document { kind: kind::RESPONSE, ..document("key", 0, 1) })]);
    let claims = futures_util::future::join_all((0..8).map(claim)).await;
    assert_eq!(claims.into_iter().filter(|won| *won.as_ref().unwrap()).count(), 1);
    let times = async |which, limit| {
        store
            .documents(kind::HOLD, which, limit)
            .await
            .unwrap()
            .iter()
            .map(|found| found.at)
            .collect::<Vec<_>>()
    };
    assert_eq!(times(Which::Group("g".to_owned()), 9).await, [3, 2, 1]);
    assert_eq!((times(Which::Label("l"), 2).await, times(Which::Due(2), 9).await), (vec![3, 2], vec![1, 2]));
    store.commit(vec![Write::Delete(kind::HOLD, "b".to_owned())]).await.unwrap();
    assert_eq!(
        (store.document(kind::HOLD, "a").await.unwrap(), store.document(kind::HOLD, "b").await.unwrap()),
        (Some(document("a", 1, 2)), None)
    );
}

async fn ledger(store: &(dyn Store + 'static)) {
    let entry = |chain: &str, seq, at: i64| Entry {
        chain: chain.to_owned(),
        seq,
        id: at.to_string(),
        at,
        hash: "h".to_owned(),
        body: "é".to_owned(),
    };
    let writes = [entry("a", 1, 30), entry("a", 2, 10), entry("b", 1, 20)].map(Write::Entry);
    store
        .commit(
            writes
                .into_iter()
                .chain([Write::Checkpoint { chain: "a".to_owned(), signed: "s".to_owned() }])
                .collect(),
        )
        .await
        .unwrap();
    let times =
        async |scan| store.entries(scan, 9).await.unwrap().iter().map(|entry| entry.at).collect::<Vec<_>>();
    let middle = || (20, "b".to_owned(), 1);
    assert_eq!(
        [
            times(Scan::Chain("a".to_owned(), 0)).await,
            times(Scan::After(middle())).await,
            times(Scan::Before(middle())).await
        ],
        [vec![30, 10], vec![30], vec![10]]
    );
    assert_eq!(store.entries(Scan::Id("20".to_owned()), 9).await.unwrap(), [entry("b", 1, 20)]);
    let chains: Vec<_> =
        store.chains().await.unwrap().into_iter().map(|chain| (chain.length, chain.checkpoint)).collect();
    assert_eq!(chains, [(2, Some("s".to_owned())), (1, None)]);
}

async fn index(store: &(dyn Store + 'static)) {
    let list =
        |hold: &str, ranks: &[(i64, i64)]| Write::Index { hold: hold.to_owned(), ranks: ranks.to_vec() };
    let writes = vec![list("a", &[(1, 30), (2, 1)]), list("b", &[(1, 10)]), list("c", &[(1, 20)])];
    store.commit(writes).await.unwrap();
    let read = async |term, beyond, is_descending| {
        let found = store.postings(Postings { term, beyond, is_descending }, 2).await.unwrap();
        found.into_iter().map(|posting| posting.hold).collect::<String>()
    };
    assert_eq!(
        [read(1, 0, false).await, read(1, 20, false).await, read(1, 30, true).await],
        ["bc", "a", "cb"]
    );
    store.commit(vec![list("a", &[(1, 5)]), list("b", &[])]).await.unwrap();
    assert_eq!([read(1, 0, false).await, read(2, 0, false).await], ["ac", ""]);
}

fn keeps_the_contract(store: &(dyn Store + 'static)) {
    pollster::block_on(async {
        evidence(store).await;
        counters(store).await;
        documents(store).await;
        index(store).await;
        ledger(store).await;
    });
}

#[test]
fn memory() {
    keeps_the_contract(&Memory::new(1 << 20, [0; 32]));
}

#[cfg(any(feature = "sqlite", feature = "postgres"))]
fn keys() -> crate::Keyring {
    crate::Keyring::new().key(crate::Key::ed25519("test", &[7; 32]))
}

#[cfg(feature = "sqlite")]
#[test]
fn sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let pool = sql::sqlite::SqlitePool::start(&folder.path().join("a.db"), Access::ReadWrite).unwrap();
    keeps_the_contract(&sql::Database::open(pool, &keys(), Access::ReadWrite).unwrap());
}

#[cfg(all(unix, feature = "postgres"))]
#[path = "../../integration-tests/cluster.rs"]
#[allow(dead_code, reason = "the integration tests use the rest")]
mod cluster;

#[cfg(all(unix, feature = "postgres"))]
#[test]
#[ignore = "needs PostgreSQL's server programs"]
fn postgresql() {
    let cluster = cluster::Cluster::start();
    let pool = sql::postgresql::PostgresPool::start(&cluster.url("postgres"), Access::ReadWrite).unwrap();
    keeps_the_contract(&sql::Database::open(pool, &keys(), Access::ReadWrite).unwrap());
}
