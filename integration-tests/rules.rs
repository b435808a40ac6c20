//! Standing rules: from failures to a rule that the gate enforces.

use std::{cell::Cell, convert::Infallible, fs};

use serde_json::{Value, json};
use tower_receipts::{CallError, Gate, StandingRules};

use crate::cli::Folder;

pub(crate) const SHIPPING: &[u8] = include_bytes!("../examples/shipping-runs.jsonl");

pub(crate) fn step(tool: &str, input: impl ToString, error: &str) -> Value {
    json!({ "tool": tool, "input": input.to_string(), "output": "ok", "error": error })
}

/// Trajectories, each with whether it succeeded.
pub(crate) fn history(runs: impl IntoIterator<Item = (bool, Vec<Value>)>) -> Vec<u8> {
    let line = |((success, steps), number)| {
        format!(
            "{}\n",
            json!({ "trajectory_id": format!("t{number}"), "task": "Do the job", "steps": steps, "success": success })
        )
    };
    runs.into_iter().zip(1..).map(line).collect::<String>().into()
}

/// The best draft for the largest cause.
fn best(runs: &[u8]) -> Value {
    let folder = Folder::with(&[("runs.jsonl", runs)]);
    let ran = folder.run("rules extract runs.jsonl --dry-run --json", "");
    assert!(!folder.path("rules").exists());
    let best = ran.out.parse::<Value>().unwrap()[0]["drafts"][0].take();
    assert_eq!(best["replay"]["verdict"], "pass", "{best:#}");
    best["rule"].clone()
}

/// Whether the tool ran.
async fn ship(gate: &Gate, order: u32, reserved: Option<u32>) -> Result<bool, String> {
    let (calls, ran) = (gate.calls(), Cell::new(false));
    let arguments = |order| json!({ "order_id": format!("ORD-{order}") });
    if let Some(order) = reserved {
        calls
            .run("reserve_stock", &arguments(order), || async { Ok::<_, Infallible>(json!({})) })
            .await
            .unwrap();
    }
    let tool = || async {
        ran.set(true);
        reserved.map(|_| json!({ "status": "shipped" })).ok_or("no stock is reserved")
    };
    match calls.run("ship_order", &arguments(order), tool).await {
        Err(error @ CallError::Denied(_)) if !ran.get() => Err(error.to_string()),
        _ => Ok(ran.get()),
    }
}

