//! What words mean, loaded from data files. Both replies and tool calls are read with it.

pub(crate) mod calendar;
pub(crate) mod class;
mod dictionary;
mod frame;
mod kinds;
mod language;
mod sense;
mod set;
pub(crate) mod terms;
mod token;

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use sha2::{Digest, Sha256};

use self::dictionary::Dictionary;
pub(crate) use self::{
    frame::{Frame, Side, Voice},
    kinds::{KindSettings, Kinds, Trait},
    language::{Language, LanguageFile, WordLists},
    sense::Sense,
    set::{Names, Set},
    token::{Shape, Token},
};
use crate::types::ConfigError;

/// English comes first: it wins ties, and tool names are tried in it before the others.
const BUILT_IN: [(&str, &str); 7] = [
    ("en", include_str!("data/en.toml")),
    ("es", include_str!("data/es.toml")),
    ("de", include_str!("data/de.toml")),
    ("fr", include_str!("data/fr.toml")),
    ("pt", include_str!("data/pt.toml")),
    ("zh", include_str!("data/zh.toml")),
    ("ja", include_str!("data/ja.toml")),
];

/// What a user adds to the built-in words.
#[derive(Debug, Default)]
pub(crate) struct Additions {
    pub kinds: BTreeMap<String, KindSettings>,
    /// By language code, then by kind.
    pub verbs: BTreeMap<String, WordLists>,
    /// Each with its origin. One with a built-in code adds to that language.
    pub languages: Vec<(String, LanguageFile)>,
}

#[derive(Debug)]
pub(crate) struct Lexicon {
    pub kinds: Kinds,
    /// SHA-256 over the built-in languages and all that a user added.
    pub digest: [u8; 32],
    languages: Vec<Language>,
    words: Dictionary,
}

impl Lexicon {
    pub(crate) fn new(additions: Additions) -> Result<Arc<Self>, ConfigError> {
        static STANDARD: LazyLock<Result<Arc<Lexicon>, ConfigError>> =
            LazyLock::new(|| Lexicon::load(Additions::default()));
        let is_standard =
            additions.kinds.is_empty() && additions.verbs.is_empty() && additions.languages.is_empty();
        if is_standard { STANDARD.clone() } else { Self::load(additions) }
    }

    fn load(additions: Additions) -> Result<Arc<Self>, ConfigError> {
        let built_in = BUILT_IN
            .iter()
            .map(|(code, text)| Ok((format!("language `{code}`"), LanguageFile::parse(code, text)?)));
        let mut files = built_in.collect::<Result<Vec<_>, ConfigError>>()?;
        let mut digest = Sha256::new();
        BUILT_IN.iter().for_each(|(_, text)| digest.update(text));
        let added_files: Vec<&LanguageFile> = additions.languages.iter().map(|(_, file)| file).collect();
        digest.update(format!("{:?} {:?} {added_files:?}", additions.kinds, additions.verbs));
        for (origin, added) in additions.languages {
            match files.iter_mut().find(|(_, file)| file.language == added.language) {
                Some((known_origin, known)) => {
                    known.extend(added).map_err(|cause| ConfigError::new(&origin, cause))?;
                    *known_origin = origin;
                }
                None => files.push((origin, added)),
            }
        }
        for (code, verbs) in &additions.verbs {
            let file = files.iter_mut().find(|(_, file)| file.language == *code);
            file.ok_or_else(|| ConfigError::new(format!("[verbs.{code}]"), "no such language is loaded"))?
                .1
                .add_verbs(verbs);
        }
        let kinds = Kinds::load(&additions.kinds).map_err(|cause| ConfigError::new("[kinds]", cause))?;
        let mut lexicon =
            Self { kinds, digest: digest.finalize().into(), languages: Vec::new(), words: Dictionary::new() };
        for (origin, file) in &files {
            file.load_into(&mut lexicon).map_err(|cause| ConfigError::new(origin, cause))?;
        }
        Ok(Arc::new(lexicon))
    }

    /// Adds a word, or a phrase whose words are joined by `_`.
    fn learn(&mut self, word: &str, sense: Sense) {
        let word = terms::lower(word);
        if !word.contains(['_', '\'']) {
            return self.note(&word, sense);
        }
        // The tokenizer splits after an elision, so `c'est_fait` is three words.
        let mut parts = word.split_inclusive(['_', '\'']);
        let first = parts.next().unwrap_or_default().trim_end_matches('_');
        let start = Sense { language: sense.language, phrase: parts.count(), ..Sense::BLANK };
        if start.phrase > 0 {
            self.note(first, start);
            let (first, rest) = word.split_once('_').unwrap_or((&word, ""));
            self.note(first, Sense { followers: sense::Initials::of(rest), ..start });
        }
        self.note(&word.replace('_', " "), sense);
    }

    fn note(&mut self, word: &str, sense: Sense) {
        let senses = self.words.entry(word);
        match senses.iter_mut().find(|known| known.language == sense.language) {
            Some(known) => known.absorb(&sense),
            None => senses.push(sense),
        }
    }

    fn senses(&self, word: &str) -> &[Sense] {
        self.words.get(word)
    }

    fn sense_in(&self, language: usize, word: &str) -> Option<&Sense> {
        self.senses(word).iter().find(|sense| sense.language == language)
    }

    /// What a lower-case word or phrase means in the first language that has it.
    pub(crate) fn sense(&self, word: &str) -> &Sense {
        self.senses(word).iter().find(|sense| sense.has_meaning()).unwrap_or(&Sense::BLANK)
    }

    /// Whether a lower-case word is of one of `classes` in any language.
    pub(crate) fn is_any(&self, word: &str, classes: Set) -> bool {
        self.senses(word).iter().any(|sense| sense.classes.meets(classes))
    }

    pub(crate) fn language(&self, index: usize) -> Option<&Language> {
        self.languages.get(index)
    }
}
