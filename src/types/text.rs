//! Small helpers for untrusted text.

use std::borrow::Cow;

/// The longest prefix of `text` that fits in `limit` bytes.
pub(crate) fn head(text: &str, limit: usize) -> &str {
    text.get(..text.floor_char_boundary(limit)).unwrap_or_default()
}

/// The longest suffix of `text` that fits in `limit` bytes.
pub(crate) fn tail(text: &str, limit: usize) -> &str {
    text.get(text.ceil_char_boundary(text.len().saturating_sub(limit))..).unwrap_or_default()
}

/// Shortens `text` to about `limit` bytes, marking the cut.
pub(crate) fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit { text.into() } else { format!("{}…", head(text, limit)).into() }
}

/// "1 run", "2 runs", "2 entries", "2 successes".
pub(crate) fn counted(number: impl ToString, noun: &str) -> String {
    let number = number.to_string();
    match noun.strip_suffix('y') {
        _ if number == "1" => format!("1 {noun}"),
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{number} {stem}ies"),
        _ if noun.ends_with('s') => format!("{number} {noun}es"),
        _ => format!("{number} {noun}s"),
    }
}

pub(crate) fn capitalised(text: &str) -> String {
    text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).collect()
}

/// Puts `text` on one line, without the characters that steer a terminal or reorder text.
pub(crate) fn inert(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| {
            if c.is_whitespace() {
                ' '
            } else if steers(c) {
                '\u{fffd}'
            } else {
                c
            }
        })
        .collect()
}

/// Spells out each character that would hide, or reorder the text around it, as `<U+202E>`. Lines stay.
#[cfg(feature = "review")]
pub(crate) fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let is_hidden = matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
        if is_hidden || c.is_control() && c != '\n' && c != '\t' {
            shown.push_str(&format!("<U+{:04X}>", u32::from(c)));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `text` as a Markdown code span on one line, which nothing in it can break out of.
pub(crate) fn code_span(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest + 1);
    let pad = if longest > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{pad}{}{pad}{fence}", inert(text))
}

/// Whether `pattern`, in which `*` stands for any text, matches all of `text`. Letter case is ignored.
pub(crate) fn glob(pattern: &str, text: &str) -> bool {
    fn lower(text: &str) -> Cow<'_, str> {
        if text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
            text.into()
        } else {
            text.to_lowercase().into()
        }
    }
    let first = |text: &str| {
        text.bytes()
            .next()
            .filter(|byte| byte.is_ascii() && *byte != b'*')
            .map(|byte| byte.to_ascii_lowercase())
    };
    if first(pattern).zip(first(text)).is_some_and(|(wanted, own)| wanted != own) {
        return false;
    }
    let pattern = lower(pattern);
    let text = lower(text);
    let mut parts = pattern.split('*');
    let Some(mut rest) = text.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    for part in parts {
        match rest.split_once(part) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(last)
}

/// Decodes UTF-8, or what a byte-order mark names, and drops the mark.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, encoding, true) => {
            let place = text.find('\u{fffd}').unwrap_or_default() + 1;
            Err(format!("byte {place} is not valid {}; save the text as UTF-8", encoding.name()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_the_whole_text() {
        assert!(
            glob("create_*", "Create_Refund") && glob("*sent*id:*", "Email sent with ID: 4") && glob("*", "")
        );
        assert!(!glob("create", "create_refund") && !glob("a*a", "a"));
    }

    #[test]
    fn a_noun_agrees_with_its_number() {
        let counts = [(1, "entry"), (0, "entry"), (2, "day"), (2, "success"), (11, "run")];
        assert_eq!(
            counts.map(|(number, noun)| counted(number, noun)),
            ["1 entry", "0 entries", "2 days", "2 successes", "11 runs"]
        );
    }

    #[test]
    fn utf16_reads_like_utf8() {
        let little: Vec<u8> = "\u{feff}é = 1".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(decode(&little).unwrap(), "é = 1");
        assert!(decode(b"caf\xe9").unwrap_err().contains("byte 4"));
    }

    #[test]
    #[cfg(feature = "review")]
    fn an_override_is_spelt_out_and_other_scripts_stay() {
        assert_eq!(visible("$\u{202e}45\r\nשלום"), "$<U+202E>45\nשלום");
    }

    #[test]
    fn escapes_cannot_reach_a_terminal() {
        assert_eq!(inert("a\x1b[2J\nb\u{202e}"), "a\u{fffd}[2J b\u{fffd}");
    }
}
