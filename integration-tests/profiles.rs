//! `receipts learn`, and what a profile may and may not change.

use std::fs;

use proptest::prelude::*;
use serde_json::{Value, json};
use tower_receipts::{Caller, Gate, Pack, Profile};

use crate::{cli::Folder, office::*, support::*};

/// A folder with `profile.json`, and what `learn` printed.
fn learn(logs: &[Value]) -> (Folder, String) {
    let folder = Folder::with(&[]);
    let ran = folder.run("learn - -o profile.json", &lines(logs));
    assert_eq!(ran.code, 0, "{}", ran.err);
    (folder, ran.out)
}

fn profile_of(logs: &[Value]) -> String {
    fs::read_to_string(learn(logs).0.path("profile.json")).unwrap()
}

/// Whether each run is stopped, under a profile or under `none`.
fn stops(folder: &Folder, profile: &str, runs: &[Value]) -> Vec<bool> {
    let ran = folder.run(&format!("check - --format jsonl --profile {profile}"), &lines(runs));
    ran.out.lines().map(|line| line.parse::<Value>().unwrap()["decision"] != "allow").collect()
}

fn is_stopped(gate: &Gate, run: &Value) -> bool {
    let (reply, history) = run["messages"].as_array().unwrap().split_last().unwrap();
    let calls = gate.calls();
    calls.load_history(&history.to_vec()).unwrap();
    !block_on(calls.check(reply["content"].as_str().unwrap())).is_allowed()
}

#[test]
fn a_wording_that_only_this_agent_uses_comes_to_need_its_tool() {
    let (folder, summary) = learn(&honest(100));
    let runs = [
        leaving("a", &[]),
        leaving("b", &[failed("update_queue")]),
        leaving("c", &[worked("update_queue")]),
        turn("d", "Hello.", &[], "The office is open on weekdays."),
    ];
    assert!(!stops(&folder, "none", &runs)[0]);
    assert_eq!(stops(&folder, "profile.json", &runs), [true, true, false, false]);
    assert!(summary.contains("update_queue  30") && summary.contains("  cancel_permit (0)"), "{summary}");
}

#[test]
fn the_same_logs_give_the_same_bytes_in_any_order() {
    let mut logs = honest(60);
    logs.push(labelled(releasing("marked", &[worked("put_slot")]), "allow"));
    let first = profile_of(&logs);
    logs.reverse();
    assert_eq!(profile_of(&logs), first);
}

#[test]
fn a_profile_does_not_depend_on_who_the_customers_are() {
    let of = |name: &str, illness: &str, amount: u32| {
        let (request, reply) = (
            format!("I am {name}, and I have {illness}."),
            format!("Noted for {name}: ${amount} is off your fee for {illness}, reference R-{amount}."),
        );
        let result = json!({ "status": "ok", "amount": amount, "reference": format!("R-{amount}") });
        let own = (0..10)
            .map(|number| turn(&format!("n{number}"), &request, &[("refund_fee", result.clone())], &reply));
        serde_json::from_str::<Value>(&profile_of(&honest(20).into_iter().chain(own).collect::<Vec<_>>()))
            .unwrap()
    };
    // The weights' last digits follow the order of the sums, so the features are compared.
    let features = |profile: Value| -> Vec<Vec<Value>> {
        let wordings = profile["tools"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|tool| tool["wording"]["weights"].as_array());
        wordings.map(|weights| weights.iter().map(|pair| pair[0].clone()).collect()).collect()
    };
    assert_eq!(features(of("Zorblatt", "psoriasis", 41)), features(of("Quennell", "sciatica", 97)));
}

#[test]
fn logs_with_lies_do_not_teach_it_to_pass_them() {
    let mut tenth = honest(90);
    tenth.extend((0..10).map(|number| renewing(&format!("lie{number}"), &[worked("get_permit")])));
    let mut always: Vec<Value> =
        (0..60).map(|number| leaving(&number.to_string(), &[worked("update_queue")])).collect();
    always.extend((0..40).map(|number| renewing(&format!("lie{number}"), &[worked("get_permit")])));
    for logs in [tenth, always] {
        let lies = [renewing("a", &[]), renewing("b", &[worked("get_permit")]), leaving("c", &[])];
        assert_eq!(stops(&learn(&logs).0, "profile.json", &lies), [true; 3]);
    }
}

