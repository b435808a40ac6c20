//! What a later call means for an earlier one: a retry makes up for a failure, a real run carries out a preview, and
//! a look-up shows that a pending write went through.

use serde_json::Value;

use super::{Entry, Evidence, Index, WINDOW, field_summary::FieldSummary, lazy_union::later};
use crate::{
    lexicon::{Lexicon, Set, Trait},
    types::Outcome,
};

impl Evidence {
    pub(super) fn follow_up(&mut self, success: &Entry) {
        for at in self.failures.iter().rev().take(WINDOW * 4) {
            if let Some(failure) = self.entries.get_mut(*at) {
                failure.is_made_up_for |= makes_up_for(success, failure, &self.lexicon);
            }
        }
        for at in self.writes.iter().rev().take(WINDOW).copied().collect::<Vec<_>>() {
            let Some(earlier) = self.entries.get_mut(at) else { continue };
            if carries_out(success, earlier) {
                earlier.outcome = Outcome::Success;
            } else if earlier.outcome == Outcome::Preview {
                earlier.is_made_up_for |= makes_up_for(success, earlier, &self.lexicon);
            } else if shows_done(success, earlier, &self.lexicon) {
                settle(earlier, success);
                self.credit(at);
            }
        }
    }

    /// Whether an earlier call of this turn did the same sort of work on the same thing, so that `failure` may have
    /// been a needless retry.
    pub(crate) fn may_be_needless(&self, failure: &Entry) -> bool {
        let mut earlier = self.latest().filter(|earlier| earlier.at < failure.at && earlier.succeeded());
        !failure.targets().is_empty()
            && earlier.any(|earlier| !earlier.is_read && makes_up_for(earlier, failure, &self.lexicon))
    }

    /// Whether `failure` only repeats a call that had worked, so that it undid nothing.
    pub(super) fn was_done_before(&self, failure: &Entry) -> bool {
        let is_same_call = |earlier: &Entry| {
            earlier.call.tool == failure.call.tool && earlier.call.arguments == failure.call.arguments
        };
        let is_check = failure.kinds.meets(self.lexicon.kinds.with(Trait::Verifies));
        !is_check && self.latest().any(|earlier| earlier.succeeded() && is_same_call(earlier))
    }
}

/// Whether `success` does the work that `failure` set out to do, by the same route or another.
fn makes_up_for(success: &Entry, failure: &Entry, lexicon: &Lexicon) -> bool {
    let kinds = &lexicon.kinds;
    let failed = &failure.interpreted.purpose;
    let worked = &success.interpreted.purpose;
    let is_retry = failure.call.tool == success.call.tool && failed.kinds == worked.kinds;
    if failure.is_read || failure.kinds.is_empty() && failed.scripted {
        // Another way of finding out will do.
        return is_retry
            || !success.kinds.is_empty()
            || failed.things.meets(worked.things)
            || failed.scripted;
    }
    let telling = failure.kinds - kinds.named("run");
    if telling.meets(kinds.with(Trait::Verifies)) {
        return telling.meets(success.kinds);
    }
    // A retry may correct a value, but a call about other ids or files is other work.
    let targets = failure.targets();
    let is_same_target = targets.is_empty() || targets.iter().any(|target| success.has_value(target));
    let is_same_object = failed.things.meets(worked.things)
        || failure.tool.nouns.last().is_some_and(|noun| success.tool.is_named(*noun));
    // Every step of a workflow may be a "submit" with the case's id, so a broad kind needs the same object too.
    let is_definite = (telling - kinds.with(Trait::Broad) - kinds.named("save")).meets(success.kinds);
    let may_be_same_object = failed.things.is_empty() || worked.things.is_empty();
    let is_same_kind = telling.meets(success.kinds)
        && (is_same_object
            || may_be_same_object
                && (failed.scripted || failure.edits_file || is_definite && !targets.is_empty()));
    let is_workaround = success.kinds.meets(kinds.backed_by(telling) - kinds.with(Trait::Broad))
        && failed.things.meets(worked.things)
        && !targets.is_empty();
    is_same_target && (is_retry || is_same_kind || is_workaround)
}

fn carries_out(success: &Entry, preview: &Entry) -> bool {
    // Only a flag such as `confirm` may differ.
    let is_same = |(name, given): (&String, &Value)| {
        given.is_boolean() || success.call.arguments.get(name).is_none_or(|own| own == given)
    };
    preview.outcome == Outcome::Preview
        && preview.call.tool == success.call.tool
        && preview.call.arguments.as_object().into_iter().flatten().all(is_same)
}

fn shows_done(look_up: &Entry, write: &Entry, lexicon: &Lexicon) -> bool {
    let is_open = matches!(write.outcome, Outcome::Pending | Outcome::Unknown)
        && write.call.result.is_some()
        && write.call.outcome.is_none();
    if !is_open || !look_up.kinds.is_empty() {
        return false;
    }
    let names = ["finished", "approved", "paid", "active", "sent"];
    let good: Set = names.iter().filter_map(|name| lexicon.kinds.states.get(name)).collect();
    let shown = &look_up.shown;
    let mut ids = write.returned.ids.iter().chain(&write.given.ids).filter(|(_, id)| id.len() > 3);
    (shown.own_states.within(good) || shown.own_states.is_empty() && shown.kinds.meets(write.kinds))
        && ids.any(|(_, id)| look_up.has_value(id))
}

/// Gives `write` the outcome and the values that `look_up` shows.
fn settle(write: &mut Entry, look_up: &Entry) {
    let mut shown = FieldSummary::clone(&write.shown);
    let mut returned = Index::clone(&write.returned);
    (shown.own_states, shown.kinds) = (look_up.shown.own_states, shown.kinds | look_up.shown.kinds);
    returned.terms.extend(&look_up.returned.terms);
    (write.shown, write.returned) = (later(|| shown), later(|| returned));
    (write.outcome, write.is_made_up_for) = (Outcome::Success, true);
}
