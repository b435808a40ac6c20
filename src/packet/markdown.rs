//! A packet as a report that a person reads.

use serde_json::Value;

use crate::model::{
    json::{Fields, as_text},
    text::code_span,
};

fn code(value: &Value) -> String {
    code_span(&as_text(value))
}

fn fields(object: &Value) -> Vec<String> {
    object
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, field)| format!("- {}: {}", name.replace('_', " "), code(field)))
        .collect()
}

pub(super) fn render(packet: &Value) -> String {
    let each =
        |list: &str, line: &dyn Fn(&Value) -> String| packet.list(list).iter().map(line).collect::<Vec<_>>();
    let finding = |finding: &Value| {
        let mut lines = vec![format!(
            "- {} ({}): {}",
            code(finding.at("code")),
            finding.text("severity"),
            code(finding.at("message"))
        )];
        lines.extend(finding.get("claim").map(|claim| format!("  - Claim: {}", code(claim))));
        lines.extend(
            finding.list("evidence").iter().map(|evidence| format!("  - Evidence: {}", code(evidence))),
        );
        lines.push(format!("  - Fix: {}", code(finding.at("hint"))));
        lines.join("\n")
    };
    let call = |call: &Value| {
        let head = format!("- {}: {} ({})", code(call.at("name")), call.text("outcome"), call.text("trust"));
        format!(
            "{head}\n  - Arguments: {}\n  - Result: {}",
            code(call.at("arguments")),
            code(call.at("result"))
        )
    };
    let receipt = |receipt: &Value| {
        let outcome = receipt.at("metadata").at("receipts").at("outcome");
        format!(
            "- {} for {}: {}",
            code(receipt.at("action_id")),
            code(receipt.at("tool_name")),
            code(outcome)
        )
    };
    let checklist = [
        "- [ ] Look in the system of record for each claimed action.",
        "- [ ] If it happened, route its tool through the call gate or add it to a tool map.",
        "- [ ] If it did not, tell the user, and repeat nothing that is listed as completed.",
    ];
    let sections = [
        ("Failure Summary", fields(packet.at("summary"))),
        ("Findings", each("findings", &finding)),
        ("Completed Actions", each("completed", &|kind| format!("- {}", code(kind)))),
        (
            "Timeline",
            each("timeline", &|event| format!("1. {}: {}", event.text("kind"), code(event.at("message")))),
        ),
        ("Tool Calls", each("tool_calls", &call)),
        ("Receipts", each("receipts", &receipt)),
        (
            "Errors",
            each("errors", &|error| format!("- {}: {}", code(error.at("type")), code(error.at("message")))),
        ),
        ("Environment Summary", fields(packet.at("environment"))),
        ("Redaction Summary", fields(packet.at("redactions"))),
        ("Reviewer Checklist", checklist.map(str::to_owned).to_vec()),
        ("Limitations", each("limitations", &|limit| format!("- {}", as_text(limit)))),
    ];
    let sections = sections.map(|(title, lines)| {
        format!("\n## {title}\n\n{}\n", if lines.is_empty() { "None.".to_owned() } else { lines.join("\n") })
    });
    format!("# Agent Failure Packet\n{}", sections.concat())
}
