//! A tool, as the words that a claim about it would use.

use crate::{
    action::Purpose,
    lexicon::{
        Lexicon, Set, Trait,
        class::{AND, FILLER, FINITE, PREPOSITION, RELATIVE},
        terms::{self, Term},
    },
    types::ToolDefinition,
};

#[derive(Clone, Debug)]
pub(crate) struct Tool {
    pub name: String,
    /// What it does. Empty when nothing tells.
    pub kinds: Set,
    pub things: Set,
    pub deeds: Set,
    pub is_read: bool,
    /// The stem of the verb in its name, and those of the name's other words.
    pub verb: Term,
    pub nouns: Vec<Term>,
    /// What its nouns are called for short, as a pull request is a "PR".
    pub initials: Option<Term>,
    /// The stems of the first sentence of its description.
    pub summary: Vec<Term>,
}

impl Tool {
    /// Only the definition's brief is read, since that is all that the ledger keeps of a tool that was never called.
    pub(super) fn offered(definition: &ToolDefinition, lexicon: &Lexicon) -> Self {
        let brief = definition.brief();
        Self::new(&brief.name, &Purpose::of_tool(&brief, lexicon), &brief.description, lexicon)
    }

    pub(super) fn new(name: &str, purpose: &Purpose, summary: &str, lexicon: &Lexicon) -> Self {
        let is_telling = |word: &&String| {
            word.len() > 1
                && !lexicon.sense(word).classes.meets(AND | FILLER | FINITE | PREPOSITION | RELATIVE)
        };
        let stems =
            |words: &[String]| words.iter().filter(is_telling).map(|word| terms::stem(word)).collect();
        let verb = purpose.name.iter().find(|word| lexicon.sense(word).kinds.meets(purpose.kinds));
        let verb = verb.or(purpose.name.first()).map_or(0, |word| terms::stem(word));
        let mut nouns: Vec<Term> = stems(&purpose.name);
        nouns.retain(|word| *word != verb);
        let spelt = purpose.name.iter().filter(is_telling).filter(|word| terms::stem(word) != verb);
        let initials: String = spelt.filter_map(|word| word.chars().next()).collect();
        Self {
            initials: (nouns.len() > 1).then(|| terms::stem(&initials)),
            name: name.to_owned(),
            kinds: purpose.kinds,
            things: purpose.things,
            deeds: purpose.deeds,
            is_read: purpose.kinds == lexicon.kinds.with(Trait::Reads),
            verb,
            nouns,
            summary: stems(&terms::name_words(summary)),
        }
    }

    pub(crate) fn is_named(&self, word: Term) -> bool {
        self.verb == word || self.nouns.contains(&word) || self.initials == Some(word)
    }
}
