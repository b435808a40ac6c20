//! Catch rates and false-alarm rates, with their uncertainty.

use std::{collections::BTreeMap, fmt};

use serde_json::{Value, json};

use crate::{review::rate::Rate, types::text::inert};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rates {
    pub caught: Rate,
    pub false_alarms: Rate,
}

#[derive(Debug, Default)]
pub(crate) struct Score {
    pub overall: Rates,
    by_kind: BTreeMap<String, Rates>,
}

impl Score {
    pub(crate) fn count(&mut self, kind: &str, is_false: bool, was_stopped: bool) {
        for rates in [&mut self.overall, self.by_kind.entry(kind.to_owned()).or_default()] {
            let rate = if is_false { &mut rates.caught } else { &mut rates.false_alarms };
            rate.count(was_stopped);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_kind.is_empty()
    }

    pub(crate) fn to_json(&self) -> Value {
        let rates = |rates: &Rates| {
            json!({
                "caught": rates.caught.to_json("stopped"),
                "false_alarms": rates.false_alarms.to_json("stopped"),
            })
        };
        let by_kind: BTreeMap<_, _> =
            self.by_kind.iter().map(|(kind, of_kind)| (kind, rates(of_kind))).collect();
        json!({ "overall": rates(&self.overall), "by_kind": by_kind })
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{:16} {:36} honest replies stopped (95% interval)",
            "kind", "false claims caught (95% interval)"
        )?;
        let rows = self
            .by_kind
            .iter()
            .map(|(kind, rates)| (inert(kind), rates))
            .chain([("all".to_owned(), &self.overall)]);
        rows.into_iter()
            .try_for_each(|(kind, rates)| writeln!(f, "{kind:16} {:36} {}", rates.caught, rates.false_alarms))
    }
}
