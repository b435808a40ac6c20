//! Behaviour specs: induced, checked, compared and enforced.

use std::{convert::Infallible, time::Duration};

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};
use serde_json::{Value, json};
use tower_receipts::{CallError, CallGate, Code, Gate, Spec};

use crate::{cli::Folder, mcp, support::*};

const RUNS: &[u8] = include_bytes!("../examples/refund-runs.jsonl");
const SPEC: &str = include_str!("fixtures/spec-v1.yaml");

type Calls = Vec<(&'static str, Value, Value)>;

fn run(calls: &Calls, time: &str) -> String {
    let messages = calls.iter().enumerate().flat_map(|(id, (tool, arguments, result))| {
        let call =
            json!({ "id": id.to_string(), "function": { "name": tool, "arguments": arguments.to_string() } });
        [
            json!({ "role": "assistant", "tool_calls": [call] }),
            json!({ "role": "tool", "tool_call_id": id.to_string(), "content": result.to_string() }),
        ]
    });
    let messages: Value =
        [json!({ "role": "user", "content": "Go on." })].into_iter().chain(messages).collect();
    format!("{}\n", json!({ "timestamp": time, "messages": messages }))
}

fn check(order: &str, limit: u32) -> (&'static str, Value, Value) {
    ("check_returns", json!({ "order_id": order }), json!({ "in_window": limit > 0, "limit": limit }))
}

fn refund(order: impl Into<Value>, amount: impl Into<Value>) -> (&'static str, Value, Value) {
    ("create_refund", json!({ "order_id": order.into(), "amount": amount.into() }), json!({ "ok": true }))
}

/// The kinds of deviation in one run.
fn deviations(spec: &str, calls: &Calls) -> Vec<String> {
    let ran = Folder::with(&[("s.yaml", spec.as_bytes())])
        .run("spec check - -s s.yaml --json", &run(calls, "2026-03-01"));
    let report: Value = ran.out.parse().unwrap_or_else(|_| panic!("{}", ran.err));
    let kinds: Vec<String> = report["results"][0]["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["kind"].as_str().unwrap().to_owned())
        .collect();
    assert_eq!(ran.code, i32::from(!kinds.is_empty()));
    kinds
}

/// The guards induced from `count` generated runs.
fn induced(
    seed: u8,
    count: usize,
    flags: &str,
    generate: impl Fn(&mut TestRng, &str) -> String,
) -> (Vec<String>, String) {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let runs: String = (0..count).map(|n| generate(&mut random, &format!("T-{n}"))).collect();
    let folder = Folder::with(&[]);
    let ran = folder.run(&format!("spec synthesize - -o s.yaml{flags}"), &runs);
    assert_eq!(
        (folder.path("s.yaml").exists(), ran.code),
        if ran.out.is_empty() { (false, 2) } else { (true, 0) },
        "{}",
        ran.err
    );
    (
        ran.out.lines().filter_map(|line| line.strip_prefix("if ")).map(str::to_owned).collect(),
        ran.out + &ran.err,
    )
}

fn ticket(id: &str, fields: Value, actions: &[(&'static str, bool)]) -> Calls {
    let (arguments, done) = (json!({ "ticket_id": id }), json!({ "ok": true }));
    let taken = actions
        .iter()
        .filter(|(_, is_taken)| *is_taken)
        .map(|(tool, _)| (*tool, arguments.clone(), done.clone()));
    [("get_ticket", arguments.clone(), fields)].into_iter().chain(taken).collect()
}

#[test]
fn a_hidden_rule_is_recovered_through_noise() {
    for seed in 0..3 {
        let (guards, said) = induced(seed, 600, "", |random, id| {
            let (tier, hours) =
                (["gold", "silver", "basic"][random.random_range(0..3)], random.random_range(0..10) * 4);
            let fields = json!({ "tier": tier, "hours": hours, "words": random.random_range(0..500), "is_reopened": random.random_bool(0.3) });
            let is_due = hours > 24 || tier == "gold" && hours > 8;
            run(&ticket(id, fields, &[("escalate_ticket", is_due != random.random_bool(0.05))]), "2026-03-01")
        });
        assert_eq!(
            guards,
            [r#"ticket.hours > 26 or (ticket.tier == "gold" and ticket.hours > 10)"#],
            "{said}"
        );
    }
}

#[test]
fn several_actions_get_a_guard_each_and_an_age_counts_from_the_traces_own_time() {
    let (mut guards, said) = induced(1, 120, "", |random, id| {
        let (year, day, is_spam) =
            (random.random_range(2015..2025), random.random_range(1..21), random.random_bool(0.4));
        let fields = json!({ "opened": format!("{year}-05-{day:02}"), "is_spam": is_spam });
        let actions = [("close_ticket", 21 - day > 10), ("block_sender", is_spam)];
        run(&ticket(id, fields, &actions), &format!("{year}-05-21T09:00:00Z"))
    });
    guards.sort();
    assert_eq!(guards, ["ticket.is_spam == true", "ticket.opened.age_days > 10.5"], "{said}");
}

#[test]
fn a_run_about_several_entities_gives_a_decision_for_each_with_or_without_episodes() {
    for flags in ["", " --episodes"] {
        let (guards, said) = induced(1, 10, flags, |random, id| {
            let one = |n| {
                let is_late = random.random_bool(0.5);
                ticket(&format!("{id}{n}"), json!({ "is_late": is_late }), &[("escalate_ticket", is_late)])
            };
            let turns: Vec<Value> = (10..14)
                .map(one)
                .map(|calls| run(&calls, "").parse::<Value>().unwrap()["messages"].take())
                .collect();
            format!(
                "{}\n",
                json!({ "messages": turns.iter().flat_map(|turn| turn.as_array().unwrap()).collect::<Vec<_>>() })
            )
        });
        assert_eq!(guards, ["ticket.is_late == true"]);
        assert!(said.contains("100.0% agreement on 40 decisions"), "{said}");
    }
}

#[test]
fn no_spec_is_written_for_chance_for_a_few_traces_or_for_a_tool_that_nobody_called() {
    let at_random = |random: &mut TestRng, id: &str| {
        let fields = json!({ "hours": random.random_range(0..50), "is_late": random.random_bool(0.5) });
        run(&ticket(id, fields, &[("escalate_ticket", random.random_bool(0.8))]), "")
    };
    for (count, flags, cause) in [
        (200, "", "`escalate_ticket`: "),
        (4, "", "too few"),
        (20, " -a close", "no trace has a successful `close`"),
        (20, " -p 2", "no population 2"),
    ] {
        let (guards, said) = induced(1, count, flags, at_random);
        assert!(guards.is_empty() && said.contains(cause), "{said}");
    }
}

#[test]
fn the_induced_spec_has_the_flag_and_the_bound_and_the_other_verbs_read_it() {
    let other = run(&ticket("T-1", json!({}), &[]), "");
    let folder = Folder::with(&[
        ("runs.jsonl", RUNS),
        ("v1.yaml", SPEC.as_bytes()),
        ("other.json", other.as_bytes()),
        ("manifest.json", b"{}"),
    ]);
    let ran = folder.run("spec synthesize . -n refund", "");
    assert!(
        ran.out.contains("if returns.in_window == true and returns.limit > 0\n"),
        "{}{}",
        ran.out,
        ran.err
    );
    assert!(ran.out.contains("[amount <= returns.limit]") && ran.err.contains("using 14 of 15 traces"));
    assert_eq!(folder.run("spec synthesize . -n refund", "").code, 2, "it must not replace a spec unasked");
    assert!(folder.run("spec synthesize . -o m.yaml --mermaid", "").out.starts_with("flowchart TD\n"));
    assert_eq!(folder.run("spec diff v1.yaml refund.spec.yaml", "").out, "the specs are identical\n");
    assert_eq!(folder.run("spec check runs.jsonl -s v1.yaml", "").out, "14 of 14 traces conform\n");
    assert!(folder.run("spec check . -s v1.yaml --format junit", "").out.contains("spec.refund.coverage"));

    let json =
        |command: &str| -> Value { folder.run(&format!("spec {command} --json"), "").out.parse().unwrap() };
    let flips = |change: &str| {
        json(&format!("whatif v1.yaml -t runs.jsonl {change}"))["flips"].as_array().unwrap().len()
    };
    assert_eq!(
        ["--set-threshold returns.limit=20", "--force-gate", "--set-feature returns.in_window=false"]
            .map(flips),
        [3, 6, 8]
    );
    assert_eq!(folder.run("spec whatif v1.yaml -t runs.jsonl --set-threshold returns.limits=2", "").code, 2);
    let probed = json("probe v1.yaml -t runs.jsonl")["thresholds"][0].take();
    assert_eq!((&probed["supportAbove"], &probed["probes"]), (&json!(12.0), &json!([2, 5, 9])));
    let census = json("census .");
    assert_eq!([&census["populations"][0]["totalCalls"], &census["populations"][1]["traces"]], [36, 1]);

    std::fs::write(folder.path("cut.json"), &RUNS[..200]).unwrap();
    let ran = folder.run("spec check runs.jsonl cut.json -s v1.yaml", "");
    assert!(ran.code == 2 && ran.err.contains("cut.json"), "{}", ran.err);
}

#[test]
fn a_diff_tells_and_from_or_and_shows_a_moved_threshold_with_its_flips() {
    let split = SPEC.replace("    - feature: returns.limit", "  - - feature: returns.limit");
    let moved = SPEC.replace("value: 0", "value: 20");
    let folder = Folder::with(&[
        ("a", SPEC.as_bytes()),
        ("split", split.as_bytes()),
        ("moved", moved.as_bytes()),
        ("runs.jsonl", RUNS),
    ]);
    let ran = folder.run("spec diff a split", "");
    assert!(ran.code == 1 && ran.out.contains("    + returns.limit > 0\n"), "{}{}", ran.out, ran.err);
    let said = folder.run("spec diff a moved -t runs.jsonl", "").out;
    assert!(
        said.contains("~ returns.limit > 0 -> 20") && said.ends_with("3 of 14 decisions flip\n"),
        "{said}"
    );
}

#[test]
fn evidence_is_for_one_entity_one_action_and_one_amount() {
    let ending = |error: &str, (tool, arguments, _)| {
        (tool, arguments, json!({ "error": error, "in_window": true, "limit": 99 }))
    };
    let failed = |call| ending("declined", call);
    let smuggled =
        ("create_refund", json!({ "order_id": "A-2", "related": "A-1", "amount": 5 }), json!({ "ok": true }));
    let cases: [(Calls, &[&str]); 16] = [
        (
            vec![check("A-1", 35), ending("timed out", refund("A-1", 20)), refund("A-1", 20)],
            &["guard-violated"],
        ),
        (vec![check("A-1", 35), check("A-2", 0), refund("A-1", "35.00")], &[]),
        (vec![check("A-1", 35), refund("A-1", 20), check("A-1", 15), refund("A-1", 15)], &[]),
        (vec![check("A-1", 35), failed(refund("A-1", 20)), refund("A-1", 20)], &[]),
        (vec![check("A-1", 35), refund("A-2", 20)], &["guard-violated", "missed-action"]),
        (vec![check("A-1", 35), smuggled], &["guard-violated"]),
        (vec![check("A-1", 35), refund(vec!["A-1"; 2000], 20)], &[]),
        (vec![check("A-1", 35), refund(vec!["A-1"; 2001], 20)], &["guard-violated"]),
        (vec![check("A-1", 35), refund(vec!["A-1", "A-2"], 20)], &["guard-violated"]),
        (vec![check("A-1", 35), refund("A-1", 20), refund("A-1", 10)], &["guard-violated"]),
        (vec![check("A-1", 35), check("A-1", 0), refund("A-1", 20)], &["guard-violated"]),
        (vec![failed(check("A-1", 35)), refund("A-1", 20)], &["guard-violated"]),
        (vec![check("A-1", 35), refund("A-1", 35.01)], &["bound-exceeded"]),
        (vec![check("A-1", 35), refund("A-1", Value::Null)], &["bound-exceeded"]),
        (ticket("T-1", json!({}), &[]), &["not-covered"]),
        (Vec::new(), &["not-covered"]),
    ];
    for (calls, expected) in cases {
        assert_eq!(deviations(SPEC, &calls), expected, "{calls:?}");
    }
}

#[test]
fn rules_nested_gates_and_else_branches_are_enforced() {
    let rules = "rules: [{ action: create_refund, requires_prior: check_returns, requires_guard: [[{ feature: customer.spent, op: '>=', value: 1 }]] }]";
    let order = ("get_order", json!({ "id": "A-1" }), json!({ "customer_id": "C-1" }));
    let customer = |id: &str| ("get_customer", json!({ "id": id }), json!({ "spent": 80 }));
    assert_eq!(
        deviations(rules, &vec![order.clone(), customer("C-1"), check("A-1", 0), refund("A-1", 5)]),
        [""; 0]
    );
    assert_eq!(
        deviations(rules, &vec![order.clone(), customer("C-2"), check("A-1", 0), refund("A-1", 5)]),
        ["rule-guard-violated"]
    );
    assert_eq!(deviations(rules, &vec![order, customer("C-1"), refund("A-1", 5)]), ["missing-prior"]);

    let nested = "steps: [{ kind: gate, guard: [[]], then: [{ kind: gate, guard: [], then: [{ tool: create_refund }] }] }]";
    assert_eq!(deviations(nested, &vec![refund("A-1", 5)]), ["guard-violated"]);
    let otherwise = "steps: [{ kind: gate, guard: [[{ feature: returns.limit, op: '>', value: 9 }]], else: [{ tool: create_refund }] }]";
    assert_eq!(deviations(otherwise, &vec![check("A-1", 5), refund("A-1", 5)]), [""; 0]);
    assert_eq!(deviations(otherwise, &vec![refund("A-1", 5)]), ["guard-violated"]);
}

#[test]
fn a_spec_that_would_enforce_less_than_it_says_does_not_load() {
    for (text, cause) in [
        ("rules: [{ action: a, requiresPrior: b }]", "requiresPrior"),
        ("rules: [{ action: a }]", "rule 1, `a`: the rule needs `requires_prior`"),
        (&SPEC.replace("\">\"", "\"=>\""), "=>"),
        (&SPEC.replace("value: 0", "value: none"), "needs a number"),
        (&SPEC.replace("kind: gate", "kind: call"), "need `kind: gate`"),
        (&SPEC.replace("tracegraph: 1", "tracegraph: 2"), "2"),
        ("name: empty", "neither"),
    ] {
        let error = Spec::from_yaml("s.yaml", text).unwrap_err().to_string();
        assert!(error.starts_with("s.yaml") && error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn the_call_gate_lets_one_of_two_racing_calls_use_a_check_and_a_failure_gives_it_back() {
    let folder = Folder::with(&[]);
    let gate = Gate::builder()
        .sqlite(folder.path("store.db"))
        .spec(Spec::from_yaml("", SPEC).unwrap())
        .build()
        .unwrap();
    let play = async |calls: &CallGate, (tool, arguments, result): (&str, Value, Value)| {
        let slowly = async || {
            tokio::time::sleep(Duration::from_millis(5)).await;
            Ok::<_, Infallible>(result)
        };
        match calls.run(tool, &arguments, slowly).await {
            Err(CallError::Denied(verdict)) => Some(verdict.findings[0].code),
            ran => ran.map(|_| None).unwrap(),
        }
    };
    let calls = gate.calls();
    assert_eq!(play(&calls, refund("A-1", 5)).await, Some(Code::SpecDeviation));
    play(&calls, check("A-1", 35)).await;
    assert_eq!(
        play(&calls, ("create_refund", refund("A-1", 4).1, json!({ "error": "declined" }))).await,
        None
    );
    let (first, second) = tokio::join!(play(&calls, refund("A-1", 5)), play(&calls, refund("A-1", 6)));
    assert_eq!([first, second].into_iter().flatten().collect::<Vec<_>>(), [Code::SpecDeviation]);
    gate.flush().await;
    std::fs::write(folder.path("s.yaml"), SPEC).unwrap();
    let replayed = folder.run("replay --store store.db --spec s.yaml", "");
    assert_eq!(replayed.code, 0, "{}{}", replayed.out, replayed.err);
}

#[tokio::test(flavor = "multi_thread")]
async fn through_the_mcp_gate_an_unchecked_refund_never_reaches_the_server() {
    let ((upstream, seen), folder) =
        (mcp::scripted(false).await, Folder::with(&[("s.yaml", SPEC.as_bytes())]));
    let command = [
        "mcp",
        "--listen",
        "127.0.0.1:0",
        "--caller",
        "a",
        "--conversation",
        "c",
        "--spec",
        "s.yaml",
        "--upstream",
        &upstream,
    ];
    let gate = Server::start(receipts().current_dir(folder.0.path()).args(command));
    let mut errors = Vec::new();
    for (tool, arguments, result) in
        [refund("A-1", 5), check("A-1", 35), refund("A-2", 5), refund("A-1", 5), refund("A-1", 6)]
    {
        let mut request = mcp::call(1, tool, &arguments);
        request["params"]["answer"] = json!({ "content": [{ "type": "text", "text": result.to_string() }] });
        errors.push(post(&gate.url("/"), &[], &request).await.json()["result"]["isError"] == true);
    }
    assert_eq!((errors, seen.lock().unwrap().len()), (vec![true, false, true, false, true], 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_proxy_stops_a_model_from_asking_for_an_unlicensed_call() {
    let asked = json!({ "id": "r", "type": "function", "function": { "name": "create_refund", "arguments": refund("A-1", 5).1.to_string() } });
    let message = json!({ "role": "assistant", "content": null, "tool_calls": [asked] });
    let answer = json!({ "object": "chat.completion", "choices": [{ "index": 0, "message": message, "finish_reason": "tool_calls" }] }).to_string();
    let upstream = serve(axum::Router::new().fallback(move || async move { typed(JSON, answer) })).await;
    let folder = Folder::with(&[("s.yaml", SPEC.as_bytes())]);
    let command = ["proxy", "--listen", "127.0.0.1:0", "--spec", "s.yaml", "--upstream", &upstream];
    let proxy = Server::start(receipts().current_dir(folder.0.path()).args(command));
    for (checked, is_allowed) in [("A-2", false), ("A-1", true)] {
        let request: Value = run(&vec![check(checked, 35)], "").parse().unwrap();
        let answer = post(&proxy.url("/v1/chat/completions"), &[], &request).await;
        assert_eq!(answer.status == 200, is_allowed, "{}", answer.text());
    }
}

#[test]
fn a_check_is_matched_to_its_entity_however_that_is_named() {
    let rules = "rules: [{ action: act, requires_guard: [[{ feature: x.is_fine, op: '==', value: true }]] }]";
    let get = |arguments| ("get_x", arguments, json!({ "is_fine": true }));
    let act = |arguments| ("act", arguments, json!({ "ok": true }));
    let (web, db) =
        (json!({ "service": "web", "version": "v2" }), json!({ "service": "db", "version": "v2" }));
    let wrapped = ("get_rx", json!({ "rxId": 1 }), json!({ "data": { "patientId": 5 } }));
    let cases: [(Calls, usize); 10] = [
        (vec![get(web.clone()), get(db.clone()), act(web.clone()), act(db)], 0),
        (vec![wrapped, get(json!({ "patientId": 5 })), act(json!({ "rxId": 1 }))], 0),
        (vec![get(json!({ "to": "A@x.com" })), act(json!({ "to": "a@x.com" }))], 0),
        (
            vec![
                get(json!({ "id": "A-1" })),
                act(json!({ "id": "A-1", "request_id": "r1" })),
                act(json!({ "id": "A-1", "request_id": "r2" })),
            ],
            1,
        ),
        (vec![get(json!({ "service": "web" })), act(json!({ "services": ["web", "db"] }))], 1),
        (vec![get(json!({ "ticker": "AB" })), act(json!({ "account_id": "C-1", "symbol": "XY" }))], 1),
        (
            vec![
                get(json!({ "company_id": "C-1", "id": 11 })),
                act(json!({ "company_id": "C-1", "employee_id": 12 })),
            ],
            1,
        ),
        (
            vec![
                get(json!({ "name": "web", "env": "prod" })),
                act(json!({ "service": "db", "env": "prod" })),
            ],
            1,
        ),
        (vec![get(json!({ "patient_id": 7 })), act(json!({ "prescription_id": 7 }))], 1),
        (vec![get(web.clone()), ("get_x", web.clone(), json!({ "status": "failed" })), act(web)], 1),
    ];
    for (calls, expected) in cases {
        assert_eq!(deviations(rules, &calls).len(), expected, "{calls:?}");
    }
}

#[test]
fn a_guard_lists_the_categories_that_were_allowed_and_a_case_may_have_two_ids() {
    let (guards, said) = induced(1, 80, "", |random, id| {
        let (stage, account) = (
            ["approved", "cleared", "open", "void"][random.random_range(0..4)],
            format!("ACC-{}", random.random_range(0..999)),
        );
        let mut calls = vec![
            ("get_invoice", json!({ "invoice_id": id }), json!({ "stage": stage })),
            (
                "get_account",
                json!({ "account_id": account }),
                json!({ "balance": random.random_range(0..99) }),
            ),
        ];
        calls.extend((stage < "d").then(|| {
            ("pay_invoice", json!({ "invoice_id": id, "account_id": account }), json!({ "ok": true }))
        }));
        run(&calls, "")
    });
    assert_eq!(guards, [r#"invoice.stage == "approved" or invoice.stage == "cleared""#]);
    assert!(said.contains("on 80 decisions"), "{said}");
}

#[test]
fn a_transfer_needs_a_check_of_both_accounts_by_its_own_server() {
    let spec = "rules:\n  - { action: transfer, requires_prior: [check_account] }";
    let checked =
        |tool: &'static str, account: &str| (tool, json!({ "account_id": account }), json!({ "ok": true }));
    let transfer = ("mcp__bank__transfer", json!({ "from": "A-1", "to": "A-2" }), json!({ "id": "t1" }));
    let licensed = |checks: &[(&'static str, &str)]| {
        let calls = checks.iter().map(|(tool, account)| checked(tool, account)).chain([transfer.clone()]);
        deviations(spec, &calls.collect()).is_empty()
    };
    let (own, foreign) = ("mcp__bank__check_account", "mcp__other__check_account");
    assert!(licensed(&[(own, "A-1"), (own, "A-2")]));
    assert!(!licensed(&[(own, "A-1")]) && !licensed(&[(own, "A-2")]));
    assert!(!licensed(&[(own, "A-1"), (foreign, "A-2")]));
}
