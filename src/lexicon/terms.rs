//! Reduces words and values to numbers that compare equal however they are written.

use std::{borrow::Cow, str::FromStr};

use rust_decimal::Decimal;

/// A word's root or a value's identity.
pub(crate) type Term = u64;

/// Long enough to tell "reserve" from "reset", short enough to join it with "reservation".
const STEM_LETTERS: usize = 6;

fn mix(state: u64, next: u64) -> u64 {
    let product = u128::from(state ^ next) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

fn hash(space: u8, letters: impl Iterator<Item = char>) -> Term {
    letters.fold(mix(0x243f_6a88_85a3_08d3, space.into()), |state, letter| mix(state, letter.into()))
}

/// One term for a name and its values.
#[inline]
pub(crate) fn combine(name: &str, values: &[u64]) -> Term {
    let name = name.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |state, byte| {
        (state ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    values.iter().fold(mix(name, 0), |state, value| mix(state, *value))
}

fn unaccented(letter: char) -> char {
    match letter {
        'à'..='å' => 'a',
        'ç' => 'c',
        'è'..='ë' => 'e',
        'ì'..='ï' => 'i',
        'ñ' => 'n',
        'ò'..='ö' => 'o',
        'ù'..='ü' => 'u',
        other => other,
    }
}

pub(super) fn fold(word: &str) -> String {
    word.chars().map(unaccented).collect()
}

/// The root of a word in any case. It is crude on purpose: it only ranks calls against a claim.
pub(crate) fn stem(word: &str) -> Term {
    if word.is_ascii() {
        let root = word.as_bytes().get(..word.len() - ending(word.as_bytes())).unwrap_or_default();
        return first_letters(root.iter().map(|letter| letter.to_ascii_lowercase().into()));
    }
    let word: String = word.chars().flat_map(char::to_lowercase).collect();
    first_letters(
        word.get(..word.len() - ending(word.as_bytes())).unwrap_or_default().chars().map(unaccented),
    )
}

/// How many bytes at the end of a word are an inflection.
fn ending(word: &[u8]) -> usize {
    let [.., a, b, c] = word else { return 0 };
    match [a.to_ascii_lowercase(), b.to_ascii_lowercase(), c.to_ascii_lowercase()] {
        [b'i', b'n', b'g'] | [b'i', b'e', b's' | b'd'] if word.len() >= 6 => 3,
        [_, b'e', b'd' | b's'] if word.len() >= 5 => 2,
        [_, _, b's' | b'e' | b'y'] if word.len() >= 4 => 1,
        _ => 0,
    }
}

fn first_letters(root: impl Iterator<Item = char>) -> Term {
    let mut previous = None;
    hash(0, root.filter(|letter| previous.replace(*letter) != Some(*letter)).take(STEM_LETTERS))
}

/// The identity of an id, an address or a file name: its letters and digits, in any case.
pub(crate) fn key(value: &str) -> Term {
    if value.is_ascii() {
        let letters =
            value.bytes().filter(u8::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase().into());
        return hash(1, letters.skip_while(|c| *c == '0'));
    }
    let letters = value.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase);
    hash(1, letters.skip_while(|c| *c == '0'))
}

pub(crate) fn number_key(number: Decimal) -> Term {
    let number = if number.scale() == 0 { number } else { number.normalize() };
    let digits = number.mantissa().unsigned_abs();
    mix(mix(hash(2, [].into_iter()), digits as u64), (digits >> 64) as u64 | u64::from(number.scale()) << 32)
}

/// The pattern of an id, such that `ORD-7` and `ORD-1041` share one and `INV-7` does not.
pub(crate) fn shape(id: &str) -> Term {
    let id = id.trim_start_matches('#');
    let prefix = id.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    let rest = id.get(prefix.len()..).unwrap_or_default();
    if rest.starts_with(['-', '_']) && !prefix.is_empty()
        || prefix.len() <= 3 && is_digits(rest) && !prefix.is_empty()
    {
        return hash(3, prefix.chars().map(|c| c.to_ascii_lowercase()));
    }
    let family = if is_digits(id) {
        '9'
    } else if is_hash(id) {
        'f'
    } else {
        'x'
    };
    hash(4, [family, char::from(if family == 'f' { 0 } else { id.len().min(40) as u8 })].into_iter())
}

/// A rough test for Chinese and Japanese, where spaces do not mark the words. It holds for all later scripts too.
pub(crate) fn is_cjk_or_above(letter: char) -> bool {
    letter >= '\u{2e80}'
}

pub(crate) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `text` looks like a commit hash, which people shorten.
pub(crate) fn is_hash(text: &str) -> bool {
    text.len() >= 7 && !is_digits(text) && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// What digits such as `1,250` or `1.250,00` can mean. The likelier reading comes first.
pub(crate) fn numbers(digits: &str) -> impl Iterator<Item = Decimal> + use<> {
    let read = |point: char, comma: char| {
        let (whole, fraction) = digits.split_once(point).unwrap_or((digits, "0"));
        let mut groups = whole.split([comma, ' ']).rev().peekable();
        let last_is_full = groups.next().is_some_and(|last| last.len() == 3) && !whole.starts_with('0');
        let grouped =
            groups.peek().is_none() || last_is_full && groups.all(|group| (1..=3).contains(&group.len()));
        let plain = (grouped && is_digits(fraction))
            .then(|| format!("{}.{fraction}", whole.replace([comma, ' '], "")))?;
        Decimal::from_str(&plain).ok().map(|number| number.normalize())
    };
    let readable = digits.len() <= 32
        && digits.starts_with(|c: char| c.is_ascii_digit())
        && !digits.contains(['-', '/', ':']);
    let readings = match readable {
        true if is_digits(digits) => {
            [digits.parse::<u64>().map(Decimal::from).ok().or_else(|| Decimal::from_str(digits).ok()), None]
        }
        true => [read('.', ','), read(',', '.')],
        false => [None, None],
    };
    readings.into_iter().flatten()
}

/// The words of an identifier in any naming style, as they are written.
pub(crate) fn words(name: &str) -> impl Iterator<Item = &str> {
    let mut rest = name;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| !c.is_alphabetic());
        let plain = rest.bytes().skip(1).take_while(u8::is_ascii_lowercase).count() + 1;
        let is_over = rest.as_bytes().first()?.is_ascii()
            && rest.as_bytes().get(plain).is_none_or(|next| next.is_ascii() && !next.is_ascii_alphabetic());
        let (word, after) = rest.split_at_checked(if is_over { plain } else { word_length(rest) })?;
        rest = after;
        Some(word)
    })
}

