//! Strips Markdown and JSON escapes, remembering where each piece came from.

use std::ops::Range;

const ENTITIES: [(&str, char); 7] = [
    ("&#39;", '\''),
    ("&#x27;", '\''),
    ("&apos;", '\''),
    ("&rsquo;", '\''),
    ("&quot;", '"'),
    ("&amp;", '&'),
    ("&nbsp;", ' '),
];

/// Rewritten text that can point back into its source.
#[derive(Debug, Default)]
pub(super) struct Plain {
    pub text: String,
    /// Pairs of offsets, here and in the source, at which the two line up again.
    anchors: Vec<(usize, usize)>,
}

impl Plain {
    fn push(&mut self, c: char, source: usize) {
        if self.anchors.last().is_none_or(|(here, there)| there + (self.text.len() - here) != source) {
            self.anchors.push((self.text.len(), source));
        }
        self.text.push(c);
    }

    fn source_of(&self, offset: usize) -> usize {
        let anchor = self.anchors.partition_point(|(here, _)| *here <= offset).checked_sub(1);
        anchor.and_then(|at| self.anchors.get(at)).map_or(offset, |(here, there)| there + (offset - here))
    }

    /// Where `span` lies in the source. The end may fall inside a character that was rewritten.
    pub(super) fn source_span(&self, span: &Range<usize>) -> Range<usize> {
        let start = self.source_of(span.start);
        start..(self.source_of(span.end.saturating_sub(1)) + 1).max(start)
    }

    /// The words of a Markdown sentence that starts at `offset` in its source.
    pub(super) fn from_markdown(source: &str, offset: usize) -> Self {
        let mut plain = Self { text: String::with_capacity(source.len()), anchors: Vec::new() };
        let mut at = 0;
        let mut in_code = false;
        while let Some((rest, c)) = source.get(at..).and_then(|rest| Some((rest, rest.chars().next()?))) {
            let is_ordinary = |byte: &u8| {
                byte.is_ascii()
                    && !matches!(byte, b'`' | b'*' | b'\\' | b'_' | b'~' | b'[' | b']' | b'<' | b'&')
            };
            if let length @ 1.. = rest.bytes().take_while(is_ordinary).count() {
                plain.push(c, offset + at);
                plain.text.push_str(rest.get(1..length).unwrap_or_default());
                at += length;
                continue;
            }
            let after = rest.get(c.len_utf8()..).unwrap_or_default();
            let (kept, length) = match c {
                '`' => {
                    in_code = !in_code && after.trim_start_matches('`').contains('`');
                    (Some(c), rest.len() - after.trim_start_matches('`').len())
                }
                _ if in_code => (Some(c), c.len_utf8()),
                '*' => (None, 1),
                '\\' if after.starts_with(|next: char| next.is_ascii_punctuation()) => (None, 1),
                '_' => {
                    let beyond = after.trim_start_matches('_');
                    let inside_word = plain.text.ends_with(|c: char| c.is_alphanumeric() || c == '_')
                        && beyond.starts_with(char::is_alphanumeric);
                    if inside_word { (Some(c), 1) } else { (None, rest.len() - beyond.len()) }
                }
                '~' if after.starts_with('~') => (None, 2),
                '[' if after.contains("](") => (None, 1),
                // A link to a local file presents that file, as "label: path" would.
                ']' if after.starts_with('(') => match crate::types::text::head(rest, 2048).split_once(')') {
                    Some((target, _)) if !target.contains("://") && target.contains('.') => (Some(':'), 1),
                    Some((target, _)) => (None, target.len() + 1),
                    None => (None, 1),
                },
                '<' => tag_length(rest).map_or((Some(c), 1), |length| (Some(' '), length)),
                '&' => ENTITIES
                    .iter()
                    .find(|(name, _)| rest.starts_with(name))
                    .map_or((Some(c), 1), |(name, c)| (Some(*c), name.len())),
                _ => (normalised(c), c.len_utf8()),
            };
            if let Some(kept) = kept {
                plain.push(kept, offset + at);
            }
            at += length;
        }
        plain
    }

    /// The text of a JSON string whose inside starts at `offset` in its source.
    pub(super) fn from_json_string(source: &str, offset: usize) -> Self {
        let mut plain = Self::default();
        let mut letters = source.char_indices();
        while let Some((at, c)) = letters.next() {
            let decoded = match (c == '\\').then(|| letters.next()).flatten() {
                None => c,
                Some((_, 'n')) => '\n',
                Some((_, 'r' | 't' | 'b' | 'f')) => ' ',
                Some((_, 'u')) => {
                    let digits: String = letters.by_ref().take(4).map(|(_, digit)| digit).collect();
                    u32::from_str_radix(&digits, 16).ok().and_then(char::from_u32).unwrap_or(' ')
                }
                Some((_, escaped)) => escaped,
            };
            plain.push(decoded, offset + at);
        }
        plain
    }
}

/// One spelling for characters that have several, and none for invisible ones.
fn normalised(c: char) -> Option<char> {
    Some(match c {
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{fe0f}' | '\u{feff}' => return None,
        '’' | '‘' | 'ʼ' => '\'',
        '\u{2010}' | '\u{2011}' => '-',
        '–' => '—',
        '，' => c,
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(c) - 0xfee0)?,
        '￥' => '¥',
        _ => c,
    })
}

fn tag_length(rest: &str) -> Option<usize> {
    let end = crate::types::text::head(rest, 200).find('>')?;
    let name = rest.get(1..end)?.trim_matches('/').split(' ').next()?;
    (!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
        .then_some(end + 1)
}
