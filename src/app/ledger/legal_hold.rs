//! Legal holds, which keep content from being pruned.

use pollster::block_on;
use serde_json::{Value, json};

use super::filter::{EntryScope, Filter, is_in_scope};
use crate::{
    app::failure::Failure,
    gate::Gate,
    ledger::Draft,
    store::{Document, Which, Write, kind},
    types::json::Fields,
};

const MAX_LEGAL_HOLDS: usize = 100_000;

/// The holds in force, each with its name and its scope.
pub(crate) struct LegalHolds(Vec<(String, Value)>);

impl LegalHolds {
    pub(crate) fn load(gate: &Gate) -> Result<Self, Failure> {
        let holds = block_on(gate.store().documents(kind::LEGAL_HOLD, Which::Label(""), MAX_LEGAL_HOLDS))?;
        Ok(Self(
            holds
                .into_iter()
                .map(|hold| (hold.id, serde_json::from_slice(&hold.body).unwrap_or_default()))
                .collect(),
        ))
    }

    /// Whether a hold protects the entry. Only decisions name their subjects, so a hold on a subject protects
    /// every other kind of entry.
    pub(super) fn covers(&self, entry: &Value) -> bool {
        let names_its_subjects = entry.text("kind") == "decision";
        self.0
            .iter()
            .any(|(_, scope)| is_in_scope(scope, entry) || !names_its_subjects && scope.has("subject"))
    }

    /// A line for each.
    pub(crate) fn describe(&self) -> impl Iterator<Item = String> {
        const PARTS: [(&str, &str); 4] = [
            ("placed", "placed"),
            ("caller", "caller"),
            ("conversation", "conversation"),
            ("subject", "named"),
        ];
        self.0.iter().map(|(name, scope)| {
            let parts =
                PARTS.iter().filter_map(|(word, key)| Some(format!("  {word} {}", scope.at(key).as_str()?)));
            format!("{name}{}", parts.collect::<String>())
        })
    }

    /// Returns how many decisions it covers so far.
    pub(crate) fn place(&self, gate: &Gate, name: &str, entry_scope: EntryScope) -> Result<usize, Failure> {
        if self.has(name) {
            return Err(Failure::Other(format!(
                "there is a legal hold named `{name}` already; choose another name"
            )));
        }
        let scope = entry_scope.pattern(gate);
        let body = json!({
            "caller": entry_scope.caller,
            "conversation": entry_scope.conversation,
            "subject": scope.at("subject"),
            "named": entry_scope.subject,
            "placed": gate.now(),
        });
        let id = name.to_owned();
        let at = gate.now().as_microsecond();
        let hold =
            Document { kind: kind::LEGAL_HOLD, id, at, body: body.to_string().into(), ..Document::default() };
        record(gate, name, json!({ "action": "place", "scope": scope }), Write::Put(hold))?;
        let mut covered = 0;
        Filter { entry_scope, ..Filter::default() }.each(gate, |entry| {
            covered += usize::from(entry.text("kind") == "decision");
            Ok(())
        })?;
        Ok(covered)
    }

    pub(crate) fn lift(&self, gate: &Gate, name: &str) -> Result<(), Failure> {
        if !self.has(name) {
            return Err(Failure::Other(format!("there is no legal hold named `{name}`")));
        }
        record(gate, name, json!({ "action": "lift" }), Write::Delete(kind::LEGAL_HOLD, name.to_owned()))
    }

    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(known, _)| known == name)
    }
}

fn record(gate: &Gate, name: &str, fields: Value, write: Write) -> Result<(), Failure> {
    block_on(
        gate.append(Draft { writes: vec![write], ..Draft::new("legal_hold", name, gate.now(), fields) }),
    )?;
    Ok(())
}
