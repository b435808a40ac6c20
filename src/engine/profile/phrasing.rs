//! A statement's words, as a profile weighs them.

use crate::{
    claim::Feature,
    engine::{check::Case, support::weights::UNIT},
    lexicon::terms::{self, Term},
};

#[derive(Clone, Debug)]
pub(in crate::engine) struct Phrasing {
    /// The stems of its words in order, without those of its values.
    pub stems: Vec<Term>,
    pub verb: Term,
    /// The stems of its object, and whether the word lists know that as a thing, such as a card or an address.
    pub object: Vec<Term>,
    pub has_known_object: bool,
    is_framed: bool,
    /// How much it sounds like a claim to the built-in weights.
    wording: i32,
}

impl Phrasing {
    /// A report shows in the first words of its clause.
    pub(in crate::engine) const MAX_WORDS: usize = 30;

    pub(in crate::engine) fn of(case: &Case<'_>, wording: i32) -> Self {
        let statement = case.statement;
        // A script without spaces has only the words that the lexicon found in it.
        let stems =
            if case.text().chars().any(|letter| terms::is_cjk_or_above(letter) && letter.is_alphabetic()) {
                [statement.verb]
                    .into_iter()
                    .chain(statement.words.iter().copied())
                    .take(Self::MAX_WORDS)
                    .collect()
            } else {
                case.plain_words().take(Self::MAX_WORDS).map(terms::stem).collect()
            };
        Self {
            stems,
            verb: statement.verb,
            object: statement.object.clone(),
            has_known_object: !statement.things.is_empty(),
            is_framed: statement.voice.is_some(),
            wording,
        }
    }

    /// Its words and their pairs, in order of their numbers and each once. Only words that `may_use` count.
    pub(in crate::engine) fn grams(&self, may_use: impl Fn(Term) -> bool) -> Vec<Feature> {
        let mut grams = Vec::with_capacity(2 * self.stems.len() + 6);
        let mut previous = None;
        for stem in &self.stems {
            let stem = Some(*stem).filter(|stem| may_use(*stem));
            grams.extend(stem.map(Self::word));
            grams.extend(
                previous.zip(stem).map(|pair| terms::combine("pair", &<[Term; 2]>::from(pair)) as Feature),
            );
            previous = stem;
        }
        grams.sort_unstable();
        grams.dedup();
        grams
    }

    pub(in crate::engine) fn word(stem: Term) -> Feature {
        terms::combine("word", &[stem]) as Feature
    }

    pub(in crate::engine) fn features(&self, may_use: impl Fn(Term) -> bool) -> Vec<Feature> {
        let mut features = self.grams(&may_use);
        if may_use(self.verb) {
            features.push(terms::combine("verb", &[self.verb, self.is_framed.into()]) as Feature);
        }
        for (step, least) in (0..).zip([-4, -2, 0, 2, 4]) {
            if self.wording > least * UNIT {
                features.push(terms::combine("wording", &[step]) as Feature);
            }
        }
        features
    }

    /// What each feature counts for. A long statement has more of them, and is little more certain.
    pub(in crate::engine) fn scale(&self) -> f64 {
        1.0 / (2.0 * self.stems.len() as f64 + 4.0).sqrt().sqrt()
    }
}
