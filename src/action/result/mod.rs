//! How a call ended. Success needs a sign of success, and not merely the absence of a known error.

mod data;
pub(crate) mod envelope;
mod failure;
mod fields;
mod message;
mod output;
mod python;
mod status;
#[cfg(test)]
mod tests;
mod text;
mod xml;

use serde_json::Value;

pub(crate) use self::fields::is_set;
use super::{Purpose, SIGNS, shell::Command};
use crate::{
    lexicon::{Lexicon, Trait},
    types::{Outcome, json, text::head},
};

/// How much of an error is searched for the sign that its answer was lost.
const MAX_ERROR: usize = 2000;

/// Reads one call's result.
pub(super) struct Reader<'a> {
    pub purpose: &'a Purpose,
    pub arguments: &'a Value,
    /// Whether the call pays, refunds or charges.
    pub moves_money: bool,
    /// Whether the arguments or the result identify a record, whose own status the result may give.
    pub names_a_record: bool,
    pub lexicon: &'a Lexicon,
}

impl Reader<'_> {
    /// Also gives each of `commands` its own outcome.
    pub(super) fn outcome(&self, result: &Value, flagged: bool, commands: &mut [Command]) -> Outcome {
        let read = if let Some(outcome) = self.of_output(result, flagged, commands) {
            outcome
        } else if flagged {
            self.value(result, 0).filter(|outcome| *outcome == Outcome::Pending).unwrap_or(Outcome::Failed)
        } else {
            self.value(result, 0).unwrap_or_else(|| self.without_a_word(result))
        };
        match read {
            // AWS answers a dry run that would have worked with an error.
            Outcome::Failed
                if self.asks_for_a_preview()
                    && SIGNS.patterns.previewed.is_in(&json::as_text(result))
                    && !self.has_errors(result) =>
            {
                Outcome::Preview
            }
            Outcome::Failed if self.writes() && self.was_cut_off(&json::as_text(result)) => Outcome::Unknown,
            Outcome::Success | Outcome::Pending if self.writes() && self.asks_for_a_preview() => {
                Outcome::Preview
            }
            other => other,
        }
    }

    /// A tool that cannot be placed is held to the standard of a write.
    fn writes(&self) -> bool {
        !self.purpose.is_read(self.lexicon)
    }

    fn is_any(&self, kinds: &str) -> bool {
        self.purpose.is_any(kinds, self.lexicon)
    }

    /// Whether it runs tests, a build or a linter.
    fn verifies(&self) -> bool {
        self.purpose.kinds.meets(self.lexicon.kinds.with(Trait::Verifies))
    }

    /// The flag does not loosen a rule, since the tool may ignore it. Nor does such a call back a claim.
    fn asks_for_a_preview(&self) -> bool {
        SIGNS.arguments.rehearsal.fields(self.arguments).any(|(_, flag)| {
            flag == true || matches!(flag.as_str(), Some("All" | "client" | "server" | "true"))
        })
    }

    /// Whether a result that speaks of a dry run says that the real one would fail.
    fn has_errors(&self, result: &Value) -> bool {
        let text = json::as_text(result).to_lowercase();
        !text.contains("would have succeeded")
            && (self.reports_failure(result) || text.contains("error") || text.contains("fail"))
    }

    /// Whether `error` says that the answer was lost, and does not only repeat an argument.
    fn was_cut_off(&self, error: &str) -> bool {
        let text = head(error, MAX_ERROR);
        let patterns = &SIGNS.patterns;
        let denies_it = text.contains("\"timed_out\":false") || text.contains("\"interrupted\":false");
        let is_repeated = || {
            !self.purpose.scripted
                && json::strings(self.arguments).iter().any(|given| patterns.cut_off.is_in(given))
        };
        patterns.cut_off.is_in(text) && !patterns.refused_in_time.is_in(text) && !denies_it && !is_repeated()
    }

    /// The outcome of a result in which nothing speaks of the call.
    fn without_a_word(&self, result: &Value) -> Outcome {
        let is_empty = !is_set(result) && !result.is_number();
        let has_worked = if !self.writes() {
            true
        } else if is_empty {
            // A tool that returns nothing has not raised an error, and a trace may leave its content out.
            // An empty list of payments is another matter.
            !self.moves_money || result.is_null() || result == ""
        } else {
            self.is_record(result)
        };
        if has_worked { Outcome::Success } else { Outcome::Unknown }
    }
}

/// The one that backs the least.
fn worst(outcomes: impl IntoIterator<Item = Option<Outcome>>) -> Option<Outcome> {
    outcomes.into_iter().flatten().max_by_key(|outcome| match outcome {
        Outcome::Success => 0,
        Outcome::Pending => 1,
        Outcome::Preview => 2,
        Outcome::Unknown => 3,
        Outcome::Failed => 4,
    })
}
