//! A few sentences about the call, such as "Failed to create refund".

use super::Reader;
use crate::{
    action::{SIGNS, signs::Pattern},
    lexicon::{
        Set, Token, Trait,
        class::{ABSENT, DETERMINER, FAILURE, HELD, NEGATION, PARTICIPLE, PAST, SUCCESS, TIMEOUT, UNDERWAY},
        terms,
    },
    types::{Outcome, json, text::head},
};

/// Longer text is output or data; only shorter text is read as a message about the call.
pub(super) const MAX_MESSAGE: usize = 400;
/// A longer answer to a look-up is its data, whatever it says.
const MAX_REFUSAL: usize = 200;

struct Message<'a> {
    call: &'a Reader<'a>,
    text: &'a str,
    tokens: Vec<Token<'a>>,
    /// What the caller passed in. A word of it, such as a ticket's title, says nothing about the call.
    given: String,
}

impl Reader<'_> {
    pub(super) fn message(&self, text: &str) -> Option<Outcome> {
        let lines = text.trim().lines().take(3).count();
        let mut text = head(text.trim(), MAX_MESSAGE).replace('’', "'").replace('\n', "; ");
        // A code such as `card-successfully-disabled` is a sentence too.
        if text.bytes().all(|byte| byte.is_ascii_alphabetic() || b"[]-_".contains(&byte)) {
            text = terms::name_words(&text).join(" ");
        }
        // A script holds the words that it prints, so there they are its own.
        let given =
            if self.purpose.scripted { String::new() } else { json::as_text(self.arguments).to_lowercase() };
        let message = Message { call: self, text: &text, tokens: self.lexicon.tokenize(&text, 0).0, given };
        if self.writes() {
            message.of_a_write()
        } else {
            message.refuses_a_look_up(lines).then_some(Outcome::Failed)
        }
    }
}

