//! Tests that tell a sensitive match from a harmless one of the same shape.

use std::ops::Range;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Check {
    #[default]
    Always,
    /// Not part of a longer identifier.
    Alone,
    /// Not a placeholder.
    Value,
    /// The right-hand side of `name = ...`: not a placeholder, code or the start of a sentence.
    Assigned,
    /// A value in prose: quoted, or unlike a word.
    Spoken,
    /// Looks generated rather than written.
    Random,
    Card,
    Iban,
    Email,
    Phone,
}

impl Check {
    /// The part of `found` to hide, if any.
    pub(super) fn apply(self, text: &str, found: Range<usize>) -> Option<Range<usize>> {
        let before = text.get(..found.start)?;
        let value = text.get(found.clone())?;
        let after = text.get(found.end..)?;
        let quoted = before.ends_with(['"', '\'', '`']);
        let keep_if =
            |sensitive: bool, part: &str| sensitive.then_some(found.start..found.start + part.len());
        match self {
            Self::Always => Some(found),
            Self::Alone => keep_if(stands_alone(before, after), value),
            Self::Value => keep_if(!is_placeholder(value) && !value.starts_with("--"), value),
            Self::Assigned if quoted => keep_if(!is_placeholder(value), value),
            Self::Assigned => {
                let bare = bare_value(value);
                let sentence = before.ends_with(": ") && is_word(bare) && starts_with_word(after);
                keep_if(!is_placeholder(bare) && !is_code(value) && !sentence, bare)
            }
            // In "pass `--force`" it is a verb.
            Self::Spoken if quoted && !before.trim_end_matches(['"', '\'', '`']).ends_with(" pass ") => {
                keep_if(value.len() > 2 && !is_placeholder(value) && !is_constant_name(value), value)
            }
            Self::Spoken => {
                let bare = value.trim_end_matches(['.', ',', ';', ')', '?', ':']);
                keep_if(!is_placeholder(bare) && !is_code(bare) && looks_chosen(before, bare), bare)
            }
            Self::Random => keep_if(
                !is_placeholder(value) && looks_random(value) && !value.trim_end_matches('=').contains('='),
                value,
            ),
            Self::Card => {
                keep_if(stands_alone(before, after) && is_card(value) && !is_numbered(before), value)
            }
            Self::Iban => iban_length(value).map(|length| found.start..found.start + length),
            Self::Email => keep_if(is_mailbox(value), value),
            Self::Phone => {
                let digits = value.bytes().filter(u8::is_ascii_digit).count();
                let signed_amount = value.starts_with('+') && value.matches(['.', ' ', '-']).eq(["."]);
                let glued = before.ends_with(|c: char| c.is_ascii_alphanumeric()) && value.starts_with('+');
                let shaped = (7..=15).contains(&digits) && !signed_amount && !glued;
                keep_if(shaped && stands_alone(before, after) && !is_numbered(before), value)
            }
        }
    }
}

const PLACEHOLDERS: &str = "bearer basic token password secret string str text int bool boolean true false null nil none \
    undefined empty unset required optional missing invalid expired hidden masked redacted filtered omitted enabled \
    disabled yes no on off ok n/a todo tbd changeme change_me change-me placeholder example dummy include same-origin";

pub(super) fn is_placeholder(value: &str) -> bool {
    let lower = value.trim().to_ascii_lowercase();
    let lower = lower.strip_prefix("bearer ").unwrap_or(&lower);
    let wrapped = |open: &str, close: &str| lower.starts_with(open) && lower.ends_with(close);
    lower.chars().all(|c| matches!(c, '*' | 'x' | '.' | '•' | '-' | '_' | '#' | '?' | '{' | '[' | '|' | '>'))
        || PLACEHOLDERS.split(' ').any(|word| word == lower)
        || [("<", ">"), ("{", "}"), ("[", "]"), ("%", "%"), ("(", ")")]
            .iter()
            .any(|(open, close)| wrapped(open, close))
        || ["${", "$(", "[redacted", "your_", "your-", "replace_", "replace-", "insert_"]
            .iter()
            .any(|start| lower.starts_with(start))
        || ["xxxxxx", "****", "your-", "your_", "_here", "-here"].iter().any(|part| lower.contains(part))
        || value.trim_start_matches("Bearer ").strip_prefix('$').is_some_and(is_constant_name)
        || is_template(value)
}

/// `Bearer {token}`, `#{key}` or `Token %s`: source code that fills a secret in, and holds none.
fn is_template(value: &str) -> bool {
    let last = value.rsplit(' ').next().unwrap_or_default();
    let scheme = value.strip_suffix(last).unwrap_or_default().trim();
    let is_name =
        |inside: &str| inside.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_' || c == '}');
    let is_slot = last.trim_start_matches(['#', '$']).strip_prefix('{').is_some_and(is_name)
        || matches!(last, "%s" | "%v" | "");
    scheme.bytes().all(|byte| byte.is_ascii_alphabetic()) && is_slot
}

fn is_constant_name(value: &str) -> bool {
    value.starts_with(|c: char| c.is_ascii_uppercase())
        && value.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
}

