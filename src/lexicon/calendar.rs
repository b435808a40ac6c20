//! Dates and times that are written in digits.

use std::sync::LazyLock;

use regex::Regex;

use super::terms::{self, Term};

/// A day of the year. Replies seldom give the year, so it is not compared.
pub(crate) fn date_key(month: u32, day: u32) -> Term {
    terms::combine("date", &[month.into(), day.into()])
}

/// A time on the 12-hour clock, since "3:30" can mean either.
pub(crate) fn time_key(hour: u32, minute: u32) -> Term {
    terms::combine("time", &[(hour % 12).into(), minute.into()])
}

fn numbers_in<const N: usize>(pattern: &Option<Regex>, text: &str) -> Vec<[u32; N]> {
    // Most digits are no date, and asking for groups allocates.
    let found = pattern
        .iter()
        .filter(|pattern| pattern.is_match(text))
        .flat_map(|pattern| pattern.captures_iter(text));
    let numbers = found.map(|parts| {
        let parts = parts.iter().skip(1).flatten();
        parts.filter_map(|part| part.as_str().parse().ok()).collect::<Vec<u32>>()
    });
    numbers.filter_map(|numbers| numbers.try_into().ok()).collect()
}

/// Whether `text` has one of `marks` between two digits. It is much quicker than a pattern.
fn joins_digits(text: &str, marks: [u8; 3]) -> bool {
    let is_digit = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    let [a, b, c] = marks;
    memchr::memchr3_iter(a, b, c, text.as_bytes()).any(|at| at > 0 && is_digit(at - 1) && is_digit(at + 1))
}

/// The dates in `text`. `03/04/2026` gives both of its readings.
pub(crate) fn dates(text: &str) -> Vec<Term> {
    static YEAR_FIRST: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?:19|20)[0-9]{2}[-/]([0-9]{1,2})[-/]([0-9]{1,2})").ok());
    static YEAR_LAST: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?-u:\b)([0-9]{1,2})[-/.]([0-9]{1,2})[-/.](?:19|20)[0-9]{2}").ok());
    if !joins_digits(text, *b"-/.") {
        return Vec::new();
    }
    let either_way = numbers_in(&YEAR_LAST, text).into_iter().flat_map(|[a, b]| [[a, b], [b, a]]);
    let all = numbers_in(&YEAR_FIRST, text).into_iter().chain(either_way);
    all.filter(|[month, day]| *month <= 12 && *day <= 31).map(|[month, day]| date_key(month, day)).collect()
}

/// The times of day in `text`, without their seconds and offsets.
pub(crate) fn times(text: &str) -> Vec<Term> {
    static TIME: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"([0-9]{1,2}):([0-9]{2})(?::[0-9.]+(?:[+-][0-9]{2}:[0-9]{2})?)?").ok());
    if !joins_digits(text, [b':'; 3]) {
        return Vec::new();
    }
    let all = numbers_in(&TIME, text).into_iter();
    all.filter(|[hour, minute]| *hour <= 24 && *minute < 60)
        .map(|[hour, minute]| time_key(hour, minute))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timestamp_has_one_date_and_one_time() {
        let stamp = "2026-03-09T15:30:00+01:00";
        assert_eq!((dates(stamp), times(stamp)), (vec![date_key(3, 9)], vec![time_key(3, 30)]));
    }

    #[test]
    fn a_date_with_the_year_last_is_read_both_ways_where_it_can_be() {
        assert_eq!(dates("03/04/2026"), [date_key(3, 4), date_key(4, 3)]);
        assert_eq!(dates("25.04.2026"), [date_key(4, 25)]);
    }
}
