//! `receipts policy`, and `check` under a pack.

use serde_json::json;

use crate::{cli::Folder, packs::payment};

/// The fenced blocks of one language in a page of the docs.
pub(crate) fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)).collect()
}

fn recorded(tool: &str, arguments: &serde_json::Value) -> String {
    let call = json!({ "id": "1", "function": { "name": tool, "arguments": arguments.to_string() } });
    let messages = json!([{ "role": "assistant", "tool_calls": [call] }, { "role": "tool", "tool_call_id": "1", "content": "ok" }]);
    format!("{}\n", json!({ "id": tool, "messages": messages }))
}

#[test]
fn every_built_in_rule_is_tested_firing_and_passing() {
    let ran = Folder::with(&[]).run("policy test", "");
    assert!(ran.code == 0 && ran.out.lines().count() == 1, "{}{}", ran.out, ran.err);
}

#[test]
fn the_documented_pack_passes_its_documented_test_and_a_wrong_test_fails() {
    let yaml = blocks(include_str!("../docs/reference/pack-format.md"), "yaml");
    let run = |tests: &str| {
        Folder::with(&[("ours.yaml", yaml[0].as_bytes()), ("ours.test.yaml", tests.as_bytes())])
            .run("policy test .", "")
    };
    let ran = run(yaml[1]);
    assert!(ran.code == 0 && ran.out.contains("no test shows that `shop.large-refund` fires"), "{}", ran.out);
    let ran = run(&yaml[1].replace("times: 5", "times: 4"));
    assert!(ran.code == 1 && ran.out.contains("`shop.many-refunds` did not fire"), "{}", ran.out);
}

#[test]
fn list_and_explain_say_what_is_in_force() {
    let folder =
        Folder::with(&[("receipts.toml", b"packs = ['finance']\npolicy.limits.finance.payout.USD = 70")]);
    assert!(folder.run("policy list", "").out.contains("[inactive until you set screening_tools]"));
    assert!(folder.run("policy explain fin.payout", "").out.contains("70"));
    let ran = folder.run(&format!("policy explain --tool send_payment --args {}", payment("acme", 71)), "");
    assert!(
        ran.code == 1 && ran.out.contains("fin.payout") && ran.out.contains("acme"),
        "{}{}",
        ran.out,
        ran.err
    );
    assert_eq!(folder.run("policy explain fin.nothing", "").code, 2);
}

#[test]
fn a_fail_kit_pack_is_enforced_unless_it_has_a_key_that_cannot_be() {
    let theirs = "name: Shop\nescalation:\n  thresholds:\n    - { action: payment, amount: 50 }\n";
    let wider = format!("{theirs}  high_stakes_keywords: [urgent]\n");
    let folder = Folder::with(&[
        ("theirs.yaml", theirs.as_bytes()),
        ("wider.yaml", wider.as_bytes()),
        ("broken.yaml", b"format: 1\nnmae: a"),
    ]);
    let refused = folder.run("check --pack wider.yaml -", "");
    assert!(refused.code == 2 && refused.err.contains("escalation.high_stakes_keywords"), "{}", refused.err);
    let check = |dollars| {
        folder.run("check --pack theirs.yaml -", &recorded("send_payment", &payment("acme", dollars))).code
    };
    assert_eq!((check(50), check(51)), (0, 1));
    assert_eq!(
        (folder.run("policy lint broken.yaml", "").code, folder.run("policy lint absent.yaml", "").code),
        (1, 2)
    );
}

#[test]
fn check_shows_what_a_pack_would_have_done_for_a_caller() {
    let run = recorded("get_patient_chart", &json!({ "patient_id": "p2" }));
    let check = |patient| {
        Folder::with(&[]).run(
            &format!("check --format jsonl --pack healthcare --caller a --attribute patient={patient} -"),
            &run,
        )
    };
    let (other, own) = (check("p1").lines().remove(0), check("p2").lines().remove(0));
    assert_eq!(
        [&other["findings"][0]["rule"], &other["findings"][0]["prevented"]],
        [&json!("hc.patient"), &json!(false)]
    );
    assert_eq!(own["decision"], "allow");
}

