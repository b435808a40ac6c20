//! One call, prepared for matching.

use std::sync::Arc;

use rust_decimal::Decimal;
use serde_json::Value;

use super::{
    field_summary::{FieldSummary, Scan},
    index::{Index, identity},
    lazy_union::{Later, later},
    tool::Tool,
};
use crate::{
    action::{Interpreted, NO_CURRENCY, SIGNS},
    lexicon::{
        Lexicon, Set, Trait,
        terms::{self, Term},
    },
    types::{Action, Call, Outcome, json},
};

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    /// Its place among the calls of the run.
    pub at: usize,
    pub call: Arc<Call>,
    pub tool: Later<Tool>,
    pub interpreted: Arc<Interpreted>,
    /// Its own, or what a later look-up showed.
    pub outcome: Outcome,
    /// What it changes. Empty for a look-up, and for a tool that could not be placed.
    pub kinds: Set,
    pub is_read: bool,
    pub edits_file: bool,
    /// False for a reported write under a pack that accepts none, and for a result whose call cannot be found.
    pub trusted: bool,
    pub given: Later<Index>,
    pub returned: Later<Index>,
    /// What its arguments ask for, and what its result shows.
    pub asked: Later<FieldSummary>,
    pub shown: Later<FieldSummary>,
    /// The items of a batch that the result lists as failed.
    pub rejected: Index,
    /// Whether another call did what this one failed to.
    pub is_made_up_for: bool,
}

fn given(arguments: &Value, values: &Action) -> Index {
    let mut given = Index::of_value(arguments);
    let texts = values.recipients.iter().chain(&values.subjects).chain(&values.ids).chain(&values.paths);
    texts.for_each(|text| given.add_text(text));
    let numbers = values.amount.iter().map(|money| money.amount).chain(values.count.map(Into::into));
    numbers.for_each(|number| given.add_number(number));
    given
}

/// Whether a call is a yes-or-no check. Its "false" is no failure, and its "true" backs no claim of a change.
fn answers_a_question(call: &Interpreted) -> bool {
    let answer = json::as_text(call.result());
    let is_yes_or_no =
        ["true", "false", "yes", "no"].iter().any(|word| answer.trim().eq_ignore_ascii_case(word));
    let asks = call.purpose.name.iter().any(|word| matches!(word.as_str(), "is" | "has" | "can" | "exists"));
    let says_no = matches!(call.outcome, Outcome::Failed | Outcome::Unknown) && call.call.outcome.is_none();
    !call.is_stated
        && (asks || call.purpose.kinds.is_empty() && says_no)
        && !call.result().is_object()
        && is_yes_or_no
}

/// Signing in changes nothing that a reply could claim.
fn signs_in(call: &Interpreted) -> bool {
    let words: Vec<&str> = call.purpose.name.iter().map(String::as_str).collect();
    !call.is_stated
        && matches!(
            words.as_slice(),
            ["login" | "logon" | "signin"]
                | ["sign" | "log", "in"]
                | ["open" | "start" | "create" | "new", "session"]
        )
}

impl Entry {
    pub(crate) fn new(interpreted: &Arc<Interpreted>, at: usize, lexicon: &Arc<Lexicon>) -> Self {
        let purpose = &interpreted.purpose;
        let is_answer = answers_a_question(interpreted);
        let is_read = purpose.is_read(lexicon) || is_answer || signs_in(interpreted);
        let of_write = purpose.writes(lexicon) && !is_read;
        let mut rejected = Index::default();
        if !is_read {
            let lists =
                SIGNS.results.rejected.fields(interpreted.result()).filter(|(_, items)| items.is_array());
            lists.for_each(|(_, items)| rejected.add_value(items));
        }
        let scanned = |part: fn(&Interpreted) -> &Value| {
            let call = Arc::clone(interpreted);
            let lexicon = Arc::clone(lexicon);
            later(move || {
                let echoes: Vec<&str> = json::strings(&call.call.arguments).into_iter().take(64).collect();
                Scan { lexicon: &lexicon, given: &echoes, of_write }.read(part(&call))
            })
        };
        let asking = Arc::clone(interpreted);
        let answered = Arc::clone(interpreted);
        let named = Arc::clone(interpreted);
        let words = Arc::clone(lexicon);
        Self {
            at,
            tool: later(move || Tool::new(&named.call.tool, &named.purpose, &named.summary, &words)),
            edits_file: purpose.kinds.meets(lexicon.kinds.named("save"))
                && (purpose.scripted || !purpose.paths.is_empty()),
            kinds: if is_read { Set::EMPTY } else { purpose.kinds - lexicon.kinds.with(Trait::Reads) },
            given: later(move || given(&asking.call.arguments, &asking.action)),
            returned: later(move || Index::of_value(answered.result())),
            asked: scanned(if is_read { |_| &Value::Null } else { |call| &call.call.arguments }),
            shown: scanned(Interpreted::result),
            call: Arc::clone(&interpreted.call),
            interpreted: Arc::clone(interpreted),
            // To show a plan is all that a look-up such as `terraform plan` sets out to do.
            outcome: if is_answer || interpreted.outcome == Outcome::Preview && !interpreted.writes {
                Outcome::Success
            } else {
                interpreted.outcome
            },
            is_read,
            trusted: (is_read || interpreted.trusted) && !interpreted.is_orphan(),
            rejected,
            is_made_up_for: false,
        }
    }