fn word_length(name: &str) -> usize {
    let mut previous_lower = false;
    let mut letters = name.char_indices().peekable();
    while let Some((at, letter)) = letters.next() {
        // The second test splits `HTTPRequest` before the R.
        let mut ends_acronym =
            || at > 1 && letters.peek().is_some_and(|(_, next)| next.is_lowercase() && *next != 's');
        if !letter.is_alphabetic() || letter.is_uppercase() && (previous_lower || ends_acronym()) {
            return at;
        }
        previous_lower = letter.is_lowercase();
    }
    name.len()
}

/// The same words in lower case.
pub(crate) fn name_words(name: &str) -> Vec<String> {
    let lower = |word: &str| {
        if word.is_ascii() {
            word.to_ascii_lowercase()
        } else {
            word.chars().flat_map(char::to_lowercase).collect()
        }
    };
    words(name).map(lower).collect()
}

pub(super) fn lower(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    if !is_plain && text.chars().any(char::is_uppercase) { text.to_lowercase().into() } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forms_of_one_word_share_a_stem() {
        for (a, b) in [
            ("cancelled", "cancellation"),
            ("shipped", "ship"),
            ("policies", "policy"),
            ("dirección", "direccion"),
        ] {
            assert_eq!(stem(a), stem(b), "{a} {b}");
        }
        assert_ne!(stem("reserve"), stem("reset"));
    }

    #[test]
    fn numbers_are_read_in_every_notation_that_fits() {
        let read = |digits| numbers(digits).map(|number| number.to_string()).collect::<Vec<_>>();
        assert_eq!(read("1,250.50"), ["1250.5"]);
        assert_eq!(read("1 250,50"), ["1250.5"]);
        assert_eq!(read("1.250"), ["1.25", "1250"]);
        assert!(read("1.2.3").is_empty());
    }

    #[test]
    fn names_split_in_every_style() {
        assert_eq!(
            name_words("mcp__crm__sendHTTPRequest.v2"),
            ["mcp", "crm", "send", "http", "request", "v"]
        );
    }
}