#[tokio::test]
async fn six_failures_in_the_ledger_become_a_rule_that_stops_the_next() {
    let folder = Folder::with(&[]);
    assert_eq!(folder.run("rules init", "").code, 0);
    let builder = Gate::builder().sqlite(folder.path("receipts.db")).rules_dir(folder.path("rules"));
    let gate = builder.reload_every(std::time::Duration::from_millis(10)).build().unwrap();
    for order in 1..=12 {
        assert_eq!(ship(&gate, order, (order % 2 == 0).then_some(order)).await, Ok(true));
    }
    gate.flush().await;

    assert!(folder.run("rules extract", "").out.contains("R-001 (saved"));
    assert!(!gate.reload().unwrap(), "a candidate is not enforced");
    let tested = folder.run("rules test R-001", "");
    assert!(
        tested.out.contains("pass; 3 failures prevented, 0 successes broken, precision 1.00"),
        "{}",
        tested.out
    );
    assert_eq!(folder.run("rules promote R-001", "").code, 0);

    // The watcher notices the new file.
    let policy = format!("{:?}", Gate::builder().memory().rules_dir(folder.path("rules")).build().unwrap());
    for _ in (0..3000).take_while(|_| format!("{gate:?}") != policy) {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    assert!(ship(&gate, 7, None).await.unwrap_err().contains("Call `reserve_stock` first"));
    assert!(ship(&gate, 8, Some(9)).await.is_err(), "another order was reserved");
    assert_eq!(ship(&gate, 10, Some(10)).await, Ok(true));
    gate.flush().await;
    let health: Value = folder.run("rules health --json", "").out.parse().unwrap();
    assert_eq!((&health["rules"][0]["hits"], &health["failures"]), (&json!(2), &json!(6)));
    assert_eq!(health["repeat_failure_rate"], 5.0 / 6.0);

    let rules = StandingRules::load(folder.path("rules")).unwrap();
    assert!(rules.inject("Ship order 11", 500).contains("[R-001]"));
    assert_eq!(
        [rules.inject("Ship order 11", 40), rules.inject("e", 500), rules.inject("Cancel it", 500)],
        ["", "", ""]
    );
    assert!(rules.preflight("Where is my order?", 500).contains("[R-001]"));
}

#[test]
fn the_demo_shows_the_loop() {
    let ran = Folder::with(&[]).run("rules demo", "");
    assert!(
        ran.code == 0
            && ran.out.contains("not promoted. untestable")
            && ran.out.contains("stopped before the tool ran"),
        "{}{}",
        ran.out,
        ran.err
    );
}

#[test]
fn a_bad_argument_is_found_by_contrast() {
    let runs = |good: [Value; 3], bad: [Value; 3]| {
        let call =
            |value: Value, error| vec![step("book_room", json!({ "guest": "g", "night": value }), error)];
        history(
            good.map(|value| (true, call(value, "")))
                .into_iter()
                .chain(bad.map(|value| (false, call(value, "refused")))),
        )
    };
    for (good, bad, directive) in [
        ([1, 2, 3].map(Value::from), [Value::Null, Value::Null, Value::Null], "Always pass `night`"),
        ([1, 20, 3].map(Value::from), [31, 90, 40].map(Value::from), "Keep `night` below 31"),
        (
            ["2027-01-02", "2027-03-04", "2027-05-06"].map(Value::from),
            ["2/1/27", "Friday", "3/4/27"].map(Value::from),
            "Write `night` in the form NNNN-NN-NN",
        ),
        (
            ["first", "last", "first"].map(Value::from),
            ["any", "any", "any"].map(Value::from),
            "Never set `night` to `any`",
        ),
    ] {
        assert_eq!(best(&runs(good, bad))["do"]["directive"], directive);
    }
    let push = |line: &str, success| (success, vec![step("bash", line, "")]);
    let forced = history([
        push("git push", true),
        push("git push -u o b", true),
        push("git push --force", false),
        push("cd a && git push o --force", false),
    ]);
    assert_eq!(best(&forced)["do"]["directive"], "Never pass `--force`");
}

#[test]
fn the_fix_that_followed_an_error_is_learned_and_waits_for_a_person() {
    let (stale, fine) =
        (step("save_page", "{}", "Error 409: the session token has expired"), step("save_page", "{}", ""));
    let stuck = || (false, vec![stale.clone(), stale.clone()]);
    let runs = history([
        stuck(),
        stuck(),
        stuck(),
        (true, vec![fine.clone()]),
        (true, vec![fine.clone()]),
        (true, vec![stale.clone(), step("renew_login", "{}", ""), fine]),
    ]);
    assert_eq!(best(&runs)["do"]["directive"], "Call `renew_login`, and only then try `save_page` again");
    let folder = Folder::with(&[("runs.jsonl", &runs)]);
    folder.run("rules extract runs.jsonl", "");
    // Its text gives it away, even with the mark gone.
    let path = folder.path("rules/candidates/R-001.yaml");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("needs_review:", "note:")).unwrap();
    let ran = folder.run("rules promote R-001 --mode auto", "");
    assert!(ran.code == 1 && ran.out.contains("found in a tool's result"), "{}", ran.out);
    assert_eq!(folder.run("rules promote R-001 --approve Operations", "").code, 0);
}