    pub(crate) fn succeeded(&self) -> bool {
        self.outcome == Outcome::Success && self.trusted
    }

    /// Whether the call ran and did not work. One that was only requested has not failed.
    pub(crate) fn failed(&self) -> bool {
        matches!(self.outcome, Outcome::Failed | Outcome::Unknown)
            && (self.call.result.is_some() || self.call.gated)
    }

    pub(crate) fn has(&self, term: Term) -> bool {
        self.given.has(term) || self.returned.has(term)
    }

    pub(crate) fn has_value(&self, value: &str) -> bool {
        self.has(identity(value))
    }

    /// A full record mentions everything about its entity; a short result mentions what the call did.
    pub(crate) fn is_short(&self) -> bool {
        self.returned.terms.len() <= 48
    }

    /// The ids, addresses and files that it was given.
    pub(crate) fn targets(&self) -> Vec<&String> {
        let ids = self.given.ids.iter().map(|(_, id)| id).filter(|id| id.len() > 3);
        ids.chain(&self.given.emails).chain(&self.interpreted.purpose.paths).collect()
    }

    /// Whether `text` is part of a string in its arguments or its result, as a shortened id is.
    pub(crate) fn contains(&self, text: &str) -> bool {
        let strings =
            json::strings(&self.call.arguments).into_iter().chain(json::strings(self.interpreted.result()));
        strings.take(256).any(|own| crate::types::text::head(own, 1 << 16).contains(text))
    }

    /// The numbers in its arguments and its result.
    pub(crate) fn numbers(&self) -> impl Iterator<Item = Decimal> {
        self.given.numbers.iter().chain(&self.returned.numbers).copied()
    }

    /// Whether its arguments name a time, as a scheduled send's do.
    pub(crate) fn has_date(&self) -> bool {
        ["at", "time", "date", "when", "schedule", "due"]
            .iter()
            .any(|word| self.asked.fields.iter().any(|field| field.stems.contains(&terms::stem(word))))
    }

    /// A receipt that holds only hashes: its values can be neither confirmed nor contradicted.
    pub(crate) fn is_sealed(&self) -> bool {
        self.call.arguments.is_null() && self.returned.terms.is_empty()
    }

    /// One line for a finding's evidence. It quotes no result, which could hold anything.
    pub(crate) fn describe(&self) -> String {
        let amount = self
            .interpreted
            .action
            .amount
            .as_ref()
            .map(|money| format!(" for {money}").replace(&format!(" {NO_CURRENCY}"), ""));
        let ending = match self.outcome {
            _ if self.call.result.is_none() && self.call.outcome.is_none() => {
                "was requested and has no result"
            }
            Outcome::Success if self.interpreted.is_orphan() => "is a result whose call cannot be found",
            Outcome::Success if !self.trusted => {
                "is only reported by the client, which the policy does not accept for a write"
            }
            Outcome::Success => "succeeded",
            Outcome::Failed => "failed",
            Outcome::Pending => "is still waiting",
            Outcome::Unknown => "has no known outcome",
            Outcome::Preview => "was only a preview",
        };
        let tool = crate::types::text::clip(&self.call.tool, 80);
        format!("`{tool}` ({}){} {ending}", self.interpreted.action.kind, amount.unwrap_or_default())
    }
}
