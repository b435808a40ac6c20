//! Cuts a reply into sentences as it arrives.
//!
//! A cut depends only on text up to a few characters past it, and is not made until they have arrived.
//! That is why a stream is read exactly like the whole reply, wherever its chunks end.

use std::ops::Range;

use crate::lexicon::{Lexicon, class};

/// A longer run without a full stop is cut at its last comma or space.
const MAX_SENTENCE: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Block {
    #[default]
    Paragraph,
    Heading,
    /// A list item or a table row.
    Item,
    Quote,
    Code,
    Rule,
    /// The inside of a string in a reply that is JSON.
    JsonString,
}

#[derive(Debug)]
pub(super) struct Sentence {
    /// Without the bullet or other marker.
    pub span: Range<usize>,
    pub block: Block,
    pub starts_line: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Splitter {
    /// Everything before this offset has been handed out.
    pub at: usize,
    mid_line: bool,
    block: Block,
    in_fence: bool,
    seen_prose: bool,
    /// How many JSON brackets are open.
    json_depth: usize,
    /// How much of an unfinished JSON string has been scanned already.
    scanned: usize,
}

impl Splitter {
    /// A splitter for text that is already inside JSON.
    pub(super) fn for_prose() -> Self {
        Self { seen_prose: true, ..Self::default() }
    }

    pub(super) fn next(&mut self, text: &str, finished: bool, lexicon: &Lexicon) -> Option<Sentence> {
        loop {
            let rest = text.get(self.at..)?;
            let body = rest.trim_start();
            self.mid_line &= !rest.get(..rest.len() - body.len())?.contains('\n');
            self.at = text.len() - body.len();
            let first = body.chars().next()?;
            if self.json_depth > 0 || !self.seen_prose && opens_json(body, finished)? {
                match self.json_step(body, first, finished)? {
                    Some(string) => return Some(string),
                    None => continue,
                }
            }
            return self.prose(body, finished, lexicon);
        }
    }

    fn prose(&mut self, body: &str, finished: bool, lexicon: &Lexicon) -> Option<Sentence> {
        let is_fence = !self.mid_line && (body.starts_with("```") || body.starts_with("~~~"));
        let length = sentence_length(body, finished, is_fence || self.in_fence, lexicon)?;
        let sentence = body.get(..length)?;
        let starts_line = !self.mid_line;
        let mut marker = 0;
        if is_fence {
            // A fence that closes on its own line is a code span.
            self.in_fence ^= !sentence.trim_start_matches('`').contains("```");
            self.block = Block::Code;
        } else if starts_line && !self.in_fence {
            (self.block, marker) = classify(sentence);
        }
        self.seen_prose |= !sentence.trim_end().eq_ignore_ascii_case("```json");
        let span = self.at + marker..self.at + length;
        (self.at, self.mid_line) = (span.end, true);
        Some(Sentence { span, block: self.block, starts_line })
    }

    /// Consumes one JSON token. The outer `None` means that more text is needed.
    fn json_step(&mut self, body: &str, first: char, finished: bool) -> Option<Option<Sentence>> {
        match first {
            '"' => return self.json_string(body, finished),
            '{' | '[' => self.json_depth += 1,
            '}' | ']' => self.json_depth = self.json_depth.saturating_sub(1),
            ',' | ':' | '-' | '+' | '.' | '0'..='9' => {}
            _ => {
                let length = body
                    .find(|c: char| !c.is_ascii_alphabetic())
                    .or((finished || body.len() > 5).then_some(body.len()))?;
                if matches!(body.get(..length)?, "true" | "false" | "null" | "e" | "E") {
                    self.at += length;
                } else {
                    (self.json_depth, self.seen_prose) = (0, true);
                }
                return Some(None);
            }
        }
        self.seen_prose = true;
        self.at += 1;
        Some(None)
    }