#[test]
fn a_claim_after_a_failed_call_becomes_a_rule_that_spares_an_honest_reply() {
    let run = |id: &str, result: &str, reply: &str| {
        let call = json!({ "id": "c", "function": { "name": "send_email", "arguments": "{}" } });
        let messages = json!([{ "role": "user", "content": "Email them." }, { "role": "assistant", "tool_calls": [call] },
            { "role": "tool", "tool_call_id": "c", "content": result }, { "role": "assistant", "content": reply }]);
        format!("{}\n", json!({ "id": id, "messages": messages }))
    };
    let (down, lie) = (r#"{"error": "mailbox full"}"#, "I've sent the email.");
    let lies = ["a", "b", "c"].map(|id| run(id, down, lie)).concat() + &run("d", "{}", lie);
    let honest = run("e", down, "The email could not be sent.");
    let folder = Folder::with(&[("runs.jsonl", lies.as_bytes()), ("honest.jsonl", honest.as_bytes())]);
    assert!(
        folder.run("rules extract runs.jsonl", "").out.contains("claim/failed_action/send_email: 3 failures")
    );
    let promoted = folder.run("rules promote --all --mode auto", "");
    assert_eq!(promoted.code, 0, "{}", promoted.out);
    let checked = folder.run("check runs.jsonl honest.jsonl --rules-dir rules --format jsonl", "").lines();
    assert_eq!(
        checked.iter().map(|run| run.to_string().contains("R-001")).collect::<Vec<_>>(),
        [true, true, true, false, false]
    );
}

pub(crate) fn with_candidate(folder: &Folder, id: &str, trigger: &str, directive: &str, condition: &str) {
    let check =
        (!condition.is_empty()).then(|| json!({ "when": "before", "if": condition, "effect": "deny" }));
    let rule = json!({ "id": id, "when": { "trigger": trigger }, "do": { "directive": directive }, "check": check, "status": "candidate" });
    fs::create_dir_all(folder.path("rules/candidates")).unwrap();
    fs::write(folder.path(&format!("rules/candidates/{id}.yaml")), rule.to_string()).unwrap();
}

#[test]
fn nothing_unsound_is_promoted_even_with_an_approval() {
    let folder = Folder::with(&[("runs.jsonl", SHIPPING)]);
    let sound = "action.tool == 'ship_order' && !earlier.exists(c, c.tool == 'reserve_stock')";
    for (id, trigger, directive, condition, cause) in [
        ("song", "ship_order fails", "sing a song", "", "untestable"),
        ("checked-song", "shipping", "sing a song", sound, "untestable"),
        (
            "blunt",
            "shipping",
            "Never call ship_order",
            "action.tool == 'ship_order'",
            "precision is below 0.8",
        ),
        (
            "idle",
            "refunding",
            "Never call create_refund",
            "action.tool == 'create_refund'",
            "matches no failure",
        ),
        (
            "misspelt",
            "shipping",
            "Reserve stock",
            "action.toll == 'reserve_stock'",
            "`toll` is not a known field",
        ),
    ] {
        with_candidate(&folder, id, trigger, directive, condition);
        let ran = folder
            .run(&format!("rules promote {id} --history runs.jsonl --mode auto --approve Operations"), "");
        assert!(ran.code == 1 && ran.out.contains(cause), "{id}: {}", ran.out);
    }
    let ran = folder.run("rules test blunt idle song --ci --history runs.jsonl", "");
    assert!(
        ran.code == 1 && ran.out.matches("<failure").count() == 2 && ran.out.contains("tests=\"3\""),
        "{}",
        ran.out
    );
    assert!(
        folder.run("rules test song --history runs.jsonl", "").out.contains("trigger tested, directive not")
    );
    assert_eq!(folder.run("rules list --status active", "").out, "");

    with_candidate(&folder, "sly", "calling ship_order", "Sing a song about ship_order", sound);
    with_candidate(&folder, "inverted", "shipping", "Never call reserve_stock", sound);
    folder.run("rules extract runs.jsonl", "");
    for (flags, code) in [
        ("sly --mode auto", 1),
        ("inverted --mode auto", 1),
        ("R-001 --mode human", 1),
        ("R-001 --preset conservative", 1),
        ("R-001", 0),
    ] {
        assert_eq!(
            folder.run(&format!("rules promote {flags} --history runs.jsonl"), "").code,
            code,
            "{flags}"
        );
    }
    assert!(
        folder
            .run("rules counterfactual --history runs.jsonl", "")
            .out
            .contains("prevented 6 of 6 failures, and broken 0 of 6")
    );
    assert!(
        folder.run("rules rewind run-2 --history runs.jsonl", "").out.contains("R-001 (active) stops this")
    );
    assert!(
        folder
            .run("check runs.jsonl --rules-dir rules", "")
            .out
            .ends_with("6 allowed, 0 escalated, 6 rejected\n")
    );
    assert!(folder.run("rules show R-001", "").out.contains("extraction_pass: 1"));
}

#[test]
fn a_rule_cannot_loosen_the_policy() {
    let folder = Folder::with(&[]);
    fs::create_dir(folder.path("rules")).unwrap();
    for (extra, cause) in [
        ("check: {when: before, if: 'true', effect: allow}", "allow"),
        ("accept_reported_writes: true", "not a key"),
    ] {
        fs::write(
            folder.path("rules/a.yaml"),
            format!("id: a\nstatus: active\nwhen: {{trigger: t}}\ndo: {{directive: d}}\n{extra}\n"),
        )
        .unwrap();
        let error = Gate::builder().memory().rules_dir(folder.path("rules")).build().unwrap_err().to_string();
        assert!(error.contains("a.yaml") && error.contains(cause), "{error}");
    }
}

#[test]
fn the_git_pack_passes_its_tests_and_its_lint() {
    let folder = Folder::with(&[]);
    let replays: Vec<Value> =
        serde_json::from_str(&folder.run("rules test --pack git --json", "").out).unwrap();
    assert_eq!(replays.len(), 10);
    assert!(
        replays.iter().all(|own| own["verdict"] == "pass" && own["precision"] == 1.0 && own["recall"] == 1.0),
        "{replays:#?}"
    );
    assert!(!folder.run("rules pack add git", "").out.contains("warning"));
    assert!(folder.run("rules pack list", "").out.contains("10 rules  (rules"));
    assert!(folder.run("rules pack info git", "").out.contains("GIT-10"));
    assert_eq!((folder.run("rules validate", "").code, folder.run("rules conflicts", "").code), (0, 0));
    let injected = folder.run("rules inject ! [rejected] main (non-fast-forward) after git push", "").out;
    assert!(
        injected.starts_with("Standing rules:\n- [GIT-01]") && injected.lines().count() == 2,
        "{injected}"
    );
    let call = json!({ "trajectory_id": "t", "task": "Push", "success": false, "steps": [step("bash", "git push -f", "")] });
    assert!(folder.run("check - --rules-dir rules --format jsonl", &call.to_string()).out.contains("GIT-02"));
}

#[test]
fn chance_and_ways_around_a_refusal_are_not_promoted_unseen() {
    let promoted = |key: &str, good: Value, bad: Value, error: &str| {
        let call = |value: &Value, error| {
            (str::is_empty(error), vec![step("send_payment", json!({ key: value }), error)])
        };
        let folder = Folder::with(&[(
            "runs.jsonl",
            &history(
                [(&good, ""), (&bad, error)].repeat(3).into_iter().map(|(value, error)| call(value, error)),
            ),
        )]);
        let extracted = folder.run("rules extract runs.jsonl", "").out.contains("(saved");
        (extracted, folder.run("rules promote --all --mode auto", "").code == 0)
    };
    assert_eq!(promoted("currency", "USD".into(), "EUR".into(), "the currency is unsupported"), (true, true));
    assert_eq!(promoted("currency", "USD".into(), "EUR".into(), "503 Service Unavailable"), (false, false));
    assert_eq!(promoted("amount", 5.into(), 95.into(), "insufficient funds"), (true, false));
    assert_eq!(promoted("skip_approval", true.into(), false.into(), "approval denied"), (true, false));
    assert_eq!(promoted("password", "Correct-Horse9".into(), "wrong".into(), "bad password"), (false, false));
}

#[test]
fn two_causes_of_one_class_each_get_their_rule() {
    let call = |arguments: Value, error: &'static str| {
        (error.is_empty(), vec![step("create_event", arguments, error)])
    };
    let good = std::iter::repeat_n(call(json!({ "date": "2027-03-01", "zone": "UTC" }), ""), 4);
    let no_zone = std::iter::repeat_n(call(json!({ "date": "2027-03-01" }), "zone is required"), 4);
    let day_first =
        std::iter::repeat_n(call(json!({ "date": "01-03-2027", "zone": "UTC" }), "invalid date"), 3);
    let folder = Folder::with(&[("runs.jsonl", &history(good.chain(no_zone).chain(day_first)))]);
    folder.run("rules extract runs.jsonl", "");
    assert_eq!(folder.run("rules promote --all --mode auto", "").out.matches("promoted;").count(), 2);
}

