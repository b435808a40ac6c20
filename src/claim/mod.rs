//! Reads a reply into statements: what each clause says, in what voice, and with which values.
//!
//! The [`reader`] drives the stages: [`sentence`], [`plain`], the lexicon's tokenizer, [`clause`], [`verb`] and
//! [`statement`]. Nothing here looks at a tool call.

mod clause;
mod detector;
mod features;
mod imitation;
mod object;
mod parse;
mod plain;
mod reader;
mod sentence;
mod statement;
mod tone;
mod value;
mod verb;
mod wording;

use std::sync::Arc;

pub use self::detector::{Claim, Detector};
pub(crate) use self::{
    features::{Feature, Features},
    reader::{Reader, Reading},
    statement::{Mood, Statement},
    tone::Tone,
    value::{StatedValue, ValueKind},
    wording::sort_of_verb,
};
use crate::lexicon::Lexicon;

/// The words and detectors that replies are read with.
#[derive(Clone)]
pub(crate) struct Grammar {
    pub lexicon: Arc<Lexicon>,
    pub detectors: Vec<Arc<dyn Detector>>,
}
