//! What a reply's earlier sentences say about its later ones.

use crate::lexicon::{Set, Shape, Token};

/// How a reply, or the start of one, qualifies what it says.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tone {
    /// The classes of all its words.
    pub cues: Set,
    /// Whether it says that something went wrong, as opposed to merely using a negative word.
    pub admits: bool,
    /// Whether it says that some checks still fail.
    pub admits_failing_checks: bool,
    /// Whether it asks the user anything but "anything else?".
    pub asks: bool,
    /// Whether it holds a code block, a quotation or a draft.
    pub presents_text: bool,
    pub(super) words: usize,
    pub(super) known_words: usize,
}

impl Tone {
    pub(crate) fn is_in_unknown_language(&self) -> bool {
        self.words >= 4 && self.known_words * 4 <= self.words
    }

    pub(super) fn count_words(&mut self, tokens: &[Token<'_>], spaced: bool) {
        for word in tokens.iter().filter(|token| token.shape == Shape::Word) {
            let is_name = spaced && word.text.starts_with(char::is_uppercase) && word.span.start > 0;
            let is_known = word.sense.has_meaning() || !word.classes.is_empty() || !spaced;
            self.words += usize::from(is_known || !is_name);
            self.known_words += usize::from(is_known);
        }
    }
}

/// What the line that introduces a list or a passage makes of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Lead {
    #[default]
    Neutral,
    /// "Here is what I did:"
    Report,
    /// The items are plans, options or someone else's report.
    Unasserted,
    /// A draft is about to start.
    BeforeDraft,
    /// An undelimited draft runs to its sign-off or a rule.
    InDraft,
}
