//! Nothing is lost, leaked or let through when files, disks and readers misbehave.

use std::{fs, sync::Arc, time::Duration};

use axum::Router;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tower_receipts::{CallError, Caller, Gate, Mode, Pack, ReceiptLayer};

use crate::{
    cli::Folder,
    packs::{calls_of, pay, payment},
    support::*,
};

/// A proxy in `folder` whose model always gives `reply`.
async fn proxy_in(folder: &Folder, reply: &'static str, flags: &[&str]) -> Server {
    let model =
        serve(Router::new().fallback(async move || typed(JSON, json!({ "reply": reply }).to_string()))).await;
    let mut command = receipts();
    command.current_dir(folder.0.path()).args(["proxy", "--listen", "127.0.0.1:0", "--upstream", &model]);
    Server::start(command.args(["--caller-header", "x-user"]).args(flags))
}

/// Sends Maria's request this many times, stops the proxy, and returns its log.
async fn ask_and_stop(mut proxy: Server, times: usize) -> String {
    for _ in 0..times {
        post(&proxy.url("/"), &[("x-user", "maria")], &json!({ "message": "I am Maria Lopez. Refund me." }))
            .await;
    }
    proxy.terminate();
    proxy.log()
}

#[tokio::test]
async fn a_reload_keeps_the_policy_when_a_file_is_emptied_or_cut() {
    const START: &str = "format = 1\n";
    let waiver = "[[policy.waivers]]\nrule = 'fin.payout'\ncaller = 'bo'\nuntil = 2999-01-01\ngranted_by = 'a'\nreason = 'b'\n";
    let whole = format!("{START}packs = ['finance']\n");
    let folder = Folder::with(&[("receipts.toml", format!("{whole}{waiver}").as_bytes())]);
    let path = folder.path("receipts.toml");
    let gate = Gate::builder().memory().config_file(&path).unwrap().build().unwrap();
    let reload = |text: &str| {
        fs::write(&path, text).unwrap();
        gate.reload().map_err(|error| error.to_string())
    };
    // Taking the last waiver away leaves the start of the file too, and loosens nothing.
    assert_eq!(reload(&whole), Ok(true));
    for cut in ["", START] {
        assert!(reload(cut).unwrap_err().contains("receipts.toml: the file is empty, or only the start"));
        assert!(pay(&calls_of(&gate, Caller::new("ann")), "acme", 50_000).await.is_err());
    }
    assert_eq!(reload("packs = []"), Ok(true));
}

#[tokio::test]
async fn a_write_is_not_handed_out_when_its_history_was_too_large_to_read() {
    let gate = Gate::builder().memory().pack(Pack::finance()).max_body_bytes(2000).build().unwrap();
    let layer = ReceiptLayer::new(gate);
    let asks_for = async |tool: &str, padding: usize| {
        let call =
            json!({ "id": "a", "function": { "name": tool, "arguments": payment(tool, 20).to_string() } });
        let body =
            json!({ "choices": [{ "message": { "tool_calls": [call] }, "finish_reason": "tool_calls" }] });
        let request = json!({ "messages": [{ "role": "user", "content": "x".repeat(padding) }] });
        let model = Router::new().fallback(async move |_: String| typed(JSON, body.to_string()));
        post(&serve(model.layer(layer.clone())).await, &[], &request).await
    };
    let refused = asks_for("send_payment", 3000).await;
    assert!(refused.status == 422 && refused.text().contains("evidence_unavailable"), "{refused:?}");
    assert_eq!(
        [asks_for("get_quote", 3000).await.status, asks_for("send_payment", 10).await.status],
        [200, 200]
    );
}

#[tokio::test]
async fn in_shadow_a_checked_draft_is_allowed_and_keeps_its_findings() {
    let verdict = Gate::builder().mode(Mode::Shadow).build().unwrap().calls().check(CLAIM).await;
    assert!(verdict.is_allowed() && verdict.feedback().is_empty());
    assert_eq!(verdict.findings[0].code.as_str(), "unreceipted_claim");
}