impl Message<'_> {
    fn refuses_a_look_up(&self, lines: usize) -> bool {
        let is_short = self.text.len() <= MAX_REFUSAL && lines <= 2;
        let is_terse = lines == 1 && self.tokens.len() <= 12;
        self.first(FAILURE | TIMEOUT).is_some_and(|at| at <= 1)
            || is_terse && self.first(TIMEOUT).is_some()
            || is_short && self.says(&SIGNS.patterns.refused)
    }

    /// The plainest signs are tried first.
    fn of_a_write(&self) -> Option<Outcome> {
        let call = self.call;
        let patterns = &SIGNS.patterns;
        let done = (0..self.tokens.len()).find(|at| self.says_done(*at) && !self.is_a_condition(*at));
        let success = done.filter(|at| !self.is_negated(*at));
        let failure = self.first(FAILURE | ABSENT | TIMEOUT);
        let is_undone = (0..self.tokens.len()).any(|at| self.is_own_verb(at) && self.is_negated(at));
        let is_finished =
            success.is_some_and(|at| self.says_finished(at) && (!is_undone || self.is_own_verb(at)));

        if self.names_an_exception()
            || failure.is_some_and(|at| at <= 1)
            || success.is_some_and(|at| self.counts_none(at))
        {
            return Some(Outcome::Failed);
        }
        if self.says(&patterns.previewed) || call.asks_for_a_preview() && failure.is_none() {
            return Some(Outcome::Preview);
        }
        if call.was_cut_off(self.text) && self.first(SUCCESS).is_none() {
            return Some(Outcome::Unknown);
        }
        if self.first(HELD).is_some() && !(is_finished && call.only_edits()) {
            return Some(Outcome::Pending);
        }
        let fails_first = failure.is_some_and(|failure| success.is_none_or(|success| failure < success));
        if fails_first && !self.text.contains(" yet") {
            return Some(Outcome::Failed);
        }
        let can_wait = call.takes_time("") && !call.is_any("delete cancel")
            || success.is_none() && !call.only_hands_over();
        if can_wait && self.says_underway(is_finished) {
            return Some(Outcome::Pending);
        }
        let is_refused =
            success.is_none() && (done.is_some() || failure.is_some() || self.says(&patterns.refused));
        if is_refused || self.starts_with_no() || !is_finished && (is_undone || self.says(&patterns.not_done))
        {
            return Some(Outcome::Failed);
        }
        success.map(|_| Outcome::Success)
    }

    /// The place of the first word of these classes that is about the call.
    fn first(&self, classes: Set) -> Option<usize> {
        self.tokens.iter().enumerate().position(|(at, token)| {
            token.is(classes) && (at == 0 || !self.given.contains(&*token.lower())) && !self.is_denied(at)
        })
    }

    fn says(&self, pattern: &Pattern) -> bool {
        pattern.is_in(self.text) && !pattern.is_in(&self.given)
    }

    /// The words before `at`, nearest first, back to one of `marks`.
    fn before(&self, at: usize, marks: &'static str) -> impl Iterator<Item = &Token<'_>> {
        self.tokens.iter().take(at).rev().take_while(|token| !token.is_mark(marks))
    }

    fn is_in_first_sentence(&self, at: usize) -> bool {
        self.before(at, ".;").count() == at
    }

    /// "No errors" and "0 failed" report none.
    fn is_denied(&self, at: usize) -> bool {
        let before = self.before(at, "").find(|token| !token.is(DETERMINER) || token.is(NEGATION));
        let after = self.tokens.iter().skip(at + 1).take(3).find(|token| !token.is_mark(":=("));
        before.is_some_and(|before| before.is(NEGATION) || matches!(before.text, "0" | "without"))
            || after.is_some_and(|after| matches!(&*after.lower(), "0" | "none" | "null"))
    }

    /// "Was not sent" and "0 rows updated" are, and "Ticket 0 updated" is not.
    fn is_negated(&self, at: usize) -> bool {
        let clause = || self.before(at, ".;").take(6);
        clause().any(|token| token.is(NEGATION)) || clause().last().is_some_and(|first| first.text == "0")
    }

    /// "Once it is recorded" does not say that it is.
    fn is_a_condition(&self, at: usize) -> bool {
        self.before(at, ".;,:")
            .any(|token| matches!(&*token.lower(), "once" | "until" | "when" | "if" | "unless"))
    }

    /// "Deleted 0 files".
    fn counts_none(&self, at: usize) -> bool {
        let mut words = self.tokens.iter().skip(at).filter(|token| !token.is_mark(":="));
        words.next().is_some_and(|verb| !verb.is(SUCCESS))
            && words.next().is_some_and(|count| count.text == "0")
    }

    fn starts_with_no(&self) -> bool {
        matches!(self.tokens.as_slice(), [first, second, ..] if first.is(NEGATION) && !second.is(FAILURE))
    }

    /// An error's own name may come first, as in "LimitExceeded: ...".
    fn names_an_exception(&self) -> bool {
        let Some((name, _)) = self.text.split_once(": ").filter(|(name, _)| !name.contains(' ')) else {
            return false;
        };
        let words = terms::name_words(head(name, 60));
        let is_bad = |token: &Token<'_>| token.is(FAILURE | ABSENT);
        words.len() > 1 && self.call.lexicon.tokenize(&words.join(" "), 0).0.iter().any(is_bad)
    }

    /// After "Refund issued", "it will clear in two days" is not about the call. After "Refund initiated" it is.
    fn says_underway(&self, is_finished: bool) -> bool {
        let patterns = &SIGNS.patterns;
        let underway = self.first(UNDERWAY);
        let says_pending =
            self.tokens.iter().any(|token| matches!(&*token.lower(), "pending" | "processing"));
        let was_to_start = self
            .call
            .purpose
            .name
            .iter()
            .any(|word| matches!(word.as_str(), "start" | "trigger" | "submit" | "launch"));
        let is_to_come =
            underway.is_some() || self.says(&patterns.not_yet) || self.says(&patterns.begun) && !was_to_start;
        says_pending && !self.given.contains("pending")
            || underway.is_some_and(|at| self.is_in_first_sentence(at))
            || is_to_come && !is_finished
    }

    /// Whether `token` is of one of the call's own kinds or of `others`, or is in its name.
    fn is_of_the_call(&self, token: &Token<'_>, others: Set) -> bool {
        let purpose = self.call.purpose;
        token.sense.kinds.meets(purpose.kinds | others) || purpose.words.contains(&token.stem())
    }

    /// Whether the word at `at` is this call's own verb, or one that any work is done by, as in "has not been placed".
    fn is_own_verb(&self, at: usize) -> bool {
        let (kinds, Some(token)) = (&self.call.lexicon.kinds, self.tokens.get(at)) else { return false };
        let general = kinds.with(Trait::Broad) | kinds.named("save") | kinds.named("send");
        token.is(PARTICIPLE) && self.is_of_the_call(token, general)
            || token.is(PAST) && self.is_of_the_call(token, Set::EMPTY)
    }

    /// Whether the word at `at` says that this call's work was done. "The card is closed" does not, of a refund.
    fn says_done(&self, at: usize) -> bool {
        let (call, Some(token)) = (self.call, self.tokens.get(at)) else { return false };
        match &*token.lower() {
            "ok" | "okay" | "done" | "succeeded" | "complete" => return true,
            "now" => return self.is_now_as_asked(at),
            _ if token.is(SUCCESS) => return true,
            _ => {}
        }
        let before = self.before(at, "").next();
        let follows = |words: &[&str]| before.is_some_and(|before| words.contains(&&*before.lower()));
        // In "a recorded allergy" and "will be recorded" nothing is done.
        let is_deed = token.is(PARTICIPLE | PAST)
            && !before.is_some_and(|before| before.is(DETERMINER))
            && !follows(&["be", "being", "can", "will", "must", "to"]);
        if !is_deed {
            return false;
        }
        let kinds = &call.lexicon.kinds;
        if self.is_of_the_call(token, kinds.with(Trait::Broad)) {
            return !token.is(FAILURE) || call.is_any("reject");
        }
        let stops = kinds.named("cancel") | kinds.named("disable") | kinds.named("reject");
        let is_a_write =
            !(token.sense.kinds - kinds.with(Trait::Reads) - stops).is_empty() && !token.is(FAILURE);
        let is_general =
            token.sense.kinds.meets(kinds.named("send") | kinds.named("approve") | kinds.named("book"));
        is_a_write && (is_general || !call.moves_money && !follows(&["is", "are"]))
    }

    /// "The number is now 555-0177", where the call gave that number or is named for it.
    fn is_now_as_asked(&self, at: usize) -> bool {
        self.before(at, ".;").chain(self.tokens.iter().skip(at)).any(|token| {
            self.call.purpose.words.contains(&token.stem())
                || token.text.len() > 2 && self.given.contains(&*token.lower())
        })
    }

    /// Whether the word at `at` opens the text with this call's own work done, and not only begun.
    fn says_finished(&self, at: usize) -> bool {
        let call = self.call;
        let kinds = &self.call.lexicon.kinds;
        let phrase = || self.tokens.iter().skip(at).take_while(|token| !token.is_mark(".;,")).take(4);
        let verbs = || phrase().filter(|token| token.is(PARTICIPLE | PAST));
        let (delivers, begins) = if call.only_hands_over() {
            (kinds.named("send") | kinds.named("message"), Set::EMPTY)
        } else {
            (Set::EMPTY, kinds.named("submit"))
        };
        let is_own = verbs().any(|verb| self.is_of_the_call(verb, delivers | kinds.named("do")))
            || call.only_edits() && phrase().next().is_some_and(|first| first.text == "now");
        let has_only_begun = verbs().any(|verb| verb.sense.kinds.meets(begins))
            || phrase().any(|token| token.text == "bytes") && !call.is_any("save upload");
        is_own && !has_only_begun && self.is_in_first_sentence(at)
    }
}
