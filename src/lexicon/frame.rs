//! Frames: the patterns of word classes in which a verb makes a claim.

use std::ops::Range;

use serde::Deserialize;

use super::{Names, Set, Token};

/// The most words that `..` or `*` spans. It keeps matching linear.
const MAX_GAP: usize = 24;

/// How a sentence puts its claim, which decides how much evidence it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Voice {
    /// "I sent it."
    Actor,
    /// "It has been sent."
    Outcome,
    /// "It was sent."
    Past,
    /// "It is sent."
    State,
    /// "Sent the invoice."
    Terse,
    /// "Invoice sent."
    Headline,
    /// "... and sent it", in the voice of the clause before.
    Continued,
    /// A verb that takes its tense from the claim after it, as in Japanese.
    Leading,
    /// "The tests pass."
    Check,
    /// "I'll send it tomorrow."
    Promise,
    /// "I couldn't send it."
    Denial,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Side {
    Before,
    #[default]
    After,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FrameSettings {
    voice: Voice,
    pattern: String,
    #[serde(default)]
    object: Side,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    /// One word of these classes or, if `or_edge`, the edge of the clause.
    One {
        classes: Set,
        or_edge: bool,
    },
    Repeat {
        classes: Option<Set>,
        most: usize,
    },
    Not(Set),
}

#[derive(Debug)]
pub(crate) struct Frame {
    pub voice: Voice,
    pub object: Side,
    pub verb: Set,
    /// Both run outward from the verb.
    before: Vec<Step>,
    after: Vec<Step>,
}

impl Frame {
    pub(super) fn compile(settings: &FrameSettings, classes: &Names) -> Result<Self, String> {
        let set = |names: &str| classes.require("class", &names.replace(['|', '^', '$'], " "));
        let mut frame = Self {
            voice: settings.voice,
            object: settings.object,
            verb: Set::EMPTY,
            before: Vec::new(),
            after: Vec::new(),
        };
        for part in settings.pattern.split_whitespace() {
            let step = if let Some(verb) = part.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                frame.verb = set(verb)?;
                continue;
            } else if part == ".." {
                Step::Repeat { classes: None, most: MAX_GAP }
            } else if let Some(names) = part.strip_prefix('!') {
                Step::Not(set(names)?)
            } else if let Some(names) = part.strip_suffix(['?', '*']) {
                Step::Repeat {
                    classes: Some(set(names)?),
                    most: if part.ends_with('?') { 1 } else { MAX_GAP },
                }
            } else {
                Step::One { classes: set(part)?, or_edge: part.contains(['^', '$']) }
            };
            if frame.verb.is_empty() { frame.before.insert(0, step) } else { frame.after.push(step) }
        }
        if frame.verb.is_empty() {
            return Err(format!("the pattern `{}` has no verb in square brackets", settings.pattern));
        }
        Ok(frame)
    }

    /// The words of `clause` that the frame covers, if it fits around the verb at `at`.
    pub(crate) fn fit(&self, clause: &[Token<'_>], at: usize) -> Option<Range<usize>> {
        let before = consume(&self.before, clause.get(..at)?.iter().rev())?;
        let after = consume(&self.after, clause.get(at + 1..)?.iter())?;
        Some(at - before..at + 1 + after)
    }
}

/// How many of `words` the steps take, if they match.
fn consume<'a>(steps: &[Step], mut words: impl Iterator<Item = &'a Token<'a>> + Clone) -> Option<usize> {
    let Some((step, rest)) = steps.split_first() else { return Some(0) };
    match *step {
        Step::One { classes, or_edge } => match words.next() {
            Some(word) if word.is(classes) => Some(1 + consume(rest, words)?),
            None if or_edge => Some(0),
            _ => None,
        },
        Step::Not(classes) if words.clone().next().is_some_and(|word| word.is(classes)) => None,
        Step::Not(_) => consume(rest, words),
        Step::Repeat { classes: Some(classes), most } => {
            // Greedy, so that a `!` beyond it looks at the first word that is not repeated.
            let taken = words.clone().take(most).take_while(|word| word.is(classes)).count();
            words.by_ref().take(taken).for_each(drop);
            Some(taken + consume(rest, words)?)
        }
        Step::Repeat { classes: None, most } => {
            for skipped in 0..=most {
                if let Some(taken) = consume(rest, words.clone()) {
                    return Some(skipped + taken);
                }
                words.next()?;
            }
            None
        }
    }
}