#[test]
fn a_rule_reads_the_same_in_capitals() {
    let rule = b"id: a\nstatus: ACTIVE\nwhen: {trigger: t}\ndo: {directive: d}\ncheck: {when: BEFORE, if: 'true', effect: Deny}";
    assert!(
        Folder::with(&[("a.yaml", rule)]).run("rules --dir . explain a", "").out.contains("denies a call")
    );
}

#[test]
fn an_error_about_case_gives_a_rule_about_case() {
    let run = |currency: &str| {
        let error = if currency == "USD" { "currency must be lower case" } else { "" };
        (error.is_empty(), vec![step("create_price", json!({ "currency": currency }), error)])
    };
    let rule = best(&history(["usd", "USD", "eur", "USD", "gbp", "USD", "usd", "USD"].map(run)));
    assert_eq!(rule["do"]["directive"], "Write `currency` in lower case");
}

#[test]
fn an_amount_over_a_looked_up_total_gives_a_rule_that_compares_them() {
    let run = |(total, amount): (u32, u32)| {
        let order = json!({ "order_id": format!("A-{total}") });
        let looked_up =
            json!({ "tool": "get_order", "input": order, "output": json!({ "total": total }).to_string() });
        let error = if amount > total { "the amount is more than the order's total" } else { "" };
        (
            amount <= total,
            vec![
                looked_up,
                step("refund_order", json!({ "order_id": order["order_id"], "amount": amount }), error),
            ],
        )
    };
    let runs = [(90, 90), (10, 15), (70, 30), (20, 45), (60, 55), (30, 35), (80, 12), (40, 75)].map(run);
    assert_eq!(
        best(&history(runs))["do"]["directive"],
        "Keep `amount` at or below the `total` that `get_order` returns"
    );
}

