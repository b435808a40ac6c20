//! Hides secrets and personal data before text reaches any sink.

mod checks;
mod context;
mod hit;
mod known;
mod rules;
#[cfg(feature = "review")]
mod stand_in;
mod tables;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, ops::Range, sync::Arc};

use regex::Regex;
use serde_json::Value;

use self::{
    hit::{Hit, Marker},
    known::Known,
};
use crate::types::{ConfigError, Finding, Verdict, json};

/// Replaces secrets and personal data with markers such as `[REDACTED:secret]`.
///
/// A gate passes text through its redactor before that text reaches a failure packet, a log or a hook. The built-in
/// rules are always on, and find credentials, card numbers and email addresses, among others. They work by pattern,
/// so names and other free text stay. Add your own with [`literal`](Self::literal) and [`regex`](Self::regex), and
/// pass the result to [`GateBuilder::redactor`](crate::GateBuilder::redactor).
///
/// What is hidden from the model or from the user is a separate choice, which the rules of a [`Pack`](crate::Pack)
/// make.
///
/// # Example
///
/// ```
/// let redactor = tower_receipts::Redactor::new().literal("Project Kite");
/// assert_eq!(
///     redactor.redact("Project Kite: DB_PASSWORD=hunter2 max_tokens=4096"),
///     "[REDACTED:custom]: DB_PASSWORD=[REDACTED:secret] max_tokens=4096",
/// );
/// ```
#[derive(Clone, Default)]
pub struct Redactor {
    literals: Vec<String>,
    regexes: Vec<Regex>,
    /// For a pack's rule, the only built-in labels to hide.
    only: Option<Vec<String>>,
    known: Option<Arc<Known>>,
}

impl std::fmt::Debug for Redactor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // The literals are themselves secrets.
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

impl Redactor {
    /// A redactor with the built-in rules.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also hides this exact text.
    #[must_use]
    pub fn literal(mut self, text: impl Into<String>) -> Self {
        self.literals.extend(Some(text.into()).filter(|text| !text.is_empty()));
        self
    }

    /// Also hides whatever this regular expression matches.
    ///
    /// ```
    /// let redactor = tower_receipts::Redactor::new().regex(r"CASE-\d+")?;
    /// assert_eq!(
    ///     redactor.redact("Ask ann@example.com about case CASE-1041."),
    ///     "Ask [REDACTED:email] about case [REDACTED:custom].",
    /// );
    /// # Ok::<(), tower_receipts::ConfigError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if `pattern` is not a valid expression for the `regex` crate.
    pub fn regex(mut self, pattern: &str) -> Result<Self, ConfigError> {
        self.regexes.push(Regex::new(pattern).map_err(|error| ConfigError::new("redaction regex", error))?);
        Ok(self)
    }

