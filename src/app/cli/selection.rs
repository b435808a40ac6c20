//! The flags that choose ledger entries.

use jiff::{Span, Timestamp, civil, tz::TimeZone};

use crate::{
    app::ledger::filter::{EntryScope, Filter},
    types::bounded_id,
};

#[derive(clap::Args)]
pub(super) struct ScopeFlags {
    /// Select only this caller's entries
    #[arg(long, value_name = "ID")]
    caller: Option<String>,
    /// Select only this conversation's entries
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Select only the entries about this patient or matter
    #[arg(long, value_name = "ID")]
    subject: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct FilterFlags {
    /// Select entries from this time on: 2027-01-31, 2027-01-31T09:00:00Z, or an age such as 90min, 7d, 6mo or 1y
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Select entries before this time; the same date as --since means that whole day, except when pruning
    #[arg(long, visible_alias = "before", value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    #[command(flatten)]
    scope: ScopeFlags,
    /// Select only the entries with this rule id or finding code
    #[arg(long, value_name = "ID")]
    rule: Option<String>,
    /// Select only the entries with this decision
    #[arg(long, ignore_case = true, value_parser = ["allow", "escalate", "reject"])]
    decision: Option<String>,
}

impl From<ScopeFlags> for EntryScope {
    fn from(ScopeFlags { caller, conversation, subject }: ScopeFlags) -> Self {
        Self { caller: caller.map(bounded_id), conversation: conversation.map(bounded_id), subject }
    }
}

impl FilterFlags {
    /// For erasing, where the period never grows.
    pub(super) fn exactly(self) -> Filter {
        let Self { since, until, scope, rule, decision } = self;
        Filter { since, until, entry_scope: scope.into(), rule, decision }
    }
}

/// The same date twice means that day.
impl From<FilterFlags> for Filter {
    fn from(flags: FilterFlags) -> Self {
        let mut filter = flags.exactly();
        if let Some(day) = filter.since
            && filter.until == Some(day)
            && day.as_second() % 86_400 == 0
        {
            filter.until = day.checked_add(jiff::SignedDuration::from_hours(24)).ok();
        }
        filter
    }
}

/// A time without a zone is in UTC.
pub(super) fn time(text: &str) -> Result<Timestamp, &'static str> {
    let now = Timestamp::now();
    let dashed = text.trim().replace('/', "-");
    let civil = || TimeZone::UTC.to_timestamp(dashed.parse::<civil::DateTime>().ok()?).ok();
    let age = || {
        let age = dashed.to_lowercase().parse::<Span>().ok().filter(|age| !age.is_negative())?;
        Some(now.to_zoned_datetime(TimeZone::UTC).checked_sub(age).ok()?.timestamp())
    };
    if dashed.eq_ignore_ascii_case("now") {
        return Ok(now);
    }
    let time = dashed.parse().ok().or_else(civil).or_else(age);
    time.ok_or(
        "expected the year first, as in 2027-01-31 or 2027-01-31T09:00:00Z, \
        or an age such as 90min, 7d, 6mo or 1y",
    )
}

/// For `prune`, where taking six months for six minutes would erase nearly everything.
pub(super) fn unambiguous_time(text: &str) -> Result<Timestamp, &'static str> {
    if text.trim().strip_suffix(['m', 'M']).is_some_and(|count| count.trim().parse::<u64>().is_ok()) {
        return Err("`m` could be minutes or months; write `min` or `mo`");
    }
    time(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn days_ago(text: &str) -> i64 {
        let then = unambiguous_time(text).unwrap();
        Timestamp::now().duration_since(then).as_hours() / 24
    }

    #[test]
    fn an_age_may_be_in_months_or_years() {
        assert_eq!([days_ago("90min"), days_ago("2190d"), days_ago("2W")], [0, 2190, 14]);
        assert!((181..=184).contains(&days_ago("6mo")) && (365..=366).contains(&days_ago("1y")));
    }

    #[test]
    fn a_bare_m_is_minutes_except_where_it_would_erase() {
        assert!(time("6m").is_ok() && unambiguous_time("6m").is_err());
    }
}