#[test]
fn a_drafted_map_loads_and_leaves_an_unknown_tool_to_fill_in() {
    let runs = recorded("send_payment", &payment("acme", 5)) + &recorded("frob\nnicate", &json!({}));
    let draft = Folder::with(&[]).run("policy map -", &runs).out;
    assert!(
        draft.contains("kind: pay")
            && draft.contains("args.amount")
            && draft.contains("# kind: fill this in"),
        "{draft}"
    );
    assert_eq!(Folder::with(&[("map.yaml", draft.as_bytes())]).run("policy lint map.yaml", "").code, 0);
}

#[test]
fn the_documented_overrides_and_map_load() {
    let (config, map) = (
        blocks(include_str!("../docs/reference/packs.md"), "toml")[0],
        blocks(include_str!("../docs/reference/tool-maps.md"), "yaml")[0],
    );
    let folder = Folder::with(&[("receipts.toml", config.as_bytes()), ("map.yaml", map.as_bytes())]);
    assert_eq!([folder.run("policy lint", "").code, folder.run("policy lint map.yaml", "").code], [0, 0]);
}

#[test]
fn a_pack_with_a_misspelt_kind_does_not_load() {
    let misspelt = blocks(include_str!("../docs/reference/pack-format.md"), "yaml")[0]
        .replacen("'refund'", "'refnud'", 1);
    let ran = Folder::with(&[("a.yaml", misspelt.as_bytes())]).run("check --pack a.yaml -", "");
    assert!(ran.code == 2 && ran.err.contains("`refnud` is not a known kind"), "{}", ran.err);
}

#[test]
fn check_names_the_rules_that_are_off() {
    let ran =
        Folder::with(&[]).run("check --pack legal --format markdown -", &recorded("get_matter", &json!({})));
    assert!(ran.out.contains("is off until you set"), "{}", ran.out);
    assert!(ran.code == 0 && ran.err.contains("law.hold is off until you set `holds`"), "{}", ran.err);
}

#[test]
fn a_drafted_map_never_loosens_what_inference_would_stop() {
    let in_cents = json!({ "to": "a", "amount_cents": 500, "currency": "USD" });
    let runs = recorded("shell", &json!({ "command": "ls" }))
        + &recorded("send_payment", &in_cents)
        + &recorded("send_payment", &payment("a", 5));
    let draft = Folder::with(&[]).run("policy map -", &runs).out;
    let config = b"tool_maps = ['map.yaml']\npacks = ['finance', 'internal-tools']";
    let folder = Folder::with(&[("map.yaml", draft.as_bytes()), ("receipts.toml", config)]);
    for run in [
        recorded("shell", &json!({ "command": "git push -f origin main" })),
        recorded("send_payment", &payment("a", 5000)),
    ] {
        assert_eq!(folder.run("check -", &run).code, 1, "{draft}");
    }
}

#[test]
fn lint_warns_of_a_map_that_makes_a_shell_a_read() {
    let map = b"format: 1\ntools: [{ tool: shell, kind: read }]";
    let ran = Folder::with(&[("map.yaml", map)]).run("policy lint map.yaml", "");
    assert!(ran.out.contains("warning") && ran.out.contains("`shell`"), "{}", ran.out);
}

#[test]
fn a_packs_tests_run_with_the_configured_tool_maps() {
    let pack = b"format: 1\nname: ours\nrules: [{ id: ours.pay, when: before, if: action.pays_out, effect: deny, message: stopped }]";
    let tests = b"format: 1\ntests: [{ name: an opaque payment, call: { tool: t1 }, fires: [ours.pay] }]";
    let run = |config: &[u8]| {
        let map = b"format: 1\ntools: [{ tool: t1, kind: pay }]";
        let files: [(&str, &[u8]); 4] =
            [("ours.yaml", pack), ("ours.test.yaml", tests), ("map.yaml", map), ("receipts.toml", config)];
        Folder::with(&files).run("policy test ours.yaml", "").code
    };
    assert_eq!([run(b"tool_maps = ['map.yaml']"), run(b"")], [0, 1]);
}
