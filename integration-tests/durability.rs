//! What was acknowledged is still there after an exit, a backup and a restore, and takes no more room than it must.

use std::{fs, time::Duration};

use rusqlite::Connection;
use serde_json::json;
use tower_receipts::{CallError, Caller, Gate, Mode, Pack, ReceiptLayer};

use crate::{
    cli::Folder,
    holds::{controller, finance, hold},
    packs::{calls_of, pay, payment},
    support::*,
};

fn start(folder: &Folder) -> Gate {
    finance().sqlite(folder.path("receipts.db")).build().unwrap()
}

fn listed(folder: &Folder, flags: &str) -> usize {
    folder.run(format!("ledger list {flags}").trim(), "").out.lines().count()
}

#[test]
fn a_pack_that_counts_or_holds_needs_a_store_to_be_chosen() {
    let error = Gate::builder().pack(Pack::finance()).build().unwrap_err().to_string();
    assert!(error.contains(r#"add `.sqlite("receipts.db")`"#) && error.contains("`.memory()`"), "{error}");

    let folder = Folder::with(&[("receipts.toml", b"")]);
    let gate = Gate::builder().config_file(folder.path("receipts.toml")).unwrap().build().unwrap();
    fs::write(folder.path("receipts.toml"), "packs = ['finance']").unwrap();
    assert!(gate.reload().is_err());
}

#[test]
fn a_program_that_just_ends_keeps_every_verdict() {
    let folder = Folder::with(&[]);
    block_on(async {
        let layer = ReceiptLayer::new(start(&folder));
        for mode in [Mode::Enforce, Mode::Shadow].repeat(10) {
            through(&layer.clone().mode(mode), &json!({}), typed("text/plain", "Hello.")).await;
        }
    });
    let copy =
        ["receipts.db", "receipts.db.keys.json"].map(|name| (name, fs::read(folder.path(name)).unwrap()));
    assert_eq!(listed(&Folder::with(&copy.each_ref().map(|(name, bytes)| (*name, &bytes[..]))), ""), 20);
}

#[tokio::test]
async fn flush_waits_for_a_payment_in_flight_and_the_list_shows_one_that_never_ended() {
    let folder = Folder::with(&[]);
    let gate = start(&folder);
    let begin =
        async |to| calls_of(&gate, Caller::new("ann")).begin("send_payment", &payment(to, 20)).await.unwrap();
    drop(begin("globex").await);
    let in_flight = begin("acme").await;
    tokio::spawn(async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        in_flight.finish(&json!({ "id": "tx_1" })).await
    });
    gate.flush().await;
    assert_eq!([listed(&folder, "--outcome success"), listed(&folder, "--outcome unknown")], [1, 1]);
}

#[tokio::test]
async fn an_approval_that_was_spent_after_a_backup_stays_spent_however_that_is_put_back() {
    for way in ["restore", "the backup, copied", "a plain copy"] {
        let folder = Folder::with(&[]);
        let gate = start(&folder);
        pay(&calls_of(&gate, Caller::new("ann")), "globex", 20).await.unwrap();
        let (approved, pending) = (hold(&gate, "acme", 5000).await, hold(&gate, "initech", 6000).await);
        gate.approve(&approved, &controller("bo"), "fine").await.unwrap();
        gate.flush().await;
        if way == "a plain copy" {
            fs::copy(folder.path("receipts.db"), folder.path("backup.db")).unwrap();
        } else {
            assert_eq!(folder.run("ledger backup backup.db", "").code, 0);
            assert!(folder.run("ledger restore backup.db", "").err.contains("in use already"));
        }
        pay(&calls_of(&gate, Caller::new("ann")), "acme", 5000).await.unwrap();
        drop(gate);

        // The old store's threads may still have its files open.
        let fresh = Folder::with(&[]);
        for name in ["backup.db", "receipts.db.keys.json", "receipts.db.latest"] {
            fs::copy(folder.path(name), fresh.path(name)).unwrap();
        }
        if way != "a plain copy" {
            fs::remove_file(fresh.path("receipts.db.latest")).unwrap();
        }
        if way == "restore" {
            assert_eq!(
                fresh.run("ledger restore backup.db", "").err.lines().find(|line| line.starts_with("error")),
                None
            );
        } else {
            fs::copy(fresh.path("backup.db"), fresh.path("receipts.db")).unwrap();
        }
        let gate = start(&fresh);
        let ann = calls_of(&gate, Caller::new("ann"));
        assert!(
            matches!(pay(&ann, "acme", 5000).await, Err(CallError::Held(again)) if again.id != approved),
            "{way}"
        );
        assert!(gate.approve(&pending, &controller("bo"), "fine").await.is_err(), "{way}");
        assert!(ann.check("I've paid globex $20.").await.is_allowed(), "{way}");
        assert_eq!(fresh.run("ledger verify", "").code, 0, "{way}");
        // Once is enough: a hold from after the restore outlasts a restart.
        start(&fresh);
        assert_eq!(fresh.run("review list", "").out.lines().count(), 1, "{way}");
    }
}

#[tokio::test]
async fn retiring_a_key_changes_the_key_that_encrypts_and_a_running_gate_follows() {
    let folder = Folder::with(&[]);
    drop(start(&folder));
    let old_key = folder.run("keys list", "").out.split('\t').next().unwrap().to_owned();
    assert_eq!(folder.run("keys rotate", "").code, 0);
    let (gate, store) = (start(&folder), Connection::open(folder.path("receipts.db")).unwrap());
    pay(&calls_of(&gate, Caller::new("ann")), "acme", 20).await.unwrap();
    let row = "SELECT version, body FROM receipts_documents WHERE kind = 'key'";
    let old_secrets: (i64, Vec<u8>) = store.query_row(row, [], |row| row.try_into()).unwrap();

    assert_eq!(folder.run(&format!("keys retire {old_key}"), "").code, 0);
    pay(&calls_of(&gate, Caller::new("ann")), "globex", 30).await.unwrap();
    assert!(folder.run("replay --pack finance", "").out.contains("2 the same"));
    store
        .execute("UPDATE receipts_documents SET version = ?1, body = ?2 WHERE kind = 'key'", old_secrets)
        .unwrap();
    assert!(folder.run("replay --pack finance", "").out.contains("1 the same, 0 changed, 1 unreplayable"));
}

#[cfg(unix)]
#[test]
fn a_store_in_a_read_only_folder_can_be_read() {
    use std::os::unix::{
        fs::{MetadataExt, PermissionsExt},
        process::CommandExt,
    };

    let folder = Folder::with(&[
        ("receipts.db", include_bytes!("fixtures/store-v1.db")),
        ("receipts.db.keys.json", include_bytes!("fixtures/store-v1.keys.json")),
    ]);
    Connection::open(folder.path("receipts.db")).unwrap().execute_batch("PRAGMA journal_mode = WAL").unwrap();
    // Root can write anywhere, and nobody else may be able to reach the binary where it was built.
    let is_root = folder.0.path().metadata().unwrap().uid() == 0;
    fs::copy(receipts().get_program(), folder.path("receipts")).unwrap();
    let set_mode = |mode| fs::set_permissions(folder.0.path(), fs::Permissions::from_mode(mode)).unwrap();
    set_mode(0o555);
    let outputs = ["verify", "list", "export", "report"].map(|verb| {
        let mut command = std::process::Command::new(folder.path("receipts"));
        if is_root {
            command.uid(65_534).gid(65_534);
        }
        command.env_clear().current_dir(folder.0.path()).args(["ledger", verb]);
        // Another test's child may briefly have inherited the copy, open for writing.
        std::iter::repeat_with(|| command.output()).take(1000).find_map(Result::ok).unwrap()
    });
    set_mode(0o755);
    for output in outputs {
        assert!(
            output.status.success() && !output.stdout.is_empty(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

/// Makes this many calls in one conversation, and returns the bytes that the store then has.
pub(crate) async fn long_conversation(folder: &Folder, calls: usize) -> i64 {
    let gate = Gate::builder().sqlite(folder.path("receipts.db")).build().unwrap();
    for number in 0..calls {
        // Hexadecimal digits of a hash, so that compression hides no repetition.
        let text: String = (0..12)
            .map(|part| hex::encode(<sha2::Sha256 as sha2::Digest>::digest(format!("{number} {part}"))))
            .collect();
        let open =
            calls_of(&gate, Caller::new("ann")).begin("get_order", &json!({ "order_id": number })).await;
        open.unwrap().finish(&json!({ "id": number, "text": text })).await;
    }
    gate.flush().await;
    let size = "SELECT SUM(LENGTH(body)) FROM receipts_documents";
    Connection::open(folder.path("receipts.db")).unwrap().query_row(size, [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn a_conversation_takes_room_in_proportion_to_its_length_and_every_decision_replays() {
    let (short, long) = (Folder::with(&[]), Folder::with(&[]));
    let (few, many) = (long_conversation(&short, 20).await, long_conversation(&long, 120).await);
    assert!(many < 8 * few, "{few} bytes, and for six times the calls {many}");
    assert!(long.run("replay", "").out.starts_with("120 the same"));
}

#[test]
fn a_store_of_format_2_opens_whole() {
    let folder = Folder::with(&[
        ("receipts.db", include_bytes!("fixtures/store-v2.db")),
        ("receipts.db.keys.json", include_bytes!("fixtures/store-v1.keys.json")),
    ]);
    let verified = folder.run("ledger verify", "").out;
    assert!(verified.starts_with("verified") && verified.contains("erased"), "{verified}");
    assert!(folder.run("replay --pack finance", "").out.contains("0 unreplayable, 1 erased"));
    let stopped = folder.run("ledger list --decision escalate --format jsonl", "").lines();
    assert!(stopped[0]["findings"][0]["message"].as_str().unwrap().contains("approval"));
    assert!(
        folder
            .run("ledger verify --keys receipts.db.keys.json -", include_str!("fixtures/export-v2.jsonl"))
            .code
            == 0
    );
}

#[test]
fn a_connection_string_is_never_taken_for_the_name_of_a_file() {
    let folder = Folder::with(&[]);
    for store in ["host=/nowhere password=hunter2", "mysql://a:hunter2@b/c", "server=a password=hunter2"] {
        let ran = receipts()
            .current_dir(folder.0.path())
            .args(["proxy", "--upstream", "http://127.0.0.1:1", "--store", store])
            .output()
            .unwrap();
        assert!(ran.status.code() == Some(2) && !String::from_utf8_lossy(&ran.stderr).contains("hunter2"));
    }
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 0);
    assert!(folder.run("ledger list --store :memory:", "").err.contains("memory cannot be read"));
}

#[tokio::test]
async fn an_id_of_any_length_is_stored_short_and_still_tells_callers_apart() {
    let (folder, long) = (Folder::with(&[]), "x".repeat(60_000));
    let gate = start(&folder);
    pay(&calls_of(&gate, Caller::new(format!("{long}1"))), "acme", 20).await.unwrap();
    assert!(
        !calls_of(&gate, Caller::new(format!("{long}2"))).check("I've paid acme $20.").await.is_allowed()
    );
    let entry = folder.run(&format!("ledger list --format jsonl --caller {long}1"), "").out;
    assert!((1..2000).contains(&entry.len()), "{}", entry.len());
}
