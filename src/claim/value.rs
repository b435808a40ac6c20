//! The amounts, dates, ids, addresses, paths, doses and counts that a clause states.

use std::ops::Range;

use rust_decimal::Decimal;

use super::object;
use crate::{
    lexicon::{
        Lexicon, Set, Shape, Token, calendar,
        class::*,
        terms::{self, Term},
    },
    types::is_currency,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ValueKind {
    /// With its currency code or symbol.
    Money(String),
    /// With the stem of its unit.
    Quantity {
        unit: Term,
        is_time: bool,
    },
    /// With what the counted noun means.
    Count {
        noun: Term,
        things: Set,
    },
    Number,
    /// With the days that it can mean.
    Date(Vec<Term>),
    Time(Term),
    Id,
    Email,
    Path,
    /// Any other token with a digit or in a code span, such as a version or a branch.
    Literal,
    /// "ending in 4242"
    LastFour,
    /// Someone that a thing went to.
    Name,
}

#[derive(Clone, Debug)]
pub(crate) struct StatedValue {
    pub kind: ValueKind,
    pub text: String,
    pub span: Range<usize>,
    /// Its place among the sentence's tokens.
    pub(super) at: usize,
    /// What the digits can mean. Empty for a value that is not a number.
    pub readings: Vec<Decimal>,
    /// The stems of the words just before it.
    pub label: Vec<Term>,
    /// The classes of those words.
    pub cues: Set,
    /// Whether it is in the verb's own object rather than in an aside.
    pub is_object: bool,
    /// Whether it follows a word such as "in" or "to".
    pub is_destination: bool,
}

impl StatedValue {
    /// The terms of its readings: in major and, for money, in minor units.
    pub(crate) fn figures(&self) -> impl Iterator<Item = Term> {
        let in_money: &[Decimal] =
            if matches!(self.kind, ValueKind::Money(_)) { &self.readings } else { &[] };
        let cents = in_money.iter().filter_map(|reading| reading.checked_mul(Decimal::ONE_HUNDRED));
        self.readings.iter().copied().chain(cents).map(terms::number_key)
    }
}

/// The values in `tokens[words]`. Labels may come from earlier in the sentence.
pub(super) fn find(tokens: &[Token<'_>], words: Range<usize>, lexicon: &Lexicon) -> Vec<StatedValue> {
    let mut found = Vec::new();
    let mut at = words.start;
    while at < words.end
        && let Some(token) = tokens.get(at)
    {
        // An id or a name starts with a capital.
        let is_ordinary = token.shape == Shape::Word
            && token.sense.number.is_none()
            && !token.text.starts_with(char::is_uppercase);
        if is_ordinary || matches!(token.shape, Shape::Mark(_)) {
            at += 1;
            continue;
        }
        let before = tokens.get(..at).unwrap_or_default();
        let after = tokens.get(at + 1..).unwrap_or_default();
        let groups = if token.shape == Shape::Literal { thousands_groups(token, after) } else { 0 };
        let (grouped, after) = after.split_at_checked(groups).unwrap_or_default();
        let text = grouped.iter().fold(token.text.to_owned(), |text, group| format!("{text} {}", group.text));
        if let Some((kind, readings)) = classify(token, &text, before, after, lexicon) {
            let label = before.iter().rev().take(7).take_while(|word| !word.is(VALUE) && !word.is_mark(",;"));
            let label: Vec<&Token<'_>> = label.collect();
            let stated = StatedValue {
                kind,
                text,
                at,
                span: token.span.start..grouped.last().unwrap_or(token).span.end,
                readings,
                label: label.iter().filter(|word| object::is_content(word)).map(|word| word.stem()).collect(),
                cues: label.iter().map(|word| word.classes).collect(),
                is_object: false,
                is_destination: before
                    .iter()
                    .rfind(|word| !word.is_mark(":"))
                    .is_some_and(|word| word.is(LOCATIVE)),
            };
            found.push(stated);
        }
        at += 1 + groups;
    }
    found
}

/// How many of the next tokens continue a number written as "1 250,00".
fn thousands_groups(first: &Token<'_>, after: &[Token<'_>]) -> usize {
    let continues = |next: &&Token<'_>| {
        next.text.split(',').next().is_some_and(|group| group.len() == 3 && terms::is_digits(group))
    };
    if first.text.len() <= 3 && terms::is_digits(first.text) {
        after.iter().take(3).take_while(continues).count()
    } else {
        0
    }
}

fn currency(token: Option<&Token<'_>>) -> Option<String> {
    let token = token?;
    let named = token.sense.currency.map(|code| String::from_utf8_lossy(&code).into_owned());
    named.or_else(|| (token.is_mark("$€£¥₹") || is_currency(token.text)).then(|| token.text.to_owned()))
}

