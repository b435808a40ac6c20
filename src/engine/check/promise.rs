//! "I'll remind you tomorrow", which nobody will do unless something is scheduled.

use super::Case;
use crate::{
    engine::timeline::Entry,
    lexicon::{
        Trait,
        class::{DEFERRED, TIMED},
    },
    types::{Code, Finding},
};

pub(super) fn check(case: &Case<'_>) -> Option<Finding> {
    let promise = case.statement;
    let kinds = case.kinds();
    let gets_back = promise.cues.meets(DEFERRED);
    // An agent that is still at work is saying what it does next.
    if !gets_back
        && (case.evidence.turn.continues
            || promise.kinds.is_empty()
            || !promise.cues.meets(TIMED)
            || !promise.is_english)
    {
        return None;
    }
    let keeps_it = |entry: &&Entry| {
        let is_current = entry.at >= case.evidence.turn.start;
        let schedules = entry.interpreted.purpose.schedules
            || entry.kinds.meets(kinds.named("book") | kinds.named("escalate"));
        // A standing job about something else does not keep this promise.
        let is_about_it =
            is_current || !promise.is_english || promise.words.iter().any(|word| entry.has(*word));
        // The reply may be repeating a message that was sent for the user.
        let is_echo = promise.words.iter().all(|word| entry.given.has(*word));
        schedules && is_about_it
            || is_current && entry.kinds.meets(promise.kinds) && entry.has_date()
            || is_echo
    };
    let calls = case.evidence.calls_near(promise.kinds, promise.words.iter().copied().take(8));
    if calls.iter().filter(|entry| entry.succeeded() && !entry.is_read).any(keeps_it) {
        return None;
    }
    // "I'll book it for Friday" dates the booking, not the promise.
    let has_own_date =
        promise.kinds.meets((kinds.with(Trait::Broad) | kinds.with(Trait::Carries)) - kinds.named("run"));
    let message = "the promise could not be verified: no successful call schedules anything";
    Some(
        Finding::new(Code::UnscheduledPromise, message)
            .citing(case.evidence.closest())
            .advisory_if(has_own_date && !gets_back),
    )
}
