//! The `[policy]` table: what an operator changes without forking a pack.

use std::collections::BTreeMap;

use jiff::{Timestamp, civil, tz::TimeZone};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    file::{Grouping, Limit},
    selector::{Selector, Target},
};
use crate::types::{Caller, Finding, Leniency, text::glob};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Overrides {
    pub(crate) time_zone: Option<String>,
    /// If it is set, all that it does not select is in shadow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) enforce: Option<Vec<Selector>>,
    /// What is recorded and stops nothing.
    pub(super) shadow: Vec<Selector>,
    pub(super) escalate_on_tool_failure: bool,
    pub(super) durable_allows: bool,
    pub(super) free_text_in_packets: Option<bool>,
    /// By pack, then by name.
    pub(super) limits: BTreeMap<String, BTreeMap<String, Limit>>,
    pub(super) settings: BTreeMap<String, BTreeMap<String, Value>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) counters: BTreeMap<String, BTreeMap<String, CounterOverride>>,
    pub(super) waivers: Vec<WaiverSettings>,
}

impl Overrides {
    pub(super) fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.enforce.iter().flatten().chain(&self.shadow)
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CounterOverride {
    pub by: Vec<Grouping>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WaiverSettings {
    /// A rule id or a finding code.
    #[serde(alias = "finding")]
    pub rule: String,
    caller: Option<String>,
    tool: Option<String>,
    subject: Option<String>,
    recipient: Option<String>,
    /// A string, or one of TOML's own dates.
    until: toml::Value,
    pub granted_by: String,
    pub reason: String,
}

#[derive(Debug)]
pub(crate) struct Waiver {
    settings: WaiverSettings,
    until: Timestamp,
}

impl Waiver {
    pub(super) fn new(settings: &WaiverSettings, zone: &TimeZone) -> Result<Self, String> {
        let fault = |cause: &str| format!("the waiver of `{}` {cause}", settings.rule);
        if [&settings.caller, &settings.tool, &settings.subject, &settings.recipient]
            .iter()
            .all(|scope| scope.is_none())
        {
            return Err(fault("needs a scope: `caller`, `tool`, `subject` or `recipient`"));
        }
        if settings.granted_by.trim().is_empty() || settings.reason.trim().is_empty() {
            return Err(fault("needs `granted_by` and a `reason`"));
        }
        let written = settings
            .until
            .as_datetime()
            .map_or_else(|| settings.until.as_str().unwrap_or_default().to_owned(), ToString::to_string);
        let local = || {
            // A bare date lasts to its end.
            let civil = if written.contains(':') {
                written.parse::<civil::DateTime>().ok()?
            } else {
                written.parse::<civil::Date>().ok()?.at(23, 59, 59, 0)
            };
            zone.to_timestamp(civil).ok()
        };
        let until = written
            .parse()
            .ok()
            .or_else(local)
            .ok_or_else(|| fault("needs `until` as 2027-01-31 or 2027-01-31T17:00:00Z"))?;
        Ok(Self { settings: settings.clone(), until })
    }

    pub(super) fn covers(
        &self,
        rule: &str,
        target: Target<'_>,
        actual_caller: Option<&Caller>,
        now: Timestamp,
    ) -> bool {
        let WaiverSettings { caller, tool, subject, recipient, .. } = &self.settings;
        let fits = |scope: &Option<String>, value: Option<&str>| {
            scope.as_ref().is_none_or(|pattern| value.is_some_and(|value| glob(pattern, value)))
        };
        let all_fit = |scope: &Option<String>, values: &[String]| {
            scope.is_none() || !values.is_empty() && values.iter().all(|value| fits(scope, Some(value)))
        };
        self.settings.rule == rule
            && now <= self.until
            && fits(caller, actual_caller.map(|actual_caller| actual_caller.id.as_str()))
            && fits(tool, target.tool)
            && all_fit(subject, target.action.map_or(&[], |action| &action.subjects))
            && all_fit(recipient, target.action.map_or(&[], |action| &action.recipients))
    }

    pub(crate) fn excuse(&self, finding: Finding) -> Finding {
        let WaiverSettings { granted_by, reason, .. } = &self.settings;
        finding.excused(Leniency::Waiver, format!("waived by {granted_by} until {}: {reason}", self.until))
    }

    /// For reports. A subject or a recipient can be a patient or a customer, so neither is named.
    pub(super) fn summary(&self) -> Value {
        let WaiverSettings { rule, caller, tool, subject, recipient, granted_by, reason, .. } =
            &self.settings;
        let scope = [
            tool.as_ref().map(|tool| format!("tool {tool}")),
            caller.as_ref().map(|caller| format!("caller {caller}")),
            subject.as_ref().map(|_| "a subject".to_owned()),
            recipient.as_ref().map(|_| "a recipient".to_owned()),
        ];
        let scope = scope.into_iter().flatten().collect::<Vec<_>>().join(", ");
        json!({
            "rule": rule,
            "scope": scope,
            "until": self.until,
            "granted_by": granted_by,
            "reason": reason,
        })
    }
}