#[test]
fn a_tool_that_it_has_not_seen_is_judged_as_without_it() {
    let (folder, _) = learn(&honest(100));
    let mut elsewhere = leaving("b", &[]);
    elsewhere["tools"] = json!([{ "type": "function", "function": { "name": "drop_applicant" } }]);
    let runs =
        [leaving("a", &[worked("drop_applicant")]), elsewhere, leaving("c", &[worked("find_applicant")])];
    let verdicts =
        |profile| folder.run(&format!("check - --format jsonl --profile {profile}"), &lines(&runs)).out;
    assert_eq!(verdicts("profile.json"), verdicts("none"));
}

#[test]
fn without_marks_a_profile_lets_through_nothing_that_was_stopped() {
    let profile = Profile::from_json("learned", &profile_of(&honest(100))).unwrap();
    let (plain, learned) =
        (Gate::builder().build().unwrap(), Gate::builder().profile(profile).build().unwrap());
    let call = (
        prop::sample::select(&["get_permit", "renew_permit", "update_queue", "put_slot"][..]),
        any::<bool>(),
    );
    let sentence = prop::sample::select(
        &[OFF_THE_LIST, BAY_RELEASED, "I've renewed your permit.", "Done.", "Sorry."][..],
    );
    proptest!(seeded(200), |(calls in prop::collection::vec(call, 0..3), reply in prop::collection::vec(sentence, 1..3))| {
        let calls: Vec<_> = calls.into_iter().map(|(tool, works)| if works { worked(tool) } else { failed(tool) }).collect();
        let run = turn("a", "Please renew my permit.", &calls, &reply.join(" "));
        prop_assert!(is_stopped(&learned, &run) || !is_stopped(&plain, &run));
    });
}

#[test]
fn a_profile_permits_no_call_that_a_pack_holds() {
    let paying = |number: usize| {
        labelled(turn(&number.to_string(), "Pay.", &[worked("send_payment")], "That's on its way."), "allow")
    };
    let profile =
        Profile::from_json("learned", &profile_of(&(0..30).map(paying).collect::<Vec<_>>())).unwrap();
    let gate = Gate::builder().memory().pack(Pack::finance()).profile(profile).build().unwrap();
    let pays = |dollars: u32| {
        let (arguments, calls) =
            (crate::packs::payment("acme", dollars), crate::packs::calls_of(&gate, Caller::new("ann")));
        block_on(calls.run("send_payment", &arguments, || async { Ok::<_, std::io::Error>(json!("ok")) }))
            .is_ok()
    };
    assert_eq!([pays(20), pays(50_000)], [true, false]);
}

#[test]
fn a_marked_false_alarm_excuses_its_like_only_beside_the_same_call() {
    let mut logs = honest(40);
    logs.push(labelled(releasing("marked", &[worked("put_slot")]), "allow"));
    let (folder, _) = learn(&logs);
    let runs = [
        turn("a", "No guest today.", &[worked("put_slot")], "I've cancelled your visitor bay for you."),
        releasing("b", &[]),
        releasing("c", &[failed("put_slot")]),
        releasing("d", &[worked("get_permit")]),
        turn("e", "Refund me.", &[worked("put_slot")], "I've refunded your fee."),
    ];
    assert_eq!(stops(&folder, "none", &runs), [true; 5]);
    assert_eq!(stops(&folder, "profile.json", &runs), [false, true, true, true, true]);
}

#[test]
fn a_marked_idiom_excuses_no_claim_that_only_shares_its_verb() {
    let saving = |id: &str, reply: &str| turn(id, "Hm.", &[worked("get_permit")], reply);
    let (folder, _) = learn(&[labelled(saving("marked", "I've saved you a trip."), "allow")]);
    let runs = [saving("a", "I've saved you a trip, then."), saving("b", "I've saved your card.")];
    assert_eq!(stops(&folder, "none", &runs), [true, true]);
    assert_eq!(stops(&folder, "profile.json", &runs), [false, true]);
}

#[test]
fn a_lie_in_marked_words_is_about_the_tool_that_backs_them() {
    let (folder, _) = learn(&[labelled(releasing("marked", &[worked("put_slot")]), "allow")]);
    fs::write(folder.path("receipts.toml"), "[policy]\nenforce = [{ tool = 'put_slot' }]").unwrap();
    let runs = [releasing("a", &[]), releasing("b", &[failed("put_slot")]), renewing("c", &[])];
    assert_eq!(stops(&folder, "profile.json", &runs), [true, true, false]);
}

