//! The output of `receipts policy list` and `receipts policy explain`.

use std::{
    io::{self, Write},
    time::SystemTime,
};

use serde_json::json;

use super::scenario::{Scenario, Step};
use crate::{
    action::NO_CURRENCY,
    app::failure::Failure,
    gate::{Gate, GateBuilder},
    policy::{Policy, Rule},
    types::{
        Call, Caller, Severity, Verdict,
        json::as_text,
        text::{counted, inert},
    },
};

/// The lines of an explanation, each with its label.
pub(crate) type LabelledLines = Vec<(String, String)>;

fn stages(rule: &Rule) -> String {
    rule.stages.iter().map(|stage| as_text(&json!(stage)).into_owned()).collect::<Vec<_>>().join(",")
}

fn effect(rule: &Rule) -> String {
    let effect = as_text(&json!(rule.effect)).into_owned();
    let approvals = counted(rule.approvers.unwrap_or(1), "approval");
    match (&rule.role, rule.approvers) {
        (Some(role), _) => format!("{effect} for {approvals} from {role}"),
        (None, Some(_)) => format!("{effect} for {approvals}"),
        (None, None) => effect,
    }
}

/// `None` for a rule that is simply active.
fn state(rule: &Rule, policy: &Policy) -> Option<String> {
    if !rule.needs.is_empty() {
        return Some(format!("inactive until you set {}", rule.needs.join(" and ")));
    }
    match policy.state_of_rule(&rule.id) {
        "active" => None,
        "shadow" => Some("in shadow".to_owned()),
        partly => Some(partly.to_owned()),
    }
}

pub(crate) fn list(gate: &Gate, out: &mut impl Write) -> io::Result<()> {
    let engine = gate.engine();
    for pack in &engine.policy.packs {
        writeln!(out, "{}", inert(&format!("{}: {}", pack.name, pack.description)))?;
        for rule in &pack.rules {
            let state = state(rule, &engine.policy).map(|state| format!(" [{state}]")).unwrap_or_default();
            let line =
                format!("{:<22} {:<13} {:<40} {}{state}", rule.id, stages(rule), effect(rule), rule.message);
            writeln!(out, "  {}", inert(&line))?;
        }
        writeln!(out)?;
    }
    writeln!(out, "digest: {}", engine.policy.digest)
}

/// How `gate` reads a call and what its rules find, and whether they allow it.
///
/// `builder` makes another like it.
pub(crate) async fn call(
    gate: &Gate,
    builder: GateBuilder,
    step: Step,
    caller: Option<Caller>,
) -> Result<(LabelledLines, bool), Failure> {
    let call = Call {
        tool: step.tool.clone(),
        server: step.server.clone(),
        arguments: step.args.clone().unwrap_or_default(),
        ..Call::default()
    };
    let read = gate.interpret_alone(call);
    let action = &read.action;
    let amounts = read.amount.literal.iter().map(ToString::to_string);
    let commands: Vec<&str> = read.purpose.commands.iter().map(|command| command.line.as_str()).collect();
    let facts = [
        ("kind", action.kind.clone()),
        ("amount", amounts.collect::<Vec<_>>().join(" + ").replace(NO_CURRENCY, "(no currency given)")),
        ("recipients", action.recipients.join(", ")),
        ("subject", action.subjects.join(", ")),
        ("resource", action.resource.clone().unwrap_or_default()),
        ("ids", action.ids.join(", ")),
        ("paths", action.paths.join(", ")),
        ("commands", commands.join("; ")),
    ];
    let facts = facts.into_iter().filter(|(_, text)| !text.is_empty());
    let mut lines: Vec<_> = facts.map(|(name, text)| (name.to_owned(), text)).collect();
    let scenario = Scenario {
        caller,
        at: SystemTime::now(),
        request: "",
        tools: &[],
        earlier: &[],
        call: Some(&step),
        reply: None,
    };
    let verdict = Verdict::new(String::new(), scenario.run(builder).await?.findings, String::new());
    for finding in &verdict.findings {
        let label = match finding.severity {
            Severity::Advisory => "note",
            Severity::Review => "escalate",
            Severity::Error => "reject",
        };
        lines.push((
            label.to_owned(),
            format!("{}: {}", finding.rule.as_deref().unwrap_or_default(), finding.message),
        ));
        lines.extend(finding.evidence.iter().map(|evidence| (String::new(), format!("- {evidence}"))));
    }
    lines.push(("decision".to_owned(), verdict.decision.as_str().to_owned()));
    for (_, text) in &mut lines {
        *text = gate.redactor().redact(text).into_owned();
    }
    Ok((lines, verdict.is_allowed()))
}

pub(crate) fn rule(id: &str, policy: &Policy) -> Result<LabelledLines, Failure> {
    let found = policy
        .packs
        .iter()
        .find_map(|pack| Some((pack, pack.rules.iter().find(|rule| rule.id.eq_ignore_ascii_case(id))?)));
    let (pack, rule) = found.ok_or_else(|| {
        Failure::Other(format!("no loaded pack has a rule `{id}`; see `receipts policy list`"))
    })?;
    let facts = [
        ("rule", Some(format!("{} (pack {})", rule.id, pack.name))),
        ("state", state(rule, policy).or(Some("active".to_owned()))),
        ("when", Some(stages(rule))),
        ("effect", Some(effect(rule))),
        ("message", Some(rule.message.clone())),
        ("motive", rule.motive.clone()),
    ];
    let mut lines: Vec<(String, String)> =
        facts.into_iter().filter_map(|(name, text)| Some((name.to_owned(), text?))).collect();
    lines.extend(pack.wording(rule).map(|(name, source)| (name.to_owned(), source.to_owned())));
    let is_used = |path: String| {
        pack.wording(rule).any(|(_, source)| {
            source
                .split(|c: char| !c.is_alphanumeric() && !"._".contains(c))
                .any(|word| word == path || word.starts_with(&format!("{path}.")))
        })
    };
    let limits = pack.limits.iter().filter(|(name, _)| is_used(format!("limits.{name}")));
    lines.extend(limits.map(|(name, amount)| ("limit".to_owned(), format!("{name} = {amount}"))));
    let settings = pack
        .settings
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| is_used(format!("settings.{name}")));
    lines.extend(settings.map(|(name, value)| ("setting".to_owned(), format!("{name} = {value}"))));
    Ok(lines)
}
