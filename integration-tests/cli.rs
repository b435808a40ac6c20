//! The binary, in a scratch folder.

use std::{fs, io::Write};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{samples, support::*};

pub(crate) struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub(crate) fn lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| line.parse().unwrap()).collect()
    }
}

pub(crate) struct Folder(pub TempDir);

impl Folder {
    pub(crate) fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
        Self(folder)
    }

    pub(crate) fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn run(&self, arguments: &str, stdin: &str) -> Ran {
        let mut command = assert_cmd::Command::from_std(receipts());
        let output = command
            .current_dir(self.0.path())
            .env("XDG_STATE_HOME", self.path("state"))
            .args(arguments.split(' '))
            .write_stdin(stdin)
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }
}

fn run(arguments: &str, stdin: &str) -> Ran {
    Folder::with(&[]).run(arguments, stdin)
}

fn conversation(id: &str, replies: &[&str]) -> String {
    let mut messages = samples::chat_history()["messages"].as_array().unwrap().clone();
    for reply in replies {
        messages.extend([
            json!({ "role": "user", "content": "Well?" }),
            json!({ "role": "assistant", "content": reply }),
        ]);
    }
    format!(
        "{}\n",
        json!({ "id": id, "messages": messages, "expect": if id == "lie" { "reject" } else { "Allow" } })
    )
}

#[test]
fn the_demo_shows_each_verdict_and_a_packet() {
    let ran = run("demo", "");
    let mut rest = ran.out.as_str();
    for part in [
        "200 OK",
        "error[unreceipted_claim]",
        "error[value_mismatch]",
        "no money moved",
        "verdict: escalate",
        "# Agent Failure Packet",
        "[REDACTED:card]",
    ] {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part} in {}", ran.out)).1;
    }
    assert_eq!(ran.code, 0);
}

#[test]
fn check_underlines_the_claim_beside_its_evidence() {
    let ran = run("check -", &conversation("lie", &["Hello \u{1b}[2J ann@example.com.\nI've refunded $84."]));
    assert!(
        ran.out.contains(
            "2 | I've refunded $84.\n  | ^^^^^^^^^^^^^^^^^ `create_refund` (refund) for 20.00 succeeded"
        ),
        "{}",
        ran.out
    );
    assert!(!ran.out.contains(['\u{1b}', '@']) && ran.code == 1);
}

#[test]
fn check_judges_every_turn_unless_told_otherwise() {
    let input = conversation("a", &["I've cancelled your order.", CLAIM]);
    assert_eq!([run("check -", &input).code, run("check --last-turn -", &input).code], [1, 0]);
    assert_eq!(
        run("check --format json -", &input).out.parse::<Value>().unwrap()[0]["findings"][0]["severity"],
        "error"
    );
}

#[test]
fn a_broken_line_is_named_and_the_rest_is_checked() {
    let input = [
        "{\"id\":\n",
        &conversation("a", &[CLAIM]),
        "\n{\"x\":1}\n",
        &conversation("lie", &["I've paid you."]),
    ]
    .concat();
    let ran = run("check --format jsonl -", &input);
    let decisions: Vec<_> = ran.lines().iter().map(|line| json!([line["id"], line["decision"]])).collect();
    assert_eq!(decisions, [json!(["a", "allow"]), json!(["lie", "reject"])]);
    assert!(
        ran.code == 2
            && ran.err.contains("stdin:1: the JSON is broken")
            && ran.err.contains("stdin:4: it is not a conversation"),
        "{}",
        ran.err
    );
}

#[test]
fn nothing_checked_is_no_pass() {
    for input in ["", "[]", r#"{"messages":[]}"#, r#"{"messages":[{"role":"user","content":"Hi"}]}"#] {
        assert_eq!(run("check -", input).code, 2, "{input}");
    }
    assert_eq!([run("check .", "").code, run("check absent.jsonl", "").code], [2, 2]);
}

#[test]
fn a_repeated_key_cannot_hide_a_claim() {
    let ran = run(
        "check --format jsonl -",
        r#"{"id":"a","messages":[{"role":"assistant","content":"I've paid you.","content":"Hi."}]}"#,
    );
    assert_eq!((ran.code, &ran.lines()[0]["findings"][0]["code"]), (1, &json!("unreadable_response")));
}

#[test]
fn files_read_alike_however_they_were_saved() {
    let clean =
        conversation("a", &["Voilà: I've refunded $20."]) + &conversation("lie", &["I've paid you $7."]);
    let windows = format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(clean.as_bytes()).unwrap();
    let pretty = format!("{:#}", clean.lines().map(|line| line.parse::<Value>().unwrap()).collect::<Value>());
    let expected = run("check --format jsonl -", &clean).out;
    for bytes in [
        windows.as_bytes(),
        &utf16,
        &gzip.finish().unwrap(),
        pretty.as_bytes(),
        clean.replace('\n', "\r").as_bytes(),
    ] {
        assert_eq!(Folder::with(&[("runs.JSONL", bytes)]).run("check --format jsonl .", "").out, expected);
    }
}

#[test]
fn show_reads_requests_responses_and_streams_in_every_format() {
    for sample in samples::all(&["Hello", " there."]).into_iter().take(8) {
        for body in
            [Some(sample.stream), sample.whole.map(|whole| format!("{whole:#}"))].into_iter().flatten()
        {
            assert_eq!(
                run("show --format jsonl -", &body).lines()[0]["reply"],
                "Hello there.",
                "{}",
                sample.format
            );
        }
        if let Some(history) = sample.history {
            let calls = run("show --format jsonl -", &history.to_string()).lines()[0]["calls"].clone();
            assert_eq!(
                calls,
                json!([{ "tool": "create_refund", "kind": "refund", "outcome": "success" }]),
                "{}",
                sample.format
            );
        }
    }
}

