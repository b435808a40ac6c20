//! The flags that choose entries.

use jiff::{Timestamp, civil, tz::TimeZone};
use pollster::block_on;
use serde_json::Value;

use crate::{
    app::cli::Failure,
    gate::Gate,
    ledger::{chain, read::Cursor},
    policy::window,
    types::json::Fields,
};

#[derive(clap::Args, Default)]
pub(super) struct Whose {
    /// Only this caller's
    #[arg(long, value_name = "ID")]
    pub caller: Option<String>,
    /// Only this conversation's
    #[arg(long, value_name = "ID")]
    pub conversation: Option<String>,
    /// Only those about this patient or matter
    #[arg(long, value_name = "ID")]
    pub subject: Option<String>,
}

#[derive(clap::Args, Default)]
pub(super) struct Filter {
    /// From this time on: 2027-01-31, 2027-01-31T09:00:00Z, or an age such as 7d
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub since: Option<Timestamp>,
    /// Before this time
    #[arg(long, visible_alias = "before", value_name = "TIME", value_parser = time)]
    pub until: Option<Timestamp>,
    #[command(flatten)]
    pub whose: Whose,
    /// Only those with this rule id or finding code
    #[arg(long, value_name = "ID")]
    pub rule: Option<String>,
    /// Only those with this decision
    #[arg(long, ignore_case = true, value_parser = ["allow", "escalate", "reject"])]
    pub decision: Option<String>,
}

/// A time without a zone is in UTC.
pub(in crate::app::cli) fn time(text: &str) -> Result<Timestamp, &'static str> {
    let dashed = text.trim().replace('/', "-");
    let civil = || TimeZone::UTC.to_timestamp(dashed.parse::<civil::DateTime>().ok()?).ok();
    let age = || Timestamp::now().checked_sub(window(text)?).ok();
    dashed
        .parse()
        .ok()
        .or_else(civil)
        .or_else(age)
        .ok_or("expected the year first, as in 2027-01-31 or 2027-01-31T09:00:00Z, or an age in s, m, h or d, such as 7d")
}

impl Whose {
    /// As entries have it: the subject is a keyed hash.
    pub(super) fn pattern(&self, gate: &Gate) -> Value {
        let subject = self.subject.as_ref().map(|subject| chain::subject(&**gate.store(), subject));
        serde_json::json!({ "caller": self.caller, "conversation": self.conversation, "subject": subject })
    }
}

pub(super) fn fits(pattern: &Value, entry: &Value) -> bool {
    ["caller", "conversation"].iter().all(|name| !pattern.has(name) || pattern.at(name) == entry.at(name))
        && (!pattern.has("subject") || entry.list("subjects").contains(pattern.at("subject")))
}

impl Filter {
    pub(super) fn test(&self, gate: &Gate) -> impl Fn(&Value) -> bool {
        let pattern = self.whose.pattern(gate);
        move |entry| {
            let has_rule = |rule: &String| {
                entry
                    .list("findings")
                    .iter()
                    .any(|finding| finding.text("rule") == rule || finding.text("code") == rule)
                    || entry.list("rules").iter().any(|own| own == rule)
            };
            let time = || entry.text("time").parse::<Timestamp>().unwrap_or_default();
            fits(&pattern, entry)
                && self.rule.as_ref().is_none_or(has_rule)
                && self
                    .decision
                    .as_ref()
                    .is_none_or(|decision| entry.text("decision").eq_ignore_ascii_case(decision))
                && self.since.is_none_or(|since| since <= time())
                && self.until.is_none_or(|until| time() < until)
        }
    }

    /// Every entry of the period, oldest first, with whether the other flags choose it.
    pub(super) fn scan(
        &self,
        gate: &Gate,
        mut each: impl FnMut(&Value, bool) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if self.since.zip(self.until).is_some_and(|(since, until)| since > until) {
            return Err(Failure::Other("`--since` is after `--until`".to_owned()));
        }
        let (mut cursor, is_chosen) =
            (Cursor::new(&**gate.store(), self.since, self.until, false), self.test(gate));
        while let Some(entry) = block_on(cursor.next())? {
            each(&entry, is_chosen(&entry))?;
        }
        Ok(())
    }

    pub(super) fn each(
        &self,
        gate: &Gate,
        mut each: impl FnMut(&Value) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.scan(gate, |entry, is_chosen| if is_chosen { each(entry) } else { Ok(()) })
    }
}