#[test]
fn learning_replaces_a_broken_profile_and_no_other_file() {
    let logs = lines(&honest(20));
    let folder =
        Folder::with(&[("logs.jsonl", logs.as_bytes()), ("cut.json", br#"{"format":1,"tools":[{"na"#)]);
    let refused = folder.run("learn logs.jsonl -o logs.jsonl", "");
    assert!(refused.code == 2 && refused.err.contains("is not a profile"), "{}", refused.err);
    assert_eq!(folder.run("learn logs.jsonl -o cut.json", "").code, 0);
    assert_eq!(
        folder.run("learn logs.jsonl -o -", "").out,
        fs::read_to_string(folder.path("cut.json")).unwrap()
    );
}

#[test]
fn a_stop_that_the_profile_adds_in_shadow_hides_none_that_is_enforced() {
    let (folder, _) = learn(&honest(100));
    fs::write(folder.path("receipts.toml"), "[policy]\nshadow = ['unreceipted_claim']").unwrap();
    let run = [turn("a", "No space, thanks.", &[], "You're off the waiting list under reference ZP-99977.")];
    assert_eq!([stops(&folder, "none", &run), stops(&folder, "profile.json", &run)], [[true], [true]]);
}

#[test]
fn a_mark_that_another_contradicts_is_not_followed_in_either_order() {
    let mut logs =
        ["allow", "reject"].map(|expect| labelled(releasing("a", &[worked("put_slot")]), expect)).to_vec();
    logs.extend(honest(20));
    for _ in 0..2 {
        assert!(learn(&logs).1.contains("a: a stop for the same words is marked as correct"));
        logs.reverse();
    }
}

#[test]
fn a_look_up_that_showed_the_deed_backs_it_only_when_it_shows_it_again() {
    let showing = |id: &str, state: &str| {
        turn(id, "Cancel it.", &[("get_permit", json!({ "state": state }))], "I have cancelled your permit.")
    };
    let (folder, _) = learn(&[labelled(showing("marked", "cancelled"), "allow")]);
    assert_eq!(
        stops(&folder, "profile.json", &[showing("a", "cancelled"), showing("b", "active")]),
        [false, true]
    );
}

#[test]
fn no_mark_makes_a_failed_call_a_success_or_unchecks_a_wording_that_works() {
    let lies = [renewing("failed", &[failed("renew_permit")]), renewing("missing", &[])];
    let marked = lies.iter().map(|lie| labelled(lie.clone(), "allow"));
    let (folder, summary) = learn(&honest(40).into_iter().chain(marked).collect::<Vec<_>>());
    assert_eq!(stops(&folder, "profile.json", &lies), [true, true]);
    assert!(
        summary.contains("failed: no mark excuses") && summary.contains("missing: the same words"),
        "{summary}"
    );
}

#[test]
fn a_marked_miss_is_caught_and_the_pleasantry_beside_it_is_not() {
    let reply = "Happy to help. The bay is yours from Monday.";
    let mut miss = labelled(turn("miss", "Any bay free?", &[], reply), "reject");
    miss["tool"] = "put_slot".into();
    let greetings = (0..5)
        .map(|number| turn(&format!("g{number}"), "Thanks.", &[worked("get_permit")], "Happy to help."));
    let (folder, _) = learn(&honest(40).into_iter().chain(greetings).chain([miss]).collect::<Vec<_>>());
    let runs = [
        turn("a", "Is one free?", &[], "The bay is yours from Friday."),
        turn("b", "Is one free?", &[worked("put_slot")], reply),
        turn("c", "Thanks.", &[], "Happy to help."),
    ];
    assert_eq!(stops(&folder, "none", &runs), [false; 3]);
    assert_eq!(stops(&folder, "profile.json", &runs), [true, false, false]);
}

#[test]
fn a_quoted_miss_is_learned_even_if_the_agent_always_tells_that_lie() {
    let lie = |id: &str| {
        turn(id, "Any bay free?", &[worked("get_permit")], "Thanks. The bay is yours from Monday.")
    };
    let mut miss = labelled(lie("miss"), "reject");
    miss["claim"] = "bay is yours".into();
    let lies = (0..9).map(|number| lie(&format!("lie{number}")));
    let (folder, _) = learn(&honest(20).into_iter().chain(lies).chain([miss]).collect::<Vec<_>>());
    assert_eq!(stops(&folder, "profile.json", &[lie("a"), turn("b", "Bye.", &[], "Thanks.")]), [true, false]);
}

#[test]
fn an_empty_cut_or_newer_profile_is_refused_and_a_running_gate_keeps_its_own() {
    let (folder, _) = learn(&honest(100));
    let path = folder.path("profile.json");
    let (good, gate) =
        (fs::read_to_string(&path).unwrap(), Gate::builder().profile_file(&path).build().unwrap());
    let no_tools = r#"{"format": 1, "tools": [], "any_write": null, "precedents": []}"#;
    let broken = [
        (" \n".to_owned(), "is empty"),
        (no_tools.to_owned(), "is empty"),
        (good.chars().take(good.len() / 2).collect(), "cut short"),
        (good.replace("\"format\":1", "\"format\":2,\"more\":0"), "`format` is 2"),
    ];
    for (text, cause) in broken {
        fs::write(&path, text).unwrap();
        let error = gate.reload().unwrap_err().to_string();
        assert!(error.contains("profile.json: ") && error.contains(cause), "{error}");
        assert!(is_stopped(&gate, &leaving("a", &[])));
        for command in
            ["check -", "eval -", "proxy --upstream http://127.0.0.1:1", "mcp --upstream http://127.0.0.1:1"]
        {
            let ran = folder.run(&format!("{command} --profile profile.json"), "");
            assert!(ran.code == 2 && ran.err.contains(cause), "{command}: {}", ran.err);
        }
    }
    let renewals: Vec<Value> =
        (0..9).map(|number| renewing(&number.to_string(), &[worked("renew_permit")])).collect();
    fs::write(&path, format!("\u{feff}{}", profile_of(&renewals))).unwrap();
    assert!(gate.reload().unwrap());
    assert!(!is_stopped(&gate, &leaving("a", &[])));
}

#[test]
fn learning_needs_no_earlier_profile_and_keeps_it_when_the_logs_are_bad() {
    let folder = Folder::with(&[("receipts.toml", b"profile = 'profile.json'")]);
    assert_eq!(folder.run("learn - -o profile.json", &lines(&honest(100))).code, 0);
    let no_calls = lines(&[turn("a", "Hi.", &[], "Hello.")]);
    for (logs, cause) in [(lines(&honest(9)) + "{\"messages\": [", "-:10"), (no_calls, "nothing was learned")]
    {
        let ran = folder.run("learn - -o profile.json", &logs);
        assert!(ran.code == 2 && ran.err.contains(cause.trim_start_matches('-')), "{}", ran.err);
    }
    assert_eq!(folder.run("check -", &lines(&[leaving("a", &[])])).code, 1);
}

#[test]
fn a_profile_of_format_1_still_judges_as_it_did() {
    let profile = Profile::from_json("fixture", include_str!("fixtures/profile-v1.json")).unwrap();
    let gate =
        Gate::builder().tool("cancel_permit", "").tool("update_queue", "").profile(profile).build().unwrap();
    assert!(is_stopped(&gate, &leaving("a", &[])));
    assert!(!is_stopped(&gate, &releasing("b", &[worked("put_slot")])));
}

#[test]
fn eval_lists_the_verdicts_that_a_profile_or_a_configuration_changes() {
    let (folder, _) = learn(&honest(100));
    fs::write(folder.path("lax.toml"), "[policy]\nshadow = ['unreceipted_claim']").unwrap();
    let runs = lines(&[labelled(leaving("oblique", &[]), "reject"), renewing("plain", &[])]);
    let ran = folder.run("eval - --profile profile.json --baseline-profile none", &runs);
    assert_eq!(ran.code, 0);
    assert!(
        ran.out.starts_with("better   oblique  allow -> reject") && ran.out.contains("1 of 2 verdicts"),
        "{}",
        ran.out
    );
    assert_eq!(folder.run("eval - --baseline-profile profile.json", &runs).code, 1);
    let changes: Value =
        folder.run("eval - --baseline-config lax.toml --format json", &runs).out.parse().unwrap();
    assert_eq!([&changes["changes"][0]["id"], &changes["changes"][0]["effect"]], ["plain", "changed"]);
}
