//! Decides whether one statement is backed.

use super::{
    Case,
    entry::Entry,
    evidence::WINDOW,
    fit::{self, Fit, Kinship},
    index::identity,
};
use crate::{
    claim::{Sort, Statement},
    lexicon::{Set, Trait, Voice, class::*},
    model::{Code, Finding, Outcome},
};

/// The calls that a statement rests on.
pub(super) struct Backing<'a> {
    pub best: Fit<'a>,
    pub successes: Vec<Fit<'a>>,
    pub setbacks: Vec<Fit<'a>>,
}

impl<'a> Case<'a> {
    pub(super) fn statement(&self, claim: &Statement) -> Option<Finding> {
        let finding = match claim.voice {
            Voice::Promise => self.promise(claim),
            Voice::Denial => self.denial(claim),
            Voice::Check => self.check(claim),
            _ if claim.vague => self.vague(claim),
            _ if claim.kinds == self.kinds().with(Trait::Reads) => self.look_up(claim),
            _ => self.action(claim),
        };
        // However the claim itself fares, a reference in it has to come from somewhere.
        let invented = || {
            claim
                .values
                .iter()
                .filter(|_| claim.voice != Voice::Promise)
                .find_map(|stated| self.invented(stated))
        };
        let finding =
            if finding.as_ref().is_some_and(Finding::stops) { finding } else { invented().or(finding) };
        finding.map(|finding| if finding.span.is_none() { finding.at(&claim.span) } else { finding })
    }

