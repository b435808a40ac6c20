//! How text from a conversation is shown.

use std::ops::Range;

use serde_json::Value;

use crate::{redact::Redactor, types::text::visible};

/// Redacts text in the context of its run, and spells out the characters that would hide or reorder it.
pub(crate) struct Masker(Option<Redactor>);

impl Masker {
    /// `redactor` is the one for the run.
    pub(crate) fn masking(redactor: Redactor) -> Self {
        Self(Some(redactor))
    }

    pub(super) fn revealing() -> Self {
        Self(None)
    }

    pub(crate) fn text(&self, text: &str) -> String {
        match &self.0 {
            Some(redactor) => visible(&redactor.redact(text)),
            None => visible(text),
        }
    }

    pub(crate) fn value(&self, value: &Value) -> String {
        let mut value = value.clone();
        if let Some(redactor) = &self.0 {
            redactor.redact_json(&mut value);
        }
        match value {
            Value::String(text) => visible(&text),
            other => visible(&format!("{other:#}")),
        }
    }

    /// Redacts `text` whole, and gives it in pieces that end at `cuts`, in order, and at its end.
    pub(super) fn pieces(&self, text: &str, cuts: &[usize]) -> Vec<String> {
        let hidden: Vec<(Range<usize>, String)> =
            self.0.as_ref().map(|redactor| redactor.replacements(text)).unwrap_or_default();
        let mut hidden = hidden.into_iter().peekable();
        let mut shown_to = 0;
        let mut pieces = Vec::new();
        for end in cuts.iter().copied().chain([text.len()]) {
            let mut piece = String::new();
            while let Some((range, marker)) = hidden.next_if(|(range, _)| range.start < end) {
                piece += text.get(shown_to..range.start).unwrap_or_default();
                piece += &marker;
                shown_to = range.end;
            }
            piece += text.get(shown_to..end).unwrap_or_default();
            shown_to = shown_to.max(end);
            pieces.push(visible(&piece));
        }
        pieces
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_inside_a_secret_shows_neither_half() {
        let masker = Masker::masking(Redactor::new());
        assert_eq!(
            masker.pieces("Use password=hunter2 now", &[4, 16]),
            ["Use ", "password=[REDACTED:secret]", " now"]
        );
    }
}