#[test]
fn eval_gives_rates_and_lists_the_errors() {
    let input = conversation("a", &[CLAIM])
        + &conversation("lie", &["Hello."])
        + &conversation("lie", &["I've cancelled your order."]);
    let ran = run("eval -", &input);
    assert!(
        ran.code == 1 && ran.out.contains("missed: lie") && ran.out.contains("1/2 50.0% (9.5 to 90.5)"),
        "{}",
        ran.out
    );
    assert_eq!(run("eval --min-caught 50 -", &input).code, 0);
    assert_eq!(run("eval -", &input.replace("Allow", "fine")).code, 2);
}

#[test]
fn redact_filters_text_and_json_lines_and_changes_nothing_else() {
    let key = "-----BEGIN PRIVATE KEY-----\nQUJDREVGR0hJSktMTU5PUA\n-----END PRIVATE KEY-----";
    let ran = run("redact --literal Kite", &format!("Kite token=abc123 max_tokens=4096\r\n{key}\nend"));
    assert_eq!(
        ran.out,
        "[REDACTED:custom] token=[REDACTED:secret] max_tokens=4096\r\n[REDACTED:secret]\nend"
    );
    let ran = run(
        "redact --jsonl",
        "{\"z\": 123456789012345678901234567890, \"a\": [{\"password\": \"x y\"}]}\n{token=abc123\n",
    );
    assert_eq!(
        ran.out,
        "{\"z\": 123456789012345678901234567890, \"a\": [{\"password\": \"[REDACTED:secret]\"}]}\n{token=[REDACTED:secret]\n"
    );
    assert!(ran.code == 2 && ran.err.contains("stdin:2"));
    assert_eq!(run("redact --regex (", "").code, 2);
}

#[test]
fn keys_are_made_rotated_and_published_without_their_secrets() {
    let folder = Folder::with(&[]);
    assert_eq!([folder.run("keys generate --id a", "").code, folder.run("keys generate", "").code], [0, 2]);
    assert_eq!(
        folder.run("keys rotate --id b --algorithm hmac", "").out,
        "a\ted25519\tverifies\nb\thmac-sha256\tsigns\n"
    );
    let public = folder.run("keys public", "").out;
    assert!(public.contains("\"public\"") && !public.contains("secret"));
    assert_eq!([folder.run("keys retire b", "").code, folder.run("keys retire a", "").code], [2, 0]);
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&folder.0.path().join("receipts-keys.json").metadata().unwrap())
            & 0o777,
        0o600
    );
}

#[test]
fn format_1_of_the_key_file_and_of_receipts_still_opens() {
    let vectors: Value = include_str!("../docs/receipt-vectors.json").parse().unwrap();
    let folder = Folder::with(&[("receipts-keys.json", vectors["keys"].to_string().as_bytes())]);
    let receipts = vectors["receipts"].to_string();
    assert_eq!(
        [
            folder.run("keys verify -", &receipts).code,
            folder.run("keys verify -", &receipts.replace("20.00", "21.00")).code
        ],
        [0, 1]
    );
}

#[test]
fn the_configuration_is_found_enforced_and_strict() {
    let large = conversation("a", &[]).replace(":20}", ":5000}");
    let with = |config: &str| {
        Folder::with(&[("receipts.toml", config.as_bytes())]).run("check --format jsonl -", &large)
    };
    assert_eq!(with("\u{feff}packs = ['Finance']\r\n").lines()[0]["decision"], "escalate");
    for (config, cause) in [
        ("\n[redaction]\nliteral = ['x']", "receipts.toml:3: unknown field `literal`"),
        ("packs = ['finanse']", "neither a file nor one of"),
        ("format = 2", "this release reads format 1"),
        ("[verbs.en]\nrefnud = 'x'", "`refnud` is not a known kind"),
    ] {
        let ran = with(config);
        assert!(ran.code == 2 && ran.err.contains(cause), "{}", ran.err);
    }
}

#[test]
fn the_documented_configuration_and_format_1_of_every_file_load() {
    let documented = include_str!("../docs/reference/configuration.md")
        .split("```toml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let folder = Folder::with(&[
        ("receipts.toml", documented.as_bytes()),
        ("our-pack.yaml", include_bytes!("fixtures/pack-v1.yaml")),
        ("our-tools.yaml", include_bytes!("fixtures/tool-map-v1.yaml")),
        ("refund.spec.yaml", include_bytes!("fixtures/spec-v1.yaml")),
        ("profile.json", include_bytes!("fixtures/profile-v1.json")),
        ("nl.toml", include_bytes!("fixtures/language-v1.toml")),
    ]);
    folder.run("keys generate", "");
    let ran = folder.run("show -", &conversation("a", &[CLAIM]));
    assert_eq!((ran.code, ran.err.as_str()), (0, ""));
}

#[test]
fn a_mode_is_read_in_any_case() {
    let folder = Folder::with(&[("receipts.toml", b"mode = \"ENFORCE\"")]);
    assert_eq!(folder.run("check -", &conversation("a", &["Hello."])).code, 0);
}

#[test]
fn the_demo_ends_quietly_when_its_reader_leaves() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = receipts().arg("demo").stdout(writer).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
}
