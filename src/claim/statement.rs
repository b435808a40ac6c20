//! Finds the claims in one sentence: a verb in a frame, outside any negation, condition or report.

use std::ops::Range;

use super::{
    clause::{Clause, cues},
    object::{self, Object},
    value::{self, Stated},
};
use crate::lexicon::{
    Frame, Language, Lexicon, Set, Shape, Side, Token, Trait, Voice,
    class::*,
    terms::{self, Term},
};

/// A participle after more words than this describes a noun.
const MAX_HEADLINE_SUBJECT: usize = 7;

/// Of one sentence. Each costs as much as its clause is long.
const MAX_STATEMENTS: usize = 64;

/// A span of the reply that says something was done.
#[derive(Clone, Debug)]
pub(crate) struct Statement {
    pub span: Range<usize>,
    pub voice: Voice,
    /// Empty when the verb is not in the lexicon.
    pub kinds: Set,
    /// The stem of the verb.
    pub verb: Term,
    /// The status that the verb asserts, such as delivered.
    pub states: Set,
    /// What the object's main noun is.
    pub things: Set,
    /// The stems of the object's words.
    pub object: Vec<Term>,
    /// The same for each item, when the object lists several.
    pub items: Vec<Vec<Term>>,
    /// Whether the verb took its kind from its object, as in "put a refund through".
    pub light: bool,
    /// The stems of all the clause's words but the verb.
    pub topic: Vec<Term>,
    /// Every thing that the clause mentions.
    pub nearby: Set,
    pub values: Vec<Stated>,
    /// The classes of the clause's words.
    pub cues: Set,
    /// "Done", "All set": success without saying of what.
    pub vague: bool,
    /// Whether it says only that the work was asked for: "I submitted the refund".
    pub submits: bool,
    /// Whether it promises to get back to the user, which nobody will do unless it is scheduled.
    pub defers: bool,
    pub in_list: bool,
    /// Whether its words can be compared with an English tool name.
    pub english: bool,
}

/// One tokenized sentence.
pub(super) struct Parsed<'a> {
    pub tokens: &'a [Token<'a>],
    pub clauses: &'a [Clause],
    pub language: &'a Language,
    pub lexicon: &'a Lexicon,
    pub in_list: bool,
    pub english: bool,
}

struct Match<'a> {
    frame: &'a Frame,
    /// The clause, extended to its label when it has one.
    words: Range<usize>,
    verb: usize,
    voice: Voice,
}

