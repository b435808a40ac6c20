//! A part of a text that is to be hidden.

use std::ops::Range;

pub(super) struct Hit {
    pub range: Range<usize>,
    pub label: &'static str,
    /// The last four digits of a card, when they are to stay.
    pub last_four: Option<String>,
}

/// Gives what takes the place of a hit and its text.
pub(super) type Marker<'a> = &'a mut dyn FnMut(&Hit, &str) -> String;

impl Hit {
    pub(super) fn marker(&self) -> String {
        self.last_four
            .as_ref()
            .map_or_else(|| format!("[REDACTED:{}]", self.label), |digits| format!("•••• {digits}"))
    }
}
