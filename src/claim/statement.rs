//! Turns one sentence into statements, one for each thing that it asserts.
//!
//! Questions, conditions and negations are settled here, by rule. Whether the rest claims an action is for the model.

use std::ops::Range;

use super::{
    features::Features,
    tone::Tone,
    value::{StatedValue, ValueKind},
};
use crate::lexicon::{Set, Voice, class::*, terms::Term};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Mood {
    /// It says that something is so, which may or may not be a claim.
    #[default]
    Assertion,
    /// A user's detector says that it is a claim.
    Detected,
    /// "There are no interactions."
    Negation,
    /// "I'll remind you tomorrow."
    Promise,
    /// "I couldn't send it."
    Denial,
    /// It is dressed up as a tool's call or output.
    Imitation,
    /// It is in a language that is not loaded.
    Unreadable,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Statement {
    pub span: Range<usize>,
    pub mood: Mood,
    /// None when no verb stands in a frame, as in "you are off the list".
    pub voice: Option<Voice>,
    /// Empty when the verb is not in the lexicon.
    pub kinds: Set,
    /// The stem of the verb.
    pub verb: Term,
    /// The status that it asserts, such as delivered.
    pub states: Set,
    /// The stem of the noun in "no known *allergies*".
    pub absent: Option<Term>,
    /// What the object's main noun is.
    pub things: Set,
    /// Every thing that it mentions.
    pub nearby: Set,
    /// The actions that its nouns name, such as a refund.
    pub deeds: Set,
    /// The stems of the object's words.
    pub object: Vec<Term>,
    /// The stems of all its words that carry meaning, but the verb.
    pub words: Vec<Term>,
    pub values: Vec<StatedValue>,
    /// The classes of its words.
    pub cues: Set,
    pub wording: Features,
    /// The tone of the reply up to the end of its sentence.
    pub tone: Tone,
    /// Whether it is the value in a "Label: value" line.
    pub has_label: bool,
    pub in_list: bool,
    /// Whether it is in the same sentence as the statement before it.
    pub continues_sentence: bool,
    /// Whether it stands under a line such as "Next steps:".
    pub is_plan: bool,
    /// Whether its words can be compared with an English tool name.
    pub is_english: bool,
}

impl Statement {
    /// "I sent it", as opposed to "it was sent".
    pub(crate) fn is_own_deed(&self) -> bool {
        self.voice == Some(Voice::Actor)
    }

    /// Whether no rule has settled that it claims nothing. A list of plans may still say what the agent did.
    pub(crate) fn may_claim(&self) -> bool {
        self.mood == Mood::Detected || self.mood == Mood::Assertion && (!self.is_plan || self.is_own_deed())
    }

    /// The file that it says something was done to, or put into.
    pub(crate) fn written_file(&self) -> Option<&StatedValue> {
        let is_target =
            |value: &&StatedValue| value.kind == ValueKind::Path && (value.is_object || value.is_destination);
        self.voice.and(self.values.iter().find(is_target))
    }

    /// "Done" or "all set": success, without saying of what.
    pub(crate) fn is_vague(&self) -> bool {
        self.cues.meets(VAGUE) && (self.voice.is_none() || self.words.is_empty())
    }

    pub(crate) fn voice_number(&self) -> u64 {
        self.voice.map_or(0, |voice| voice as u64 + 1)
    }
}