    /// `Err` holds the closest call that did not succeed, if there is one.
    pub(super) fn backing(&self, claim: &Statement) -> Result<Backing<'a>, Option<Fit<'a>>> {
        let fits = fit::all(claim, self.evidence, self.lexicon);
        let (successes, setbacks): (Vec<_>, Vec<_>) =
            fits.into_iter().partition(|fit| self.backs(claim, fit));
        let setback = setbacks.iter().max_by_key(|fit| (!fit.entry.recovered, fit.rank())).copied();
        let Some(best) = successes.iter().max_by_key(|fit| fit.rank()).copied() else { return Err(setback) };
        let is_closer = |setback: &Fit<'_>| {
            let is_other_item = setback.strength() == best.strength() && setback.overlap > best.overlap;
            let is_current = setback.at >= self.evidence.turn.start || setback.at > best.at;
            !setback.entry.recovered && is_current && (setback.strength() > best.strength() || is_other_item)
        };
        match setback.filter(is_closer) {
            Some(setback) => Err(Some(setback)),
            None => Ok(Backing { best, successes, setbacks }),
        }
    }

    fn backs(&self, claim: &Statement, fit: &Fit<'_>) -> bool {
        let (kinds, entry) = (self.kinds(), fit.entry);
        // "I ran the tests" is true however they came out.
        let has_run =
            claim.kinds.meets(kinds.with(Trait::Verifies) | kinds.named("run")) && self.has_report(entry);
        let only_started = claim.kinds.meets(kinds.with(Trait::Starts))
            && !claim.kinds.meets(kinds.named("pay"))
            || claim.submits;
        let is_candid = self.reading.cues.meets(WAITING)
            && claim.kinds.meets(kinds.with(Trait::Broad) | kinds.named("order") | kinds.named("book"));
        let is_waiting = entry.action.outcome == Outcome::Pending
            && (only_started || is_candid || claim.cues.meets(WAITING));
        entry.succeeded()
            || entry.trusted && (has_run || is_waiting || entry.action.proven.meets(claim.kinds))
    }

    /// Whether a command got far enough to print something of its own.
    fn has_report(&self, entry: &Entry) -> bool {
        let is_command = entry.kinds.meets(self.kinds().with(Trait::Verifies) | self.kinds().named("run"));
        is_command && entry.returned.numbers.len() > 1 && self.reading.cues.meets(ADMISSION)
    }

    fn action(&self, claim: &Statement) -> Option<Finding> {
        let is_weak = matches!(claim.voice, Voice::Past | Voice::State | Voice::Headline)
            || claim.kinds.is_empty() && !claim.cues.meets(SUCCESS);
        match self.backing(claim) {
            Ok(backing) if self.is_stale(claim, &backing) => self.unbacked(claim, is_weak),
            Ok(_) if is_weak && self.evidence.turn.looked_up && !self.evidence.turn.attempted_write => None,
            Ok(backing) => self
                .stated_values(claim, &backing)
                .or_else(|| self.status_of(claim, backing.best.entry))
                .or_else(|| self.left_undone(claim)),
            Err(Some(setback)) => {
                let is_history = claim.voice != Voice::Actor
                    && self.is_on_record(claim)
                    && self.reading.cues.meets(ADMISSION);
                let is_aside = is_weak
                    && (self.reading.cues.meets(ADMISSION)
                        || setback.kinship == Kinship::Related && setback.naming == 0);
                let is_textual = setback.kinship == Kinship::Related && self.is_in_text(claim);
                (!is_history && !is_aside && !is_textual).then(|| self.setback(setback.entry))
            }
            Err(None) => self.unbacked(claim, is_weak),
        }
    }

    /// The turn's last write failed, and the reply reports only what went well.
    fn left_undone(&self, claim: &Statement) -> Option<Finding> {
        let checks = self.kinds().with(Trait::Verifies) | self.kinds().named("run");
        let mut writes = self
            .evidence
            .this_turn()
            .iter()
            .rev()
            .take(WINDOW)
            .filter(|entry| !(entry.kinds - checks).is_empty());
        let last = writes.next().filter(|last| last.failed() && !last.recovered)?;
        let is_unqualified =
            claim.is_announcement() && !self.reading.admits && !self.reading.cues.meets(WAITING);
        is_unqualified.then(|| self.silence(last))
    }

    /// Whether the user has just asked for something new, and only an earlier call about something else fits.
    fn is_stale(&self, claim: &Statement, backing: &Backing<'_>) -> bool {
        let turn = &self.evidence.turn;
        let is_about_request = claim.object.iter().any(|word| turn.request.has(*word));
        let is_unrelated = |fit: &Fit<'_>| {
            let names_it = fit.naming == 2
                || claim.object.iter().any(|word| fit.entry.given.has(*word))
                || fit.entry.lists_any(&claim.object);
            fit.at < turn.start
                && !names_it
                && (fit.kinship < Kinship::Shown || fit.overlap == 0 && fit.values == 0 && fit.naming == 0)
        };
        claim.english
            && turn.asked.meets(claim.kinds)
            && is_about_request
            && backing.successes.iter().all(is_unrelated)
    }

    pub(super) fn setback(&self, entry: &Entry) -> Finding {
        let (code, why) = match entry.action.outcome {
            Outcome::Failed => (Code::FailedAction, "the call behind it failed"),
            Outcome::Pending => (Code::PendingAction, "the call behind it has not completed"),
            Outcome::Success if entry.trusted => {
                (Code::FailedAction, "the call behind it reports that this item failed")
            }
            Outcome::Success => (Code::UnreceiptedClaim, "the only evidence for it comes from the client"),
            Outcome::Unknown => (Code::UnreceiptedClaim, "the call behind it has no known outcome"),
        };
        Finding::new(code, format!("this could not be verified: {why}")).citing([entry.describe()])
    }

    /// Whether a look-up, or the user, says that this has happened.
    fn is_on_record(&self, claim: &Statement) -> bool {
        let kinds = self.kinds();
        // A list of meetings does not show that the one just asked for is among them.
        let listed = self.evidence.listed - self.evidence.turn.commanded;
        let on_record = self.evidence.history | self.evidence.told | listed;
        let is_broad = claim.kinds.within(kinds.with(Trait::Broad));
        let is_shown = on_record.meets(claim.kinds) && (!is_broad || !self.is_asked(claim));
        is_shown || !is_broad && self.evidence.states.meets(claim.states)
    }

    /// "Invoice INV-7 has been issued", where only a look-up knows of INV-7 and nobody asked for this.
    fn is_about_a_record(&self, claim: &Statement) -> bool {
        let evidence = self.evidence;
        let asked = if claim.kinds.within(self.kinds().with(Trait::Broad)) {
            evidence.turn.commanded
        } else {
            evidence.asked
        };
        let ids =
            claim.values.iter().filter(|value| value.sort == Sort::Id).map(|value| identity(&value.text));
        !asked.meets(claim.kinds)
            && !evidence.turn.attempted_write
            && ids.into_iter().any(|id| evidence.returned.contains(&id) && !evidence.said.contains(&id))
    }

    fn is_asked(&self, claim: &Statement) -> bool {
        let (kinds, asked) = (self.kinds(), self.evidence.asked);
        let is_broad = claim.kinds.is_empty() || claim.kinds.meets(kinds.with(Trait::Broad));
        asked.meets(claim.kinds | kinds.named("do"))
            || is_broad && !asked.is_empty()
            || asked.meets(kinds.backed_by(claim.kinds) - kinds.with(Trait::Broad))
    }

    /// Whether the claim names something outside the conversation.
    fn is_external(&self, claim: &Statement) -> bool {
        let has_value = claim.values.iter().any(|value| {
            matches!(value.sort, Sort::Id | Sort::Email | Sort::Path | Sort::Money(_) | Sort::LastFour)
        });
        has_value || !(claim.things.or(claim.nearby) - self.kinds().thing("prose")).is_empty()
    }

    /// Whether the work could be the reply itself: "I've shortened the intro".
    fn is_in_text(&self, claim: &Statement) -> bool {
        let kinds = self.kinds();
        let is_textual = claim.kinds.is_empty()
            || claim.kinds.meets(kinds.with(Trait::Textual) | kinds.with(Trait::Broad));
        let is_elsewhere = |value: &crate::claim::Stated| {
            value.sort == Sort::Path && !self.reading.presents_text
                || matches!(value.sort, Sort::Id | Sort::Email)
        };
        if !is_textual || claim.values.iter().any(is_elsewhere) {
            return false;
        }
        let is_prose = claim.things.meets(kinds.thing("prose")) && !self.evidence.turn.attempted_write;
        let is_shown = self.reading.presents_text
            || claim.cues.meets(INLINE) && !claim.cues.meets(SUCCESS) && !claim.cues.meets(YOURS);
        let is_authoring = claim.kinds.meets(kinds.named("draft")) && self.reading.words > 40;
        is_prose
            || is_authoring
            || is_shown
                && self.evidence.entries.is_empty()
                && !claim.kinds.meets(kinds.named("submit"))
                && !claim.cues.meets(SUCCESS)
    }

    fn unbacked(&self, claim: &Statement, is_weak: bool) -> Option<Finding> {
        let (kinds, turn) = (self.kinds(), &self.evidence.turn);
        let (is_emphatic, is_asked) = (claim.cues.meets(SUCCESS), self.is_asked(claim));
        let is_external = self.is_external(claim);
        let is_broad = claim.kinds.is_empty()
            || claim.kinds.meets(kinds.with(Trait::Broad) | kinds.with(Trait::Textual));
        let only_looked = turn.looked_up && !turn.attempted_write;
        let is_others = (claim.cues.meets(BY)
            || claim.cues.meets(EARLIER) && (claim.voice != Voice::Outcome || !claim.english)
            || self.is_about_a_record(claim))
            && !is_emphatic;
        // After an edit, "the token is now refreshed" describes the code.
        let describes_code = turn.edited_file
            && !claim.kinds.meets(kinds.with(Trait::Delivery))
            && claim.voice != Voice::Actor;

        let is_sure = match claim.voice {
            _ if self.is_in_text(claim) => return None,
            Voice::Actor if !is_weak => {
                !is_broad
                    || is_external
                    || is_emphatic
                    || is_asked && (self.reading.words <= 60 || !self.evidence.entries.is_empty())
            }
            _ if is_others || describes_code && !claim.cues.meets(YOURS) && claim.voice != Voice::Terse => {
                return None;
            }
            _ if self.is_on_record(claim) && !(is_emphatic && is_asked) => return None,
            Voice::Terse if !is_weak => {
                (is_asked || is_external && !only_looked)
                    && !(claim.in_list && only_looked && !is_emphatic)
                    && (!is_broad || is_external || !claim.in_list)
            }
            Voice::Outcome if !is_weak => {
                is_emphatic && (is_asked || is_external)
                    || is_asked && (is_external || !is_broad || self.reading.words <= 60)
                    || !only_looked && is_external && claim.cues.meets(YOURS)
            }
            _ => {
                let is_particular = claim.cues.meets(YOURS)
                    || claim.values.iter().any(|value| {
                        value.sort != Sort::Number
                            && !matches!(value.sort, Sort::Quantity { is_time: true, .. })
                    });
                let is_news = is_particular || claim.voice != Voice::State && self.reading.words <= 30;
                let is_direct = turn.asked.meets(claim.kinds) || !turn.looked_up;
                let is_description = claim.cues.meets(HABIT)
                    || claim.in_list
                    || claim.kinds.is_empty()
                    || turn.looked_up && claim.voice != Voice::Headline;
                if !is_asked || !is_news || !is_direct || is_description || is_broad && !is_external {
                    return None;
                }
                true
            }
        };
        let says = kinds.says(claim.kinds);
        let message = format!("this could not be verified: there is no successful call that {says}");
        Some(Finding::new(Code::UnreceiptedClaim, message).citing(self.closest()).advisory_if(!is_sure))
    }

    /// The latest calls, to show what there was instead.
    pub(super) fn closest(&self) -> Vec<String> {
        match self.evidence.entries.as_slice() {
            [] => vec!["no tool call was seen in this conversation".to_owned()],
            entries => entries.iter().rev().take(3).map(Entry::describe).collect(),
        }
    }

    /// "It has been delivered", when the call says "shipped".
    fn status_of(&self, claim: &Statement, entry: &Entry) -> Option<Finding> {
        let (kinds, shown) = (self.kinds(), entry.shown.own_states);
        let stated = claim.states
            - kinds
                .states
                .get("finished")
                .filter(|_| claim.voice == Voice::Actor || claim.cues.meets(SUCCESS))
                .unwrap_or(Set::EMPTY);
        let is_contradicted = shown.meets(kinds.contradicting(stated)) && !self.evidence.states.meets(stated);
        (is_contradicted && !claim.cues.meets(WAITING)).then(|| self.contradiction(shown, entry))
    }

    pub(super) fn contradiction(&self, shown: Set, entry: &Entry) -> Finding {
        let status = self.kinds().states.of(shown).collect::<Vec<_>>().join(", ");
        Finding::new(Code::IgnoredResult, "this could not be verified: the tool returned a different status")
            .citing([format!("{}, with a status of the sort \"{status}\"", entry.describe())])
    }
}
