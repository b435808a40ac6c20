//! Catch rates and false-alarm rates, with their uncertainty.

use std::{collections::BTreeMap, fmt};

use serde_json::{Value, json};

use crate::types::text::inert;

/// The normal quantile for 95% confidence.
const Z: f64 = 1.959_964;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rate {
    pub hits: u32,
    pub total: u32,
}

impl Rate {
    pub(super) fn count(&mut self, is_hit: bool) {
        self.total += 1;
        self.hits += u32::from(is_hit);
    }

    pub(crate) fn percent(self) -> Option<f64> {
        (self.total > 0).then(|| 100.0 * f64::from(self.hits) / f64::from(self.total))
    }

    /// Wilson's interval, which stays honest near 0% and 100% and on small sets.
    pub(super) fn interval(self) -> Option<[f64; 2]> {
        let (share, total) = (self.percent()? / 100.0, f64::from(self.total));
        let spread = Z * (share * (1.0 - share) / total + Z * Z / (4.0 * total * total)).sqrt();
        Some([-spread, spread].map(|spread| {
            (100.0 * (share + Z * Z / (2.0 * total) + spread) / (1.0 + Z * Z / total)).clamp(0.0, 100.0)
        }))
    }

    /// `name` is what the hits are called.
    pub(super) fn to_json(self, name: &str) -> Value {
        json!({ name: self.hits, "total": self.total, "percent": self.percent(), "interval": self.interval() })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.percent().zip(self.interval()) {
            Some((percent, [low, high])) => {
                f.pad(&format!("{}/{} {percent:.1}% ({low:.1} to {high:.1})", self.hits, self.total))
            }
            None => f.pad("-"),
        }
    }
}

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
        let rates = |rates: &Rates| json!({ "caught": rates.caught.to_json("stopped"), "false_alarms": rates.false_alarms.to_json("stopped") });
        let by_kind: BTreeMap<_, _> = self.by_kind.iter().map(|(kind, own)| (kind, rates(own))).collect();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_match_published_values() {
        assert_eq!(Rate { hits: 81, total: 263 }.to_string(), "81/263 30.8% (25.5 to 36.6)");
        assert_eq!(Rate { hits: 0, total: 20 }.to_string(), "0/20 0.0% (0.0 to 16.1)");
    }
}
