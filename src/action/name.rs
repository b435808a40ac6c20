//! What a name such as `mcp__billing__createRefund` says that a call does.

use crate::lexicon::{
    Lexicon, Sense, Set, Trait,
    class::{BASE, FILLER, PREPOSITION, SCHEDULER, SUMMARY, TRANSPARENT},
    terms::{self, Term},
};

/// What is known about a call before it runs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Purpose {
    /// Empty when nothing tells.
    pub kinds: Set,
    /// The stems of the words that name the operation.
    pub words: Vec<Term>,
    /// The things that those words name.
    pub things: Set,
    /// The actions that those words name, as `list_refunds` names refunds.
    pub deeds: Set,
    /// The files that it writes.
    pub paths: Vec<String>,
    /// Whether it runs code, which can do many things in one call.
    pub scripted: bool,
    /// Whether it arranges for something to happen later.
    pub schedules: bool,
}

impl Purpose {
    pub(super) fn of_kind(kinds: Set) -> Self {
        Self { kinds, ..Self::default() }
    }

    /// Adds another step of the same call.
    pub(super) fn join(&mut self, step: Self) {
        self.kinds |= step.kinds;
        self.words.extend(step.words);
        self.things |= step.things;
        self.deeds |= step.deeds;
        self.paths.extend(step.paths);
        self.scripted |= step.scripted;
        self.schedules |= step.schedules;
    }

    pub(crate) fn writes(&self, lexicon: &Lexicon) -> bool {
        !(self.kinds - lexicon.kinds.with(Trait::Reads)).is_empty()
    }
}

fn senses<'a>(name: &str, lexicon: &'a Lexicon) -> Vec<(Term, &'a Sense)> {
    let words = terms::name_words(crate::model::text::head(name, 256));
    let mut senses = Vec::new();
    let mut rest = words.as_slice();
    while let Some((word, after)) = rest.split_first() {
        let pair = after.first().map(|next| lexicon.sense(&[word, " ", next].concat()));
        let pair = pair.filter(|sense| sense.is_noun() || is_verb(sense));
        if word.chars().any(|c| c > '\u{2e7f}') {
            senses.extend(
                lexicon.tokenize(word, 0).0.iter().map(|token| (token.stem(), lexicon.sense(token.text))),
            );
        } else {
            senses.push((terms::stem(word), pair.unwrap_or(lexicon.sense(word))));
        }
        if pair.is_some() {
            senses.extend(after.first().map(|second| (terms::stem(second), &Sense::BLANK)));
        }
        rest = after.get(usize::from(pair.is_some())..).unwrap_or_default();
    }
    senses
}

fn is_verb(sense: &Sense) -> bool {
    sense.classes.meets(BASE) && !sense.kinds.is_empty()
}

pub(super) fn read(name: &str, lexicon: &Lexicon) -> Purpose {
    let kinds = &lexicon.kinds;
    let all = senses(name, lexicon);
    let things: Set = all.iter().map(|(_, sense)| sense.things).collect::<Set>() - kinds.thing("prose");
    // The verb is in the last part of `server__tool` or `group.tool`, when that part has one.
    let last = name.rsplit("__").next().unwrap_or(name).rsplit(['.', '/', ':']).next().unwrap_or(name);
    let last = if last == name { Vec::new() } else { senses(last, lexicon) };
    let telling = if last.iter().any(|(_, sense)| is_verb(sense)) { &last } else { &all };
    let words = all
        .iter()
        .filter(|(_, sense)| !sense.classes.meets(PREPOSITION | FILLER))
        .map(|(stem, _)| *stem)
        .collect();
    let schedules = terms::name_words(name)
        .iter()
        .any(|word| lexicon.is_any(word, SCHEDULER) || lexicon.is_any(word.trim_end_matches('s'), SCHEDULER));
    let deeds = all.iter().map(|(_, sense)| sense.deeds).collect();
    Purpose {
        kinds: kinds.narrow(kinds_of(telling, things, lexicon), things),
        words,
        things,
        deeds,
        schedules,
        ..Purpose::default()
    }
}

fn kinds_of(words: &[(Term, &Sense)], things: Set, lexicon: &Lexicon) -> Set {
    let kinds = &lexicon.kinds;
    let (reads, checks) = (kinds.with(Trait::Reads), kinds.with(Trait::Verifies));
    let senses = || words.iter().map(|(_, sense)| *sense);
    if words.len() > 1
        && senses()
            .next_back()
            .is_some_and(|last| is_verb(last) && last.kinds == reads && last.lemma == terms::stem("read"))
        && !senses().any(|sense| sense.lemma == terms::stem("mark"))
    {
        return reads;
    }
    let summarises = senses().next_back().is_some_and(|last| last.classes.meets(SUMMARY));
    // "Refund" and "email" are nouns as often as verbs, so a word that can only be a verb comes first.
    let verb = match senses().position(|sense| is_verb(sense) && !sense.is_noun()) {
        Some(verb) if !summarises || verb + 1 < words.len() => verb,
        _ if summarises => return reads,
        _ => match senses().position(is_verb) {
            Some(verb) => verb,
            None => return senses().map(|sense| sense.deeds & checks).collect(),
        },
    };
    let own = senses().nth(verb).map_or(Set::EMPTY, |sense| kinds.narrow(sense.kinds, things));
    let objects = senses()
        .enumerate()
        .filter(|(at, sense)| *at != verb && sense.is_noun() && !sense.classes.meets(TRANSPARENT));
    let before_preposition = senses()
        .skip(verb + 1)
        .position(|sense| sense.classes.meets(PREPOSITION))
        .map_or(words.len(), |at| verb + 1 + at);
    let deeds = objects
        .take_while(|(at, _)| *at < before_preposition)
        .last()
        .map_or(Set::EMPTY, |(_, head)| head.deeds);
    let joined: Set = senses()
        .skip(verb + 1)
        .filter(|sense| is_verb(sense) && !sense.is_noun())
        .map(|sense| sense.kinds)
        .collect();
    if own.meets(reads) {
        // `confirm_booking` writes, and so does `find_and_replace`.
        let conjoined = words.iter().any(|(stem, _)| *stem == terms::stem("and"));
        return if conjoined {
            joined.or(reads)
        } else if own == reads {
            reads
        } else {
            (own - reads) | deeds
        };
    }
    let is_generic = own.within(kinds.named("do") | kinds.named("run"));
    match own.meets(kinds.with(Trait::Light)) {
        true if is_generic && !(deeds | joined).is_empty() => deeds.or(joined),
        true if deeds == kinds.named("draft") => deeds,
        true => own | (deeds - checks) | (joined - reads),
        false => own,
    }
}
