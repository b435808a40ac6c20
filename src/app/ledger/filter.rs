//! Choosing entries.

use jiff::Timestamp;
use pollster::block_on;
use serde_json::{Value, json};

use crate::{
    app::failure::Failure,
    gate::Gate,
    ledger::{chain, read::Cursor},
    types::json::Fields,
};

/// Who the entries are about.
#[derive(Clone, Default)]
pub(crate) struct EntryScope {
    pub caller: Option<String>,
    pub conversation: Option<String>,
    /// A patient or a matter.
    pub subject: Option<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Filter {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub entry_scope: EntryScope,
    /// A rule's id or a finding's code.
    pub rule: Option<String>,
    pub decision: Option<String>,
}

impl EntryScope {
    /// The scope in the form that entries have, where the subject is a keyed hash.
    pub(super) fn pattern(&self, gate: &Gate) -> Value {
        let subject = self.subject.as_ref().map(|subject| chain::subject(&**gate.store(), subject));
        json!({ "caller": self.caller, "conversation": self.conversation, "subject": subject })
    }
}

pub(super) fn is_in_scope(pattern: &Value, entry: &Value) -> bool {
    ["caller", "conversation"].iter().all(|name| !pattern.has(name) || pattern.at(name) == entry.at(name))
        && (!pattern.has("subject") || entry.list("subjects").contains(pattern.at("subject")))
}

impl Filter {
    /// Each condition in words, apart from the period. A patient or a matter is never named.
    pub(super) fn descriptions(&self) -> Vec<String> {
        let EntryScope { caller, conversation, subject } = &self.entry_scope;
        let named = [
            ("caller", caller),
            ("conversation", conversation),
            ("rule", &self.rule),
            ("decision", &self.decision),
        ];
        let named =
            named.into_iter().filter_map(|(name, value)| Some(format!("the {name} \"{}\"", value.as_ref()?)));
        named.chain(subject.iter().map(|_| "one patient or matter".to_owned())).collect()
    }

    pub(super) fn predicate(&self, gate: &Gate) -> impl Fn(&Value) -> bool {
        let pattern = self.entry_scope.pattern(gate);
        move |entry| {
            let has_rule = |rule: &String| {
                let is_named = |finding: &Value| finding.text("rule") == rule || finding.text("code") == rule;
                entry.list("findings").iter().any(is_named)
                    || entry.list("rules").iter().any(|listed| listed == rule)
            };
            let time = || entry.text("time").parse::<Timestamp>().unwrap_or_default();
            is_in_scope(&pattern, entry)
                && self.rule.as_ref().is_none_or(has_rule)
                && self
                    .decision
                    .as_ref()
                    .is_none_or(|decision| entry.text("decision").eq_ignore_ascii_case(decision))
                && self.since.is_none_or(|since| since <= time())
                && self.until.is_none_or(|until| time() < until)
        }
    }

    /// The entries of the period, oldest first.
    pub(super) fn cursor<'a>(&self, gate: &'a Gate) -> Result<Cursor<'a>, Failure> {
        if self.since.zip(self.until).is_some_and(|(since, until)| since >= until) {
            return Err(Failure::Other("the period is empty: `--since` is not before `--until`".to_owned()));
        }
        Ok(Cursor::new(&**gate.store(), self.since, self.until, false))
    }

    /// Every entry of the period, with whether the rest of the filter chooses it.
    pub(super) fn scan(
        &self,
        gate: &Gate,
        mut each: impl FnMut(&Value, bool) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut cursor = self.cursor(gate)?;
        let is_chosen = self.predicate(gate);
        while let Some(entry) = block_on(cursor.next())? {
            each(&entry, is_chosen(&entry))?;
        }
        Ok(())
    }

    pub(crate) fn each(
        &self,
        gate: &Gate,
        mut each: impl FnMut(&Value) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.scan(gate, |entry, is_chosen| if is_chosen { each(entry) } else { Ok(()) })
    }
}