#[cfg(unix)]
#[tokio::test]
async fn a_write_is_denied_once_the_stores_file_is_gone() {
    let folder = Folder::with(&[]);
    let gate = Gate::builder().sqlite(folder.path("receipts.db")).build().unwrap();
    let calls = calls_of(&gate, Caller::new("ann"));
    assert!(pay(&calls, "acme", 20).await.is_ok());
    fs::remove_file(folder.path("receipts.db")).unwrap();
    assert!(matches!(pay(&calls, "globex", 30).await, Err(CallError::Unavailable(_))));
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn readiness_follows_the_store_and_health_does_not() {
    let folder = Folder::with(&[]);
    let proxy = proxy_in(&folder, "Hello.", &["--admin", "127.0.0.1:0"]).await;
    let status = async |path: &str| get(&format!("{}{path}", proxy.urls[0]), &[]).await.status;
    assert_eq!(status("/readyz").await, 200);
    fs::remove_file(folder.path("receipts.db")).unwrap();
    assert_eq!([status("/readyz").await, status("/healthz").await], [503, 200]);
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn a_stopped_store_is_whole_in_one_file_and_the_log_has_no_conversation() {
    let folder = Folder::with(&[]);
    let log = ask_and_stop(proxy_in(&folder, CLAIM, &[]).await, 3).await;
    assert!(log.contains("failure packet") && !log.contains("Maria") && !log.contains("refund of"), "{log}");
    let copy =
        ["receipts.db", "receipts.db.keys.json"].map(|name| (name, fs::read(folder.path(name)).unwrap()));
    let copy = Folder::with(&copy.each_ref().map(|(name, bytes)| (*name, bytes.as_slice())));
    assert_eq!(copy.run("ledger list", "").out.lines().count(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn requests_go_on_while_nobody_reads_the_log() {
    let folder = Folder::with(&[("receipts.toml", b"store = 'memory'\n[packets]\nlog = true")]);
    let proxy = proxy_in(&folder, CLAIM, &[]).await;
    // A pipe holds 64 KiB, which is a few dozen packets.
    for _ in 0..200 {
        assert_eq!(post(&proxy.url("/"), &[], &json!({})).await.status, 422);
    }
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn pruning_erases_packet_files_and_damaged_rows() {
    let folder = Folder::with(&[("receipts.toml", b"[packets]\ndirectory = 'packets'")]);
    ask_and_stop(proxy_in(&folder, CLAIM, &[]).await, 3).await;
    let packets = || fs::read_dir(folder.path("packets")).unwrap().count();
    let damage = "UPDATE receipts_documents SET body = x'00' WHERE rowid = (SELECT MIN(rowid) FROM receipts_documents WHERE kind = 'content')";
    assert_eq!(rusqlite::Connection::open(folder.path("receipts.db")).unwrap().execute(damage, []), Ok(1));

    assert_eq!((folder.run("ledger prune --caller maria --dry-run", "").code, packets()), (0, 3));
    let ran = folder.run("ledger prune --caller maria", "");
    assert!(
        ran.out.contains("erased the content of 3 decisions") && ran.out.contains("3 packet files"),
        "{}",
        ran.err
    );
    assert_eq!((packets(), folder.run("ledger verify", "").code), (0, 0));

    // A file that an earlier prune missed may be the only copy that a legal hold has.
    let listed = folder.run("ledger list", "").out;
    fs::write(folder.path(&format!("packets/{}.json", listed.split_whitespace().nth(1).unwrap())), "{}")
        .unwrap();
    let left_after = |command: &str| {
        assert_eq!([folder.run(command, "").code, folder.run("ledger prune --before now", "").code], [0, 0]);
        packets()
    };
    assert_eq!(
        [left_after("ledger legal-hold place inquiry"), left_after("ledger legal-hold lift inquiry")],
        [1, 0]
    );
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn rotating_and_retiring_keep_the_default_store_and_the_key_files_link_and_mode() {
    use std::os::unix::fs::PermissionsExt;

    let folder = Folder::with(&[("receipts.toml", b"keys = 'link.json'")]);
    assert_eq!(folder.run("keys generate --id k1 --file real.json", "").code, 0);
    let mode = || fs::metadata(folder.path("real.json")).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(), 0o600);
    std::os::unix::fs::symlink("real.json", folder.path("link.json")).unwrap();
    fs::set_permissions(folder.path("real.json"), fs::Permissions::from_mode(0o640)).unwrap();
    ask_and_stop(proxy_in(&folder, "Hello.", &[]).await, 1).await;

    let codes =
        ["keys rotate", "keys retire k1", "ledger verify"].map(|command| folder.run(command, "").code);
    let ring: Value = fs::read_to_string(folder.path("real.json")).unwrap().parse().unwrap();
    assert_eq!((codes, mode(), folder.path("link.json").is_symlink()), ([0; 3], 0o640, true));
    assert_ne!(ring["keys"][0]["id"], "k1");
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn a_keyed_request_whose_client_has_left_is_finished_before_the_proxy_stops() {
    let (arrived, may_answer) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let (tell, wait) = (Arc::clone(&arrived), Arc::clone(&may_answer));
    let agent = Router::new().fallback(async move || {
        tell.notify_one();
        wait.notified().await;
        typed(JSON, json!({ "reply": "Hello." }).to_string())
    });
    let (folder, agent) = (Folder::with(&[]), serve(agent).await);
    let flags = ["proxy", "--listen", "127.0.0.1:0", "--upstream", &agent];
    let mut proxy = Server::start(receipts().current_dir(folder.0.path()).args(flags));
    let (url, body) = (proxy.url("/"), json!({}));
    tokio::select! {
        _ = post(&url, &[("authorization", "Bearer a"), ("idempotency-key", "k")], &body) => panic!("it was answered"),
        () = arrived.notified() => {}
    }
    proxy.terminate();
    proxy.line_with("finishing the requests");
    // This gives a proxy that does not wait the time to exit.
    tokio::time::sleep(Duration::from_millis(500)).await;
    may_answer.notify_one();
    proxy.log();
    assert_eq!(folder.run("ledger list", "").out.lines().count(), 1);
}