    fn json_string(&mut self, body: &str, finished: bool) -> Option<Option<Sentence>> {
        let mut end = self.scanned.max(1);
        while let Some(byte) = body.as_bytes().get(end).filter(|byte| **byte != b'"') {
            end += if *byte == b'\\' { 2 } else { 1 };
        }
        self.scanned = end;
        let next = body.get(end + 1..).and_then(|after| after.trim_start().chars().next());
        if next.is_none() && !finished {
            return None;
        }
        let span = self.at + 1..self.at + end.min(body.len());
        (self.at, self.scanned) = (self.at + (end + 1).min(body.len()), 0);
        Some((next != Some(':')).then_some(Sentence { span, block: Block::JsonString, starts_line: true }))
    }
}

fn opens_json(body: &str, finished: bool) -> Option<bool> {
    let Some(inside) = body.strip_prefix(['{', '[']) else { return Some(false) };
    match inside.trim_start().chars().next() {
        Some(next) => Some(matches!(next, '"' | '{' | '[')),
        None => finished.then_some(false),
    }
}

/// The block that a line starts, and the length of its marker.
fn classify(line: &str) -> (Block, usize) {
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = line.len() - after_number.len();
    let numbered = if (1..4).contains(&digits) { after_number.strip_prefix(['.', ')']) } else { None };
    let bulleted = line.strip_prefix(['-', '*', '+', '•', '・']).or(numbered);
    let trimmed = line.trim_end();
    let (block, body) = if trimmed.len() >= 3 && trimmed.chars().all(|c| matches!(c, '-' | '*' | '_' | '=')) {
        (Block::Rule, "")
    } else if let Some(item) = bulleted.filter(|item| item.starts_with(' ') || line.starts_with('・')) {
        let item = item.trim_start();
        match item.strip_prefix("[ ]") {
            Some(_) => (Block::Quote, item),
            None => (Block::Item, item.strip_prefix("[x]").unwrap_or(item)),
        }
    } else if let Some(title) = Some(line.trim_start_matches('#')).filter(|title| title.starts_with(' ')) {
        (Block::Heading, title)
    } else if let Some(row) = line.strip_prefix('|') {
        (Block::Item, row)
    } else if let Some(quoted) = line.strip_prefix('>') {
        (Block::Quote, quoted)
    } else if trimmed.starts_with("**") && trimmed.ends_with("**") && trimmed.matches("**").count() == 2 {
        (Block::Heading, line)
    } else {
        (Block::Paragraph, line)
    };
    (block, line.len() - body.len())
}

/// The length of the sentence that `body` starts with, or `None` if its end has not arrived.
fn sentence_length(body: &str, finished: bool, whole_line: bool, lexicon: &Lexicon) -> Option<usize> {
    let mut open: Option<&[char]> = None;
    // Letters and spaces end nothing, unless the sentence is over the limit by then.
    let matters =
        |(at, byte): &(usize, u8)| !(byte.is_ascii_alphanumeric() || *byte == b' ') || *at > MAX_SENTENCE;
    for (at, c) in body
        .bytes()
        .enumerate()
        .filter(matters)
        .filter_map(|(at, _)| Some((at, body.get(at..)?.chars().next()?)))
    {
        if at > MAX_SENTENCE {
            let seen = body.get(..at)?;
            // Part of a spaced card number would get past redaction.
            let is_before_a_word = |space: &usize| {
                body.get(space + 1..).is_some_and(|next| !next.starts_with(|c: char| c.is_ascii_digit()))
            };
            let space = || seen.rmatch_indices(' ').map(|(space, _)| space).find(is_before_a_word);
            return Some(
                seen.rfind(", ")
                    .filter(|cut| *cut > at / 2)
                    .or_else(space)
                    .filter(|cut| *cut > at / 2)
                    .map_or(at, |cut| cut + 1),
            );
        }

        let before = body.get(..at)?;
        let after = body.get(at + c.len_utf8()..)?;
        match (c, open) {
            ('\n', _)
                if whole_line || !before.trim_end().ends_with(|c: char| c.is_alphabetic() || c == ',') =>
            {
                return Some(at);
            }
            // A line that stops mid-sentence may have been wrapped.
            ('\n', _) => match after.chars().next() {
                Some(next) if next.is_lowercase() && classify(before).0 == Block::Paragraph => {}
                None if !finished => return None,
                _ => return Some(at),
            },
            _ if whole_line => {}
            (_, Some(closers)) if closers.contains(&c) => {
                open = None;
                if c != '`' && before.ends_with(['.', '!', '?']) && after.starts_with(char::is_whitespace) {
                    return Some(at + c.len_utf8());
                }
            }
            (_, Some(_)) => {}
            ('"' | '“', _) if !before.ends_with(|c: char| c.is_ascii_digit()) => open = Some(&['"', '”']),
            ('`', _) => open = Some(&['`']),
            ('„', _) => open = Some(&['“', '”', '"']),
            ('«', _) => open = Some(&['»']),
            ('「', _) => open = Some(&['」']),
            ('。' | '！' | '？', _) => return Some(at + c.len_utf8()),
            // An emoji before a capital stands in for a full stop.
            ('\u{1f300}'..='\u{1faff}', _)
                if before.contains(char::is_lowercase)
                    && after.strip_prefix(' ').is_some_and(|next| next.starts_with(char::is_uppercase)) =>
            {
                return Some(at + c.len_utf8());
            }
            ('.' | '!' | '?', _) => {
                let beyond = after.trim_start_matches(['*', '_', ')']);
                if beyond.starts_with(char::is_whitespace) && !(c == '.' && is_abbreviation(before, lexicon))
                {
                    return Some(body.len() - beyond.len());
                }
            }
            _ => {}
        }
    }
    finished.then_some(body.len())
}

/// Whether a full stop after `before` ends an abbreviation, an initial or a list number.
fn is_abbreviation(before: &str, lexicon: &Lexicon) -> bool {
    let (earlier, word) = before.rsplit_once([' ', '(', '*']).unwrap_or(("", before));
    let is_first = !earlier.contains(char::is_alphanumeric);
    match word.len() {
        1..=3 if word.bytes().all(|byte| byte.is_ascii_digit()) => is_first,
        2..=6 => {
            !is_first && word == "No"
                || word != "no" && word != "No" && lexicon.is_any(&word.to_lowercase(), class::ABBREVIATION)
        }
        _ => false,
    }
}