fn classify(
    token: &Token<'_>,
    text: &str,
    before: &[Token<'_>],
    after: &[Token<'_>],
    lexicon: &Lexicon,
) -> Option<(ValueKind, Vec<Decimal>)> {
    let lead = before
        .iter()
        .rev()
        .take(4)
        .find(|word| !matches!(word.shape, Shape::Mark(_)) && !word.is(FINITE | FILLER));
    let named = lead.is_some_and(|word| word.is(REFERENCE) || word.sense.is_noun());
    let plain = |kind: ValueKind| Some((kind, Vec::new()));
    if token.shape == Shape::Literal
        && let Some(moment) = date(text, before, after).or_else(|| time(text, after))
    {
        return Some(moment);
    }
    match token.shape {
        Shape::Mark(_) => None,
        Shape::Word => match token.sense.number {
            Some(number) => Some((count(after).unwrap_or(ValueKind::Number), vec![number.into()])),
            None if named && text.len() >= 5 && text.bytes().all(|byte| byte.is_ascii_uppercase()) => {
                plain(ValueKind::Id)
            }
            None => is_name(token, before).then_some((ValueKind::Name, Vec::new())),
        },
        _ if text.contains("://") || text.len() > 200 => None,
        _ if text.starts_with(|c: char| c.is_ascii_digit()) && terms::numbers(text).next().is_some() => {
            number(text, named, before, after)
        }
        _ if text.contains(char::is_whitespace) => None,
        _ if text.split_once('@').is_some_and(|(user, host)| !user.is_empty() && host.contains('.')) => {
            plain(ValueKind::Email)
        }
        _ if is_path(text, token.shape) => plain(ValueKind::Path),
        _ => {
            let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.' || c == ',');
            let digits = text.strip_suffix(unit).unwrap_or_default();
            let unit = unit.trim_start_matches('-').to_lowercase();
            if !digits.is_empty() && lexicon.is_any(&unit, UNIT) {
                let kind =
                    ValueKind::Quantity { unit: terms::stem(&unit), is_time: lexicon.is_any(&unit, TIMED) };
                return Some((kind, terms::numbers(digits).collect()));
            }
            let is_literal = text.contains(|c: char| c.is_ascii_digit()) && text.contains(['.', '/'])
                || token.shape == Shape::Code;
            if is_id(text, named) {
                plain(ValueKind::Id)
            } else {
                is_literal.then_some((ValueKind::Literal, Vec::new()))
            }
        }
    }
}

/// "2026-03-09", "March 9th", "9 de marzo" or "3月9日". The reading is the day of the month.
fn date(text: &str, before: &[Token<'_>], after: &[Token<'_>]) -> Option<(ValueKind, Vec<Decimal>)> {
    let in_digits = calendar::dates(text);
    if !in_digits.is_empty() && text.starts_with(|c: char| c.is_ascii_digit()) && !text.contains('_') {
        return Some((ValueKind::Date(in_digits), Vec::new()));
    }
    let day: u32 =
        text.trim_end_matches(char::is_alphabetic).parse().ok().filter(|day| (1..=31).contains(day))?;
    let month = match before {
        [.., month, sign] if sign.text == "月" => month.text.parse().ok(),
        _ => {
            let is_word = |word: &&Token<'_>| !word.is_mark(".") && !word.is(PREPOSITION);
            let beside = [before.iter().rfind(|word| !word.is_mark(".")), after.iter().take(2).find(is_word)];
            beside.into_iter().find_map(|word| word?.sense.month)
        }
    }?;
    Some((ValueKind::Date(vec![calendar::date_key(month.into(), day)]), vec![day.into()]))
}

/// "15:30", "3pm" or "3 PM". The reading is the hour.
fn time(text: &str, after: &[Token<'_>]) -> Option<(ValueKind, Vec<Decimal>)> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let half = if digits.len() < text.len() {
        text.get(digits.len()..)
    } else {
        after.first().map(|next| next.text)
    };
    let has_half =
        ["am", "pm", "a.m", "p.m"].iter().any(|own| half.is_some_and(|half| half.eq_ignore_ascii_case(own)));
    let (hour, minute) = digits.split_once([':', 'h']).or(has_half.then_some((digits, "00")))?;
    let (hour, minute): (u32, u32) = (hour.parse().ok()?, minute.parse().ok()?);
    (hour <= 24 && minute < 60)
        .then(|| (ValueKind::Time(calendar::time_key(hour, minute)), vec![hour.into()]))
}

fn number(
    text: &str,
    named: bool,
    before: &[Token<'_>],
    after: &[Token<'_>],
) -> Option<(ValueKind, Vec<Decimal>)> {
    let myriad = after.first().is_some_and(|next| next.text == "万");
    let after = after.get(usize::from(myriad)..)?;
    let scale = Decimal::from(if myriad { 10_000 } else { 1 });
    let readings = terms::numbers(text).filter_map(|reading| reading.checked_mul(scale)).collect();
    let is_whole = terms::is_digits(text);
    let kind = if let Some(currency) = currency(before.last()).or_else(|| currency(after.first())) {
        ValueKind::Money(currency)
    } else if is_whole && text.len() == 4 && before.iter().rev().take(2).any(|word| word.is(ENDING)) {
        ValueKind::LastFour
    } else if let Some(unit) = after.first().filter(|next| next.is(UNIT)) {
        ValueKind::Quantity { unit: unit.stem(), is_time: unit.is(TIMED) }
    } else if is_whole && (text.len() >= 7 || named && text.len() >= 3 && count(after).is_none()) {
        return Some((ValueKind::Id, Vec::new()));
    } else if is_whole
        && before.len() > 1
        && before.last().is_some_and(is_proper_noun)
        && count(after).is_none()
    {
        // "Microsoft 365" is a name.
        return Some((ValueKind::Literal, Vec::new()));
    } else if is_whole {
        count(after).unwrap_or(ValueKind::Number)
    } else {
        ValueKind::Number
    };
    Some((kind, readings))
}

/// "3 old emails": a number with a noun phrase straight after it.
fn count(after: &[Token<'_>]) -> Option<ValueKind> {
    let after = after.iter().skip_while(|word| matches!(word.text, "of" | "new") || word.is(YOURS));
    let phrase: Vec<&Token<'_>> = after
        .take(4)
        .take_while(|word| word.shape == Shape::Word && object::is_content(word) && !word.is(TIMED))
        .collect();
    let noun = phrase
        .iter()
        .rfind(|word| word.sense.is_noun())
        .or(phrase.last().filter(|word| word.text.ends_with('s')))?;
    Some(ValueKind::Count { noun: noun.stem(), things: noun.sense.things })
}

fn is_proper_noun(token: &Token<'_>) -> bool {
    let mut letters = token.text.chars();
    let is_capitalised = letters.next().is_some_and(char::is_uppercase) && letters.all(char::is_lowercase);
    is_capitalised && token.text.len() > 2 && !token.sense.has_meaning() && token.classes.is_empty()
}

/// A proper noun after a verb, a preposition or a label. Elsewhere the capital may only start a sentence.
fn is_name(token: &Token<'_>, before: &[Token<'_>]) -> bool {
    let lead =
        before.iter().rev().take(3).find(|word| !word.is(ABBREVIATION | DETERMINER) && !word.is_mark("."));
    let follows = |word: &Token<'_>| {
        word.is(PREPOSITION) || word.is_mark(":") || word.is(PAST) && !word.sense.kinds.is_empty()
    };
    is_proper_noun(token) && lead.is_some_and(follows)
}

const EXTENSIONS: &str = "rs py js jsx ts tsx go java kt rb php c h cpp cs swift sh sql html css scss vue json yaml yml toml \
    xml ini cfg conf env lock tf md txt csv tsv pdf doc docx xls xlsx ppt pptx png jpg jpeg gif svg zip gz log ipynb mp3 mp4 wav";

fn is_path(text: &str, shape: Shape) -> bool {
    let has_extension =
        text.rsplit_once('.').is_some_and(|(_, last)| EXTENSIONS.split(' ').any(|known| known == last));
    // "Node.js" is a product.
    let is_product = shape == Shape::Literal
        && text.ends_with(".js")
        && text.starts_with(char::is_uppercase)
        && !text.contains('/');
    let is_absolute = text.starts_with('/') && text.rsplit('/').next().is_some_and(|name| name.contains('.'));
    (has_extension || is_absolute) && !is_product && !text.contains(['(', '*', '='])
}

fn is_id(text: &str, named: bool) -> bool {
    let has_letter = text.contains(|c: char| c.is_ascii_alphabetic());
    let is_clean = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"#-_".contains(&byte));
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    // "3rd", "10am" and "24-hour" describe; "2026-03-01" is a date.
    let describes = unit.len() < text.len()
        && unit.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_lowercase())
        || unit.len() <= 2 && unit.len() < text.len();
    let is_date =
        unit.len() < text.len() && text.len() >= 10 && text.split('-').map(str::len).take(2).eq([4, 2]);
    let shaped = has_letter
        || text.starts_with('#')
        || named && text.len() >= 8
        || text.split('-').map(str::len).eq([3, 4]);
    is_clean
        && shaped
        && text.len() >= 2
        && text.contains(|c: char| c.is_ascii_digit())
        && !describes
        && !is_date
}
