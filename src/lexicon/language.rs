//! Loads one language file into the dictionary.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    Frame, Lexicon, Names, Sense, Set, class,
    frame::FrameSettings,
    terms::{fold, stem},
};
use crate::types::ConfigError;

const FORMAT: u32 = 1;

/// Lists of space-separated words, by the name of what they mean.
pub(crate) type WordLists = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Head {
    First,
    Last,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LanguageFile {
    format: u32,
    pub(super) language: String,
    spaced: Option<bool>,
    compounds: Option<bool>,
    head: Option<Head>,
    irregular: Vec<String>,
    frames: Vec<FrameSettings>,
    endings: WordLists,
    guess: WordLists,
    verbs: WordLists,
    fixed: BTreeMap<String, WordLists>,
    deeds: WordLists,
    things: WordLists,
    states: WordLists,
    numbers: WordLists,
    months: WordLists,
    currencies: WordLists,
    classes: WordLists,
}

#[derive(Debug)]
pub(crate) struct Language {
    /// Whether words are separated by spaces.
    pub spaced: bool,
    /// Whether nouns are written together, so that the end of a long word tells what it is.
    pub compounds: bool,
    /// Whether the main noun of a phrase comes first.
    pub head_first: bool,
    pub frames: Vec<Frame>,
    /// The classes that some frame takes as its verb.
    pub frame_verbs: Set,
    /// Endings that mark an unlisted word as a verb form.
    pub(super) guesses: Vec<(String, Set)>,
}

impl LanguageFile {
    pub(crate) fn parse(origin: &str, text: &str) -> Result<Self, ConfigError> {
        let file: Self = toml::from_str(text).map_err(|error| ConfigError::new(origin, error))?;
        ConfigError::require_format(origin, file.format, FORMAT)?;
        if file.language.is_empty() {
            return Err(ConfigError::new(origin, "`language` is missing"));
        }
        Ok(file)
    }

    /// Adds the words and frames of another file for the same language. Nothing can be taken away, since a short file
    /// would otherwise turn checking off.
    pub(super) fn extend(&mut self, other: Self) -> Result<(), String> {
        if !other.irregular.is_empty() && other.irregular != self.irregular {
            return Err(format!(
                "the file adds to `{}`, so `irregular` must be left out or be {:?}",
                self.language, self.irregular
            ));
        }
        self.frames.splice(..0, other.frames);
        self.endings.extend(other.endings);
        (self.spaced, self.head) = (other.spaced.or(self.spaced), other.head.or(self.head));
        self.compounds = other.compounds.or(self.compounds);
        for (form, lists) in &other.fixed {
            add_words(self.fixed.entry(form.clone()).or_default(), lists);
        }
        let lists = [
            (&mut self.guess, other.guess),
            (&mut self.verbs, other.verbs),
            (&mut self.deeds, other.deeds),
            (&mut self.things, other.things),
            (&mut self.states, other.states),
            (&mut self.numbers, other.numbers),
            (&mut self.months, other.months),
            (&mut self.currencies, other.currencies),
            (&mut self.classes, other.classes),
        ];
        lists.into_iter().for_each(|(own, more)| add_words(own, &more));
        Ok(())
    }

    pub(super) fn add_verbs(&mut self, verbs: &WordLists) {
        add_words(&mut self.verbs, verbs);
    }

    pub(super) fn load_into(&self, lexicon: &mut Lexicon) -> Result<(), String> {
        let mut classes = Names::default();
        let own =
            self.classes.keys().chain(self.endings.keys()).chain(self.fixed.keys()).chain(&self.irregular);
        class::NAMES
            .iter()
            .copied()
            .chain(own.map(String::as_str))
            .try_for_each(|name| classes.add(name).map(drop))?;
        let class = |name: &str| classes.require("class", name);

        let language = lexicon.languages.len();
        let blank = Sense { language, ..Sense::BLANK };
        for (kind, verbs) in &self.verbs {
            let kinds = lexicon.kinds.names.require("kind", kind)?;
            for verb in verbs.split_whitespace() {
                let lemma = stem(verb.split([':', '_']).next().unwrap_or_default());
                for (form, word) in self.conjugate(verb) {
                    lexicon.learn(&word, Sense { kinds, classes: class(form)?, lemma, ..blank });
                }
            }
        }
        for (form, lists) in &self.fixed {
            for (kind, word) in entries(lists) {
                let kinds = lexicon.kinds.names.require("kind", kind)?;
                lexicon.learn(word, Sense { kinds, classes: class(form)?, lemma: stem(word), ..blank });
            }
        }
        for (kind, noun) in entries(&self.deeds) {
            let sense = Sense { deeds: lexicon.kinds.names.require("kind", kind)?, ..blank };
            self.decline(noun).for_each(|word| lexicon.learn(&word, sense));
        }
        for (thing, noun) in entries(&self.things) {
            let sense = Sense { things: lexicon.kinds.things.require("thing", thing)?, ..blank };
            self.decline(noun).for_each(|word| lexicon.learn(&word, sense));
        }
        for (state, word) in entries(&self.states) {
            lexicon.learn(word, Sense { states: lexicon.kinds.states.require("state", state)?, ..blank });
        }
        for (number, word) in entries(&self.numbers) {
            let number =
                number.parse().map_err(|_| format!("`{number}` under [numbers] is not a whole number"))?;
            lexicon.learn(word, Sense { number: Some(number), ..blank });
        }
        for (month, word) in entries(&self.months) {
            let number = month.parse().ok().filter(|number| (1..=12).contains(number));
            let month = number.ok_or_else(|| format!("`{month}` under [months] is not from 1 to 12"))?;
            lexicon.learn(word, Sense { month: Some(month), ..blank });
        }
        for (code, word) in entries(&self.currencies) {
            let currency =
                code.as_bytes().try_into().map_err(|_| format!("`{code}` is not a currency code"))?;
            lexicon.learn(word, Sense { currency: Some(currency), ..blank });
        }
        for (name, word) in entries(&self.classes) {
            lexicon.learn(word, Sense { classes: class(name)?, ..blank });
        }

        let guesses = entries(&self.guess).map(|(form, ending)| Ok((ending.to_owned(), class(form)?)));
        let frames = self.frames.iter().map(|frame| Frame::compile(frame, &classes));
        let frames: Vec<Frame> = frames.collect::<Result<_, _>>()?;
        lexicon.languages.push(Language {
            spaced: self.spaced.unwrap_or(true),
            compounds: self.compounds.unwrap_or(false),
            head_first: self.head == Some(Head::First),
            frame_verbs: frames.iter().map(|frame| frame.verb).collect(),
            frames,
            guesses: guesses.collect::<Result<_, String>>()?,
        });
        Ok(())
    }

    /// Every form of a verb written as `send:sent`, each with its class.
    fn conjugate<'a>(&'a self, verb: &str) -> Vec<(&'a str, String)> {
        let mut parts = verb.split(':');
        let base = parts.next().unwrap_or_default();
        let given: Vec<&str> = parts.collect();
        // Tool names are written without accents.
        let mut forms = vec![("base", base.to_owned()), ("base", fold(base))];
        for (place, form) in self.irregular.iter().enumerate() {
            let words = given.get(place).or(given.last()).into_iter().flat_map(|words| words.split(','));
            forms.extend(words.map(|word| (form.as_str(), word.to_owned())));
        }
        for (form, rules) in &self.endings {
            if form != "noun" && (given.is_empty() || !self.irregular.contains(form)) {
                let (first, particle) =
                    base.split_at_checked(base.find('_').unwrap_or(base.len())).unwrap_or_default();
                forms.extend(inflect(first, rules).map(|word| (form.as_str(), word + particle)));
            }
        }
        forms
    }

    fn decline<'a>(&'a self, noun: &'a str) -> impl Iterator<Item = String> + 'a {
        let plurals = self.endings.get("noun").into_iter().flat_map(move |rules| inflect(noun, rules));
        plurals.chain([noun.to_owned(), fold(noun)])
    }
}

fn add_words(lists: &mut WordLists, more: &WordLists) {
    for (name, words) in more {
        lists.entry(name.clone()).or_default().push_str(&format!(" {words}"));
    }
}

fn entries(lists: &WordLists) -> impl Iterator<Item = (&str, &str)> {
    lists.iter().flat_map(|(name, words)| words.split_whitespace().map(move |word| (name.as_str(), word)))
}

/// Applies the rule, such as `y>ied,yed`, whose left side is the longest ending of `word`.
fn inflect<'a>(word: &'a str, rules: &'a str) -> impl Iterator<Item = String> + 'a {
    let fitting = rules.split_whitespace().filter_map(|rule| {
        let (old, new) = rule.split_once('>')?;
        Some((word.strip_suffix(old)?, new))
    });
    let best = fitting.min_by_key(|(root, _)| root.len());
    best.into_iter()
        .flat_map(|(root, endings)| endings.split(',').map(move |ending| format!("{root}{ending}")))
}