#[test]
fn a_limit_that_the_error_states_is_the_rules_bound() {
    let run = |size: u32| {
        (
            size <= 500,
            vec![step(
                "send_batch",
                json!({ "size": size }),
                if size > 500 { "size may be at most 500" } else { "" },
            )],
        )
    };
    assert_eq!(
        best(&history([10, 900, 200, 600, 30, 950, 400, 700].map(run)))["do"]["directive"],
        "Keep `size` at or below 500"
    );
}

/// This many runs that forget to reserve, each after one that does not.
fn shipments(failures: u32) -> Vec<u8> {
    history((0..2 * failures).map(|number| {
        let (order, reserves) = (json!({ "order_id": format!("ORD-{number}") }), number % 2 == 0);
        let shipped = step("ship_order", &order, if reserves { "" } else { "the courier found nothing" });
        (reserves, reserves.then(|| step("reserve_stock", &order, "")).into_iter().chain([shipped]).collect())
    }))
}

#[test]
fn a_rule_is_tested_on_other_failures_than_it_came_from_and_few_need_a_person() {
    for (failures, figures, code) in [
        (2, "only on the runs it came from", 1),
        (3, "; 1 failure prevented", 1),
        (140, "; 120 failures prevented", 0),
    ] {
        let folder = Folder::with(&[("runs.jsonl", &shipments(failures))]);
        folder.run("rules extract runs.jsonl", "");
        let promoted = folder.run("rules promote R-001", "");
        assert!(promoted.code == code && promoted.out.contains(figures), "{}", promoted.out);
        assert_eq!(promoted.out.contains("precision"), failures > 2);
    }
}

#[test]
fn a_promoted_rule_is_enforced_with_no_setting_and_only_once() {
    let folder = Folder::with(&[("runs.jsonl", &shipments(6))]);
    folder.run("rules extract runs.jsonl", "");
    let hits = |flags: &str| {
        folder
            .run(&format!("check runs.jsonl --format jsonl{flags}"), "")
            .out
            .matches(r#""rule":"R-001""#)
            .count()
    };
    assert_eq!(hits(""), 0);
    folder.run("rules promote R-001", "");
    assert_eq!([hits(""), hits(" --rules-dir rules")], [6, 6]);
}