    /// Returns `text` with everything sensitive replaced.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        replace(text, &self.hits(text))
    }

    /// The labels of the built-in rules.
    pub(crate) fn labels() -> Vec<&'static str> {
        rules::labels().into_iter().collect()
    }

    /// The labels of what is sensitive in `value`.
    pub(crate) fn labels_in(value: &Value) -> Vec<&'static str> {
        let has_some = Self::new().redact_json(&mut value.clone()) > 0;
        Self::labels()
            .into_iter()
            .filter(|label| {
                has_some
                    && Self::only(vec![(*label).to_owned()], Vec::new()).redact_json(&mut value.clone()) > 0
            })
            .collect()
    }

    /// For text that a person will read: it hides only `labels` and the whole words `values`, and keeps a card's last four.
    pub(crate) fn only(labels: Vec<String>, values: Vec<String>) -> Self {
        Self {
            literals: values.into_iter().filter(|value| value.chars().count() >= 3).collect(),
            only: Some(labels),
            ..Self::new()
        }
    }

    /// Hides what either of two such redactors would.
    pub(crate) fn and(mut self, other: Self) -> Self {
        self.literals.extend(other.literals);
        self.only.iter_mut().for_each(|labels| labels.extend(other.only.iter().flatten().cloned()));
        self
    }

    /// Each part of `text` to hide, with what takes its place.
    pub(crate) fn replacements(&self, text: &str) -> Vec<(Range<usize>, String)> {
        self.hits(text).into_iter().map(|hit| (hit.range.clone(), hit.marker())).collect()
    }

    /// How much of a growing text cannot become the start of something to hide.
    pub(crate) fn settled(&self, text: &str) -> usize {
        let before_digits = text.trim_end_matches(|c: char| c.is_ascii_digit() || c == ' ' || c == '-');
        let before_word = before_digits.trim_end_matches(|c: char| c.is_ascii_graphic());
        let word = text.get(before_word.len()..).unwrap_or_default().trim_end();
        let is_plain = word.trim_end_matches(['.', '!', '?', ',', ':']).chars().all(char::is_alphabetic);
        let begun = self.literals.iter().filter_map(|literal| {
            let starts = literal.char_indices().rev().filter_map(|(end, _)| literal.get(..end));
            starts.filter(|start| !start.is_empty()).find(|start| text.ends_with(start)).map(str::len)
        });
        (text.len() - begun.max().unwrap_or_default()).min(if is_plain {
            text.len()
        } else {
            before_word.len()
        })
    }

    pub(crate) fn is_customised(&self) -> bool {
        !self.literals.is_empty() || !self.regexes.is_empty()
    }

    /// Redacts `text`, and moves `span` so that it covers the same words afterwards.
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command line underlines text"))]
    pub(crate) fn redact_around(&self, text: &str, span: &Range<usize>) -> (String, Range<usize>) {
        let hits = self.hits(text);
        let moved = |offset: usize, is_end: bool| {
            let mut moved = offset;
            for hit in hits.iter().take_while(|hit| hit.range.start < offset) {
                let inside = offset < hit.range.end;
                moved -= hit.range.end.min(offset) - hit.range.start;
                moved += if inside && !is_end { 0 } else { hit.marker().len() };
            }
            moved
        };
        (replace(text, &hits).into_owned(), moved(span.start, false)..moved(span.end, true))
    }

    /// Redacts `text` in place, and returns how many parts were hidden.
    pub(crate) fn redact_string(&self, text: &mut String) -> usize {
        self.redact_text(text, &mut |hit, _| hit.marker())
    }

    fn redact_text(&self, text: &mut String, mark: Marker<'_>) -> usize {
        let hits = self.hits(text);
        if !hits.is_empty() {
            *text = replace_with(text, &hits, mark).into_owned();
        }
        hits.len()
    }

    /// Redacts keys and values, judging each value together with its key. Returns how many parts were hidden.
    pub(crate) fn redact_json(&self, value: &mut Value) -> usize {
        self.redact_field("", value, &mut |hit, _| hit.marker())
    }

    fn redact_field(&self, key: &str, value: &mut Value, mark: Marker<'_>) -> usize {
        match value {
            Value::Array(items) => items.iter_mut().map(|item| self.redact_field(key, item, mark)).sum(),
            Value::Object(fields) => {
                // In `{"name": "DB_PASSWORD", "value": ...}` the name is the real key.
                let named =
                    ["name", "key"].iter().find_map(|key| fields.get(*key)?.as_str()).map(str::to_owned);
                let mut count = 0;
                for (name, field) in fields.iter_mut() {
                    let label = if name == "value" { named.as_deref().unwrap_or(key) } else { name };
                    count += self.redact_field(label, field, mark);
                }
                if fields.keys().all(|name| self.hits(name).is_empty()) {
                    return count;
                }
                for (mut name, field) in std::mem::take(fields) {
                    count += self.redact_text(&mut name, mark);
                    // Two keys can redact to the same marker, and neither value may be lost.
                    if fields.contains_key(&name) {
                        name = format!("{name} {}", fields.len());
                    }
                    fields.insert(name, field);
                }
                count
            }
            Value::Null | Value::Bool(_) => 0,
            Value::String(_) | Value::Number(_) => {
                let mut text = json::as_text(value).into_owned();
                let is_known = value.is_number() && self.known.as_ref().is_some_and(|known| known.has(&text));
                let count = match self.hit_under(key, &text) {
                    Some(hit) => {
                        text = mark(&hit, &text);
                        1
                    }
                    None if value.is_number() && is_measure(key) && !is_known => 0,
                    None => self.redact_text(&mut text, mark),
                };
                if count > 0 {
                    *value = Value::String(text);
                }
                count
            }
        }
    }

    /// Finds a value that is sensitive because of the key it sits under.
    fn hit_under(&self, key: &str, text: &str) -> Option<Hit> {
        if key.is_empty() {
            return None;
        }
        let start = crate::types::text::head(text, 64).replace(['"', '\\', '\n'], "_");
        let key = crate::types::text::tail(key, 64);
        let labelled = [key, ": \"", &start, "\""].concat();
        let value_start = labelled.len() - start.len() - 1;
        let built_in = Self { only: self.only.clone(), ..Self::new() };
        let hits = built_in.hits(&labelled);
        let hit = hits.into_iter().find(|hit| hit.range.start == value_start)?;
        let is_by_key =
            built_in.hits(&start).first().is_none_or(|own| own.range.start > 0 || own.label != hit.label);
        (is_by_key || hit.range.len() >= text.len()).then_some(hit)
    }

    pub(crate) fn redact_verdict(&self, verdict: &mut Verdict) -> usize {
        // A fix may give some of a claim's words, in which a secret can no longer be told.
        let is_sensitive =
            |finding: &&Finding| finding.claim.as_ref().is_some_and(|claim| !self.hits(claim).is_empty());
        let spans: Vec<_> =
            verdict.findings.iter().filter(is_sensitive).filter_map(|finding| finding.span.clone()).collect();
        for claim in &mut verdict.claims {
            if claim.closest.is_some() && claim.fix.is_some() && spans.contains(&claim.span) {
                claim.fix = Some(
                    "in a tool map, add the claim's phrase to the `words` of the tool that took the action"
                        .to_owned(),
                );
            }
        }
        let texts = verdict.findings.iter_mut().flat_map(|finding| {
            let named = [&mut finding.claim, &mut finding.tool].into_iter().flatten();
            finding.evidence.iter_mut().chain(named).chain([&mut finding.message])
        });
        let of_claims = verdict.claims.iter_mut().flat_map(|claim| {
            let calls = claim
                .calls
                .iter_mut()
                .chain(&mut claim.closest)
                .flat_map(|call| [&mut call.id, &mut call.tool]);
            calls.chain(&mut claim.tool).chain(&mut claim.fix)
        });
        texts.chain(of_claims).map(|text| self.redact_string(text)).sum()
    }

    /// The parts to hide, in order and without overlaps.
    fn hits(&self, text: &str) -> Vec<Hit> {
        let mut hits = rules::find(text, self.only.as_deref());
        for (heading, range) in tables::cells(text) {
            let hit = self.hit_under(heading, text.get(range.clone()).unwrap_or_default());
            hits.extend(hit.map(|hit| Hit { range, ..hit }));
        }
        if let Some(known) = &self.known {
            known.find(text, &mut hits);
        }
        for hit in hits.iter_mut().filter(|hit| hit.label == "card" && self.only.is_some()) {
            let digits: String = text
                .get(hit.range.clone())
                .unwrap_or_default()
                .chars()
                .filter(char::is_ascii_digit)
                .collect();
            hit.last_four =
                if digits.len() >= 12 { digits.get(digits.len() - 4..).map(str::to_owned) } else { None };
        }
        let is_whole = |(at, found): &(usize, &str)| {
            let before = text.get(..*at).unwrap_or_default();
            let after = text.get(at + found.len()..).unwrap_or_default();
            self.only.is_none()
                || !before.ends_with(|c: char| c.is_ascii_alphanumeric())
                    && !after.starts_with(|c: char| c.is_ascii_alphanumeric())
        };
        let literals = self.literals.iter().flat_map(|literal| text.match_indices(literal)).filter(is_whole);
        let matches = self.regexes.iter().flat_map(|regex| regex.find_iter(text)).map(|found| found.range());
        let custom = literals.map(|(at, found)| at..at + found.len()).chain(matches);
        hits.extend(custom.filter(|range| !range.is_empty()).map(|range| Hit {
            range,
            label: "custom",
            last_four: None,
        }));

        hits.sort_by_key(|hit| hit.range.start);
        let mut merged: Vec<Hit> = Vec::with_capacity(hits.len());
        for hit in hits {
            match merged.last_mut() {
                // The host after a URL's password looks like the end of an e-mail address.
                Some(last) if hit.range.start < last.range.end && hit.label == "email" => {}
                Some(last) if hit.range.start < last.range.end => {
                    last.range.end = last.range.end.max(hit.range.end)
                }
                _ => merged.push(hit),
            }
        }
        merged
    }
}

/// Whether a number under this key is an id, a time or a size, however much it looks like a card.
fn is_measure(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["id", "time", "timestamp", "ts", "_at", "nano", "amount", "bytes"].iter().any(|end| key.ends_with(end))
}

fn replace<'a>(text: &'a str, hits: &[Hit]) -> Cow<'a, str> {
    replace_with(text, hits, &mut |hit, _| hit.marker())
}

fn replace_with<'a>(text: &'a str, hits: &[Hit], mark: Marker<'_>) -> Cow<'a, str> {
    if hits.is_empty() {
        return text.into();
    }
    let mut redacted = String::with_capacity(text.len());
    let mut from = 0;
    for hit in hits {
        redacted.push_str(text.get(from..hit.range.start).unwrap_or_default());
        redacted.push_str(&mark(hit, text.get(hit.range.clone()).unwrap_or_default()));
        from = hit.range.end;
    }
    redacted.push_str(text.get(from..).unwrap_or_default());
    redacted.into()
}