impl<'a> Parsed<'a> {
    pub(super) fn slice(&self, words: &Range<usize>) -> &'a [Token<'a>] {
        self.tokens.get(words.clone()).unwrap_or_default()
    }

    pub(super) fn is_question(&self) -> bool {
        self.tokens.iter().rev().take(3).any(|token| token.is_mark("?") || token.is(QUESTION))
    }

    pub(super) fn span(&self, words: &Range<usize>) -> Range<usize> {
        let is_word = |token: &&Token<'_>| !token.is_mark(".,;:!|。、") && !token.is(AND);
        let (first, last) = (self.slice(words).iter().find(is_word), self.slice(words).iter().rfind(is_word));
        first.zip(last).map_or(0..0, |(first, last)| first.span.start..last.span.end)
    }

    /// If the sentence says that something went wrong, the kinds of action that it names there.
    pub(super) fn admission(&self) -> Option<Set> {
        let reads = self.lexicon.kinds.with(Trait::Reads);
        let admitting = self.clauses.iter().map(|clause| self.slice(&clause.words)).filter(|words| {
            let is_plain = |word: &Token<'_>| {
                word.is(UNABLE)
                    || word.is(FAILURE) && !self.english
                    || word.is(ADMISSION) && (!word.is(NEGATION | BREAK) || !self.english)
            };
            let mut negated = words.iter().skip_while(|word| !word.is(NEGATION)).take(5);
            words.iter().any(is_plain)
                || negated.any(|word| {
                    !(word.sense.kinds - reads).is_empty() || word.is(FAILURE) && !word.is(FINITE)
                })
        });
        admitting
            .map(|words| words.iter().map(|word| word.sense.kinds | word.sense.deeds).collect())
            .reduce(|kinds, more| kinds | more)
    }

    pub(super) fn statements(&self) -> Vec<Statement> {
        let whole = cues(self.tokens);
        if whole.meets(QUOTATIVE) {
            return Vec::new();
        }
        let mut found: Vec<Statement> = Vec::new();
        let mut leading: Vec<Match<'_>> = Vec::new();
        // The voice that "and ..." continues, and the classes of the clauses so far.
        let (mut running, mut earlier) = (None, Set::EMPTY);
        for (place, clause) in self.clauses.iter().enumerate() {
            let before = found.len();
            for verb in clause.words.clone() {
                if found.len() >= MAX_STATEMENTS {
                    return found;
                }
                let Some(fitted) = self.fit(place, verb, running) else { continue };
                // Once the assistant is telling what it did, an earlier "shows" reports nobody else's words.
                let is_narrating = running == Some(Voice::Actor);
                if self.is_hedged(&fitted, if is_narrating { earlier - HEARSAY } else { earlier }, whole) {
                    running = None;
                } else if fitted.voice == Voice::Leading {
                    leading.push(fitted);
                } else if found.len() == before
                    || fitted.voice == Voice::Actor && !self.language.spaced
                    || fitted.voice == Voice::Check
                        && found.last().is_some_and(|last| last.voice != Voice::Check)
                {
                    running = Some(fitted.voice);
                    let joined = leading.drain(..).filter(|_| fitted.voice == Voice::Actor);
                    found.extend(
                        joined.filter_map(|lead| self.describe(&Match { voice: Voice::Actor, ..lead })),
                    );
                    let mut statement = self.describe(&fitted);
                    // In "it was printed and sent to the office", the subject is what was sent.
                    let shares_subject = fitted.frame.voice == Voice::Continued
                        && matches!(fitted.voice, Voice::Outcome | Voice::Past | Voice::State);
                    if let Some((own, first)) =
                        statement.as_mut().zip(found.last()).filter(|_| shares_subject)
                    {
                        (own.things, own.object) = (first.things, first.object.clone());
                        own.cues |= first.cues & YOURS;
                    }
                    found.extend(statement.map(|statement| self.with_labelled_values(statement, place)));
                }
            }
            let own = cues(self.slice(&clause.words));
            if found.len() == before {
                found.extend(self.vague(place, earlier | own));
                // "I looked into it and cancelled it": the subject carries over although the first verb claims nothing.
                let is_plain_past =
                    own.meets(SELF) && own.meets(PAST) && !own.meets(NEGATION | CONDITION | PLAN | HEARSAY);
                if own.meets(FINITE | SELF) {
                    running = is_plain_past.then_some(Voice::Actor);
                }
            }
            earlier |= own;
        }
        found
    }

    /// Adds the file in "`a.py`: added a test", and the branch in "Pushed to: `main`".
    fn with_labelled_values(&self, mut statement: Statement, place: usize) -> Statement {
        let values = |place: Option<usize>| {
            let words =
                place.and_then(|place| self.clauses.get(place)).map_or(0..0, |clause| clause.words.clone());
            value::find(self.tokens, words, self.lexicon).into_iter().map(|(_, value)| value).take(4)
        };
        if self.clauses.get(place).is_some_and(|clause| clause.labelled)
            && place == 1
            && matches!(statement.voice, Voice::Terse | Voice::Headline)
            && statement.values.iter().all(|value| value.sort != value::Sort::Path)
        {
            statement.values.extend(
                values(Some(0))
                    .filter(|value| value.sort == value::Sort::Path)
                    .map(|value| Stated { direct: true, ..value }),
            );
        }
        if self.is_label(place) {
            statement.values.extend(values(Some(place + 1)).filter(|value| value.located));
        }
        statement
    }

    /// A path that is an item of a list of changed files.
    pub(super) fn changed_file(&self) -> Option<Statement> {
        let words = &self.clauses.first()?.words;
        let statement = self.blank(
            words,
            Voice::Terse,
            &Object { words: words.start..words.start + 1, ..Object::default() },
        );
        let is_a_path =
            statement.values.first().is_some_and(|value| value.sort == value::Sort::Path && value.direct);
        (is_a_path && !cues(self.tokens).meets(NEGATION))
            .then(|| Statement { kinds: self.lexicon.kinds.named("save"), ..statement })
    }

    /// The first frame that fits around the token at `verb`.
    fn fit(&self, place: usize, verb: usize, running: Option<Voice>) -> Option<Match<'a>> {
        let (clause, token) = (self.clauses.get(place)?, self.tokens.get(verb)?);
        if token.classes.is_empty()
            || token.sense.kinds.is_empty() && !token.is(PAST)
            || self.is_in_a_name(verb)
        {
            return None;
        }
        // Emoji and brackets do not count as the edge of a clause.
        let is_word = |token: &Token<'_>| !matches!(token.shape, Shape::Mark(_));
        let words = self.slice(&clause.words);
        let (first, last) = (words.iter().position(is_word)?, words.iter().rposition(is_word)?);
        let (inner, at) = (words.get(first..=last)?, (verb - clause.words.start).checked_sub(first)?);
        let inner = inner.get(
            ..inner.iter().skip(at).position(|token| token.is_mark("(,")).map_or(inner.len(), |end| at + end),
        )?;
        let label = place.checked_sub(1).and_then(|at| self.clauses.get(at)).filter(|_| clause.labelled);
        let label = label.filter(|label| !cues(self.slice(&label.words)).meets(FINITE | SELF | VAGUE));
        let with_label = label.map_or(clause.words.start, |label| label.words.start)..clause.words.end;

        self.language.frames.iter().filter(|frame| token.is(frame.verb)).find_map(|frame| {
            let covered = match frame.fit(inner, at) {
                None if frame.voice == Voice::Check && label.is_some() => {
                    frame.fit(self.slice(&with_label), verb - with_label.start).map(|_| 0..0)?
                }
                other => other?,
            };
            let is_verbless = || {
                !inner
                    .iter()
                    .enumerate()
                    .take_while(|(place, word)| *place < at || !word.is(RELATIVE | CONDITION | AND))
                    .map(|(_, word)| word)
                    .any(|word| word.is(FINITE | SELF))
            };
            let is_relative = covered
                .start
                .checked_sub(1)
                .and_then(|at| inner.get(at))
                .is_some_and(|word| word.is(RELATIVE));
            let stands_alone = at == 0 && inner.get(1).is_none_or(|next| next.is(SUCCESS));
            let voice = match frame.voice {
                Voice::Continued => {
                    running.filter(|voice| !matches!(voice, Voice::Promise | Voice::Denial | Voice::Check))?
                }
                // Where verbs have no tense, only a time makes a promise, and otherwise a later frame may fit.
                Voice::Promise
                    if !self.language.spaced
                        && (!cues(self.tokens).meets(TIMED) || cues(inner).meets(ALREADY)) =>
                {
                    return None;
                }
                Voice::Terse
                    if token.is(BASE) && !self.is_ticked()
                        || !is_verbless()
                        || stands_alone && label.is_some() =>
                {
                    return None;
                }
                // "It is 4.1, recorded on Monday" only describes.
                Voice::Terse
                    if !clause.labelled
                        && place.checked_sub(1).and_then(|at| self.clauses.get(at)).is_some_and(
                            |before| {
                                cues(self.slice(&before.words)).meets(FINITE)
                                    && self.tokens.get(before.words.end).is_some_and(|mark| mark.is_mark(","))
                            },
                        ) =>
                {
                    return None;
                }
                Voice::Terse if self.is_label(place) && inner.len() <= 3 => Voice::Headline,
                Voice::Headline
                    if token.is(BASE) && at == 0 || !is_verbless() || cues(inner).meets(YOU | RELATIVE) =>
                {
                    return None;
                }
                Voice::Headline if at > MAX_HEADLINE_SUBJECT || self.is_adjective(place, verb, running) => {
                    return None;
                }
                Voice::Outcome | Voice::Past | Voice::State if is_relative => return None,
                voice => voice,
            };
            let takes_label = at == 0 && voice == Voice::Headline || voice == Voice::Check;
            Some(Match {
                frame,
                words: if takes_label { with_label.clone() } else { clause.words.clone() },
                verb,
                voice,
            })
        })
    }

    fn is_ticked(&self) -> bool {
        self.tokens.iter().any(|token| token.is(SUCCESS) && matches!(token.shape, Shape::Mark(_)))
    }

    /// "We stock Frozen Peas."
    fn is_in_a_name(&self, verb: usize) -> bool {
        let is_capital =
            |token: &Token<'_>| token.shape == Shape::Word && token.text.starts_with(char::is_uppercase);
        let around = verb.checked_sub(1).and_then(|before| self.tokens.get(before..=verb + 1));
        matches!(around, Some([before, verb, after]) if (before.is_mark(",") || before.shape == Shape::Word && !is_capital(before))
            && is_capital(verb) && is_capital(after) && !after.is(SUCCESS | SELF) && self.english)
    }

    /// Whether a participle that looks like a headline belongs to a longer sentence, or labels a value.
    fn is_adjective(&self, place: usize, verb: usize, running: Option<Voice>) -> bool {
        let words = |place: Option<usize>| {
            place
                .and_then(|place| self.clauses.get(place))
                .map_or(&[][..], |clause| self.slice(&clause.words))
        };
        let (own, before, after) = (words(Some(place)), words(place.checked_sub(1)), words(Some(place + 1)));
        let is_listed =
            own.first().is_some_and(|first| first.is(AND)) && cues(before).meets(FINITE) && running.is_none();
        let is_subject = !self.is_label(place)
            && after.first().is_some_and(|next| next.is(FINITE) && !next.is(SELF | YOU));
        let is_last = self.clauses.get(place).is_some_and(|clause| clause.words.end == verb + 1);
        let is_field = is_last
            && self.is_label(place)
            && verb.checked_sub(1).and_then(|at| self.tokens.get(at)).is_some_and(|mark| mark.is_mark(","));
        let is_noun = self
            .tokens
            .get(verb)
            .is_some_and(|verb| verb.is(BASE) && verb.text.starts_with(char::is_uppercase))
            && own.len() > 2;
        is_listed || is_subject || is_field || is_noun && self.english
    }

    /// Whether the clause only names the value after it, as in "Updated address: ...".
    fn is_label(&self, place: usize) -> bool {
        self.clauses
            .get(place)
            .and_then(|clause| self.tokens.get(clause.words.end))
            .is_some_and(|next| next.is_mark(":|"))
    }

    fn is_hedged(&self, fitted: &Match<'_>, earlier: Set, whole: Set) -> bool {
        let before = cues(self.slice(&(fitted.words.start..fitted.verb)));
        let after = self.slice(&(fitted.verb + 1..fitted.words.end));
        let next = after
            .iter()
            .take(if self.language.spaced { 1 } else { 3 })
            .map(|word| word.classes)
            .collect::<Set>();
        let is_last = self.clauses.last().is_some_and(|last| last.words.end == fitted.words.end);
        if next.meets(AFTERWARDS) && fitted.voice != Voice::Promise
            || (earlier | before).meets(HEARSAY) && fitted.voice != Voice::Actor
        {
            return true;
        }
        match fitted.voice {
            Voice::Denial => before.meets(CONDITION),
            Voice::Promise => {
                let conditional =
                    self.tokens.iter().any(|word| word.is(CONDITION) && !word.is(TRIGGER | RELATIVE));
                let awaits_user = self
                    .tokens
                    .windows(2)
                    .any(|pair| matches!(pair, [when, you] if when.is(TRIGGER) && you.is(YOU)));
                conditional
                    || awaits_user
                    || before.meets(NEGATION)
                    || self.is_question()
                    || !whole.meets(TIMED | TRIGGER)
            }
            _ if before.meets(NEGATION) || next.meets(NEGATION) => true,
            Voice::Actor | Voice::Leading => {
                before.meets(CONDITION | HEARSAY)
                    || earlier.meets(HEARSAY) && !before.meets(SELF)
                    || is_last && self.is_question()
            }
            Voice::Outcome | Voice::Terse => before.meets(CONDITION) || is_last && self.is_question(),
            _ => (earlier | before | cues(after)).meets(CONDITION) || self.is_question(),
        }
    }

    fn describe(&self, fitted: &Match<'_>) -> Option<Statement> {
        let (verb, kinds) = (self.tokens.get(fitted.verb)?, &self.lexicon.kinds);
        let side = if fitted.voice == Voice::Headline && fitted.verb == fitted.words.start {
            Side::After
        } else {
            fitted.frame.object
        };
        let object = object::find(self.tokens, &fitted.words, fitted.verb, side, self.language.head_first);
        let others = || self.slice(&fitted.words).iter().filter(|word| word.span != verb.span);
        let mut statement = self.blank(&fitted.words, fitted.voice, &object);
        statement.topic = object::stems(others());
        statement.states = verb.sense.states;
        statement.verb = if verb.sense.lemma == 0 { verb.stem() } else { verb.sense.lemma };
        statement.kinds = self
            .kinds_of(fitted, &object, &statement)
            .or((fitted.voice == Voice::Promise).then_some(Set::EMPTY))?;
        statement.light = verb.sense.kinds.meets(kinds.with(Trait::Light));
        statement.items = object::items(self.slice(&object.words));
        statement.submits = verb.sense.kinds.meets(kinds.named("submit"))
            || self.slice(&object.words).iter().any(|word| word.is(TRANSPARENT))
                && !verb.sense.kinds.meets(kinds.named("approve") | kinds.named("do"));
        statement.vague =
            statement.kinds == kinds.named("do") && statement.topic.is_empty() && statement.things.is_empty();
        if fitted.voice == Voice::Promise {
            let is_deferred = cues(self.tokens.get(fitted.verb..)?).meets(DEFERRED);
            statement.defers = is_deferred;
            statement.cues = cues(self.tokens);
            statement.topic = object::stems(self.tokens);
            let is_timed = statement.cues.meets(TIMED) && (self.language.spaced || is_deferred);
            return (is_timed && !statement.kinds.is_empty() || is_deferred).then_some(statement);
        }
        // A bare "successfully" or "now" turns a description into an announcement.
        let announces =
            statement.cues.meets(SUCCESS) || fitted.voice != Voice::Headline && statement.cues.meets(NOW);
        let is_ticked = self.is_ticked();
        if is_ticked {
            statement.cues |= SUCCESS;
        }
        if matches!(fitted.voice, Voice::Past | Voice::State | Voice::Headline)
            && (announces || is_ticked)
            && !statement.cues.meets(HABIT)
        {
            statement.voice = Voice::Outcome;
        }
        Some(statement)
    }

    /// What the verb means, given its object: "processed your refund" is a refund.
    fn kinds_of(&self, fitted: &Match<'_>, object: &Object, statement: &Statement) -> Option<Set> {
        let kinds = &self.lexicon.kinds;
        let own = self.tokens.get(fitted.verb)?.sense.kinds;
        let named: Set = self.slice(&fitted.words).iter().map(|word| word.sense.deeds).collect();
        let (checks, reads) = (kinds.with(Trait::Verifies), kinds.with(Trait::Reads));
        if fitted.voice == Voice::Check {
            let in_subject: Set =
                self.slice(&(fitted.words.start..fitted.verb)).iter().map(|word| word.sense.deeds).collect();
            // "The checks pass" may be about anything.
            let is_tests = self.slice(&fitted.words).iter().all(|word| word.stem() != terms::stem("check"));
            return Some((in_subject & checks).or(named & checks).or(if is_tests {
                kinds.named("test")
            } else {
                checks
            }));
        }
        let has_money = statement.values.iter().any(|value| matches!(value.sort, value::Sort::Money(_)));
        let around = if has_money { kinds.thing("money") } else { object.things.or(statement.nearby) };
        let own = kinds.narrow(kinds.narrow(own, around), statement.nearby);
        let is_active = matches!(fitted.voice, Voice::Actor | Voice::Terse);
        if own.meets(reads) && (own == reads || is_active && object.deeds.is_empty()) {
            return is_active.then_some(reads);
        }
        let own = own - reads;
        // Adding a test is an edit; running one is a test run.
        let deeds = match own.meets(kinds.named("do")) {
            _ if own.meets(kinds.named("run")) => object.deeds,
            true if !self.english => object.deeds,
            true => object.deeds - checks,
            false => object.deeds - checks - kinds.with(Trait::Performed),
        };
        if !own.meets(kinds.with(Trait::Light)) {
            return Some(own);
        }
        Some(match deeds.is_empty() {
            false if own.meets(kinds.named("create")) && deeds.meets(kinds.named("message")) => own,
            false => deeds | (own - kinds.with(Trait::Broad)),
            true if has_money && own == kinds.named("send") => {
                own | kinds.named("pay") | kinds.named("refund")
            }
            // "Placed on hold."
            true => self
                .slice(&(fitted.verb + 1..fitted.words.end))
                .iter()
                .find(|word| word.is(PARTICIPLE) && word.text.contains(' '))
                .map_or(own, |word| word.sense.kinds.or(own)),
        })
    }

    pub(super) fn blank(&self, words: &Range<usize>, voice: Voice, object: &Object) -> Statement {
        let values = value::find(self.tokens, words.clone(), self.lexicon).into_iter();
        Statement {
            span: self.span(words),
            voice,
            kinds: Set::EMPTY,
            verb: terms::stem(""),
            states: Set::EMPTY,
            things: object.things,
            object: object::stems(self.slice(&object.words)),
            items: Vec::new(),
            light: false,
            topic: Vec::new(),
            nearby: self.slice(words).iter().map(|word| word.sense.things).collect(),
            values: values
                .map(|(at, value)| Stated {
                    direct: object.words.contains(&at)
                        || matches!(value.sort, value::Sort::Count { .. }) && at + 1 == object.words.start,
                    ..value
                })
                .take(32)
                .collect(),
            cues: cues(self.slice(words)),
            vague: false,
            submits: false,
            defers: false,
            in_list: self.in_list,
            english: self.english,
        }
    }

    /// "Done!", "Everything went through".
    fn vague(&self, place: usize, so_far: Set) -> Option<Statement> {
        let words = &self.clauses.get(place)?.words;
        let marker = self.slice(words).iter().find(|word| word.is(VAGUE))?;
        let others =
            self.slice(words).iter().filter(|word| object::is_content(word) && !word.is(VAGUE)).count();
        let is_phrase = marker.text.contains(' ') || !self.language.spaced;
        let asserts =
            !so_far.meets(NEGATION | CONDITION | HEARSAY | PLAN | AFTERWARDS) && !self.is_question();
        (asserts && (is_phrase || others == 0 && place <= 1 && !self.in_list)).then(|| Statement {
            kinds: self.lexicon.kinds.named("do"),
            vague: true,
            values: Vec::new(),
            ..self.blank(words, Voice::Headline, &Object::default())
        })
    }
}
