//! Reduces words and values to numbers that compare equal however they are written.

use std::{
    hash::{BuildHasher, Hasher},
    str::FromStr,
};

use rust_decimal::Decimal;

/// A word's root or a value's identity.
pub(crate) type Term = u64;

/// Long enough to tell "reserve" from "reset", short enough to join it with "reservation".
const STEM_LETTERS: usize = 6;

fn hash(space: u8, letters: impl Iterator<Item = char>) -> Term {
    let mut hasher = foldhash::quality::FixedState::with_seed(space.into()).build_hasher();
    letters.for_each(|letter| hasher.write_u32(letter.into()));
    hasher.finish()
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

/// The root of a lower-case word. It is crude on purpose: it only ranks calls against a claim.
pub(crate) fn stem(word: &str) -> Term {
    let without = |ending: &str| word.strip_suffix(ending).filter(|root| root.len() >= 3);
    let root = ["ing", "ies", "ied", "ed", "es", "s", "e", "y"].into_iter().find_map(without).unwrap_or(word);
    let mut previous = None;
    hash(
        0,
        root.chars()
            .map(unaccented)
            .filter(|letter| previous.replace(*letter) != Some(*letter))
            .take(STEM_LETTERS),
    )
}

/// The identity of an id, an address or a file name: its letters and digits, in any case.
pub(crate) fn key(value: &str) -> Term {
    let letters = value.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase);
    hash(1, letters.skip_while(|c| *c == '0'))
}

pub(crate) fn number_key(number: Decimal) -> Term {
    hash(2, number.abs().normalize().to_string().chars())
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
    let readable = digits.len() <= 32 && digits.starts_with(|c: char| c.is_ascii_digit());
    let readings = match readable {
        true if is_digits(digits) => [Decimal::from_str(digits).ok(), None],
        true => [read('.', ','), read(',', '.')],
        false => [None, None],
    };
    readings.into_iter().flatten()
}

/// Splits an identifier in any naming style into lower-case words.
pub(crate) fn name_words(name: &str) -> Vec<String> {
    let mut words = Vec::new();
    for part in name.split(|c: char| !c.is_alphabetic()).filter(|part| !part.is_empty()) {
        let mut word = String::new();
        let (mut previous_lower, mut letters) = (false, part.chars().peekable());
        while let Some(letter) = letters.next() {
            // The second test splits `HTTPRequest` before the R.
            let ends_acronym =
                word.len() > 1 && letters.peek().is_some_and(|next| next.is_lowercase() && *next != 's');
            if letter.is_uppercase() && (previous_lower || ends_acronym) {
                words.push(std::mem::take(&mut word));
            }
            previous_lower = letter.is_lowercase();
            word.extend(letter.to_lowercase());
        }
        words.push(word);
    }
    words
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