/// An expression, a type or a path that refers to a secret without holding it.
fn is_code(value: &str) -> bool {
    let name = value.split(['(', '[', '<']).next().unwrap_or_default();
    let is_name = |text: &str| {
        !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphabetic() || b"_.:&!".contains(&b))
    };
    let member = name.trim_end_matches([',', ';', ')']);
    (name.len() < value.len() && is_name(name))
        || (is_name(member) && member.trim_end_matches('.').contains(['.', ':', '&']))
        || value.starts_with('=')
        || matches!(value, "await" | "new" | "(sensitive" | "(known")
        || ["/run/", "/etc/", "/var/", "/home/", "./", "~/", "arn:", "vault:"]
            .iter()
            .any(|start| value.starts_with(start))
}

/// Cuts an unquoted value where the next parameter or the enclosing syntax starts.
fn bare_value(value: &str) -> &str {
    let starts_parameter = |rest: &str| {
        rest.split_once('=').is_some_and(|(name, _)| {
            !name.is_empty()
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        })
    };
    let next = value
        .match_indices(['&', ';', ','])
        .take(8)
        .find(|(at, _)| value.get(at + 1..).is_some_and(starts_parameter));
    let value = next.and_then(|(at, _)| value.get(..at)).unwrap_or(value);
    if is_placeholder(value) { value } else { value.trim_end_matches([',', ';', ')', '}', ']', '\\']) }
}

fn is_word(value: &str) -> bool {
    value.len() < 14 && value.trim_end_matches('.').bytes().skip(1).all(|byte| byte.is_ascii_lowercase())
}

fn starts_with_word(after: &str) -> bool {
    let next = after.strip_prefix(' ').and_then(|rest| rest.split(' ').next()).unwrap_or_default();
    !next.contains(['=', ':']) && next.starts_with(|c: char| c.is_ascii_alphanumeric())
}

/// Whether a word in prose is a secret rather than the next word of the sentence.
fn looks_chosen(before: &str, value: &str) -> bool {
    let lead = crate::types::text::tail(before, 40).to_ascii_lowercase();
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    if digits == value.len() {
        return (4..=10).contains(&digits)
            && ["pin", "code", "otp", "password is"].iter().any(|name| lead.contains(name));
    }
    let letters = value.bytes().filter(u8::is_ascii_alphabetic).count();
    let symbols = value.trim_end_matches('!').contains(['!', '@', '#', '$', '%', '^', '&', '*']);
    let passphrase = lead.contains("pass")
        && (lead.ends_with(" is ") && value.matches('-').count() >= 2
            || lead.ends_with(": ") && value.len() >= 15);
    value.len() >= 6 && letters >= 3 && !value.contains('=') && (digits > 0 || symbols || passphrase)
        || value.len() >= 20 && looks_random(value)
}

fn looks_random(value: &str) -> bool {
    let longest = value.split(['-', '_', '.']).max_by_key(|part| part.len()).unwrap_or_default();
    let capitals = longest.bytes().skip(1).filter(u8::is_ascii_uppercase).count();
    longest.bytes().any(|byte| byte.is_ascii_digit()) || capitals >= 3
}

fn stands_alone(before: &str, after: &str) -> bool {
    let joins = |mut side: std::iter::Take<&mut dyn Iterator<Item = char>>| match (side.next(), side.next()) {
        (Some('-'), Some(beyond)) => beyond.is_ascii_alphanumeric(),
        (Some('.'), Some(beyond)) => beyond.is_ascii_digit(),
        _ => false,
    };
    let (left, right): (&mut dyn Iterator<Item = char>, &mut dyn Iterator<Item = char>) =
        (&mut before.chars().rev(), &mut after.chars());
    !joins(left.take(2)) && !joins(right.take(2))
}

/// Whether the label just before a number says that it is an order, a parcel, a time or the like.
fn is_numbered(before: &str) -> bool {
    let lead = crate::types::text::tail(before, 32).to_ascii_lowercase();
    let mut words = lead.rsplit(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let label = words.find(|word| !matches!(*word, "id" | "no" | "number" | "is")).unwrap_or_default();
    "order tracking invoice trace span ts timestamp imei isbn sku ean serial offset message ticket part build"
        .split(' ')
        .any(|name| name == label)
}

fn is_card(value: &str) -> bool {
    let digits: Vec<u32> = value.chars().filter_map(|c| c.to_digit(10)).collect();
    let doubled =
        |(place, digit): (usize, &u32)| if place % 2 == 1 { digit * 2 / 10 + digit * 2 % 10 } else { *digit };
    matches!(digits.as_slice(), [3..=6, ..] | [2, 2..=7, ..])
        && digits.iter().rev().enumerate().map(doubled).sum::<u32>() % 10 == 0
}

/// The length of the IBAN that `value` starts with. The pattern may have run on into the next word.
fn iban_length(value: &str) -> Option<usize> {
    let ends = value.match_indices([' ', '-']).map(|(at, _)| at).chain([value.len()]);
    ends.rev().find(|end| {
        let digits: Vec<u32> = value.chars().take(*end).filter_map(|c| c.to_digit(36)).collect();
        let rotated = digits.iter().skip(4).chain(digits.iter().take(4));
        let is_digest =
            digits.iter().all(|digit| *digit < 16) && value.contains(|c: char| c.is_ascii_lowercase());
        digits.len() >= 15
            && !is_digest
            && rotated.fold(0, |rest, digit| (rest * if *digit > 9 { 100 } else { 10 } + digit) % 97) == 1
    })
}

fn is_mailbox(value: &str) -> bool {
    let file = [".png", ".jpg", ".jpeg", ".svg", ".webp", ".js", ".service", ".socket", ".timer"];
    !value.starts_with("git@") && !file.iter().any(|extension| value.ends_with(extension))
}
