//! A share, with its uncertainty.

use std::fmt;

use serde_json::{Value, json};

/// The normal quantile for 95% confidence.
const Z: f64 = 1.959_964;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rate {
    pub hits: u32,
    pub total: u32,
}

impl Rate {
    pub(crate) fn count(&mut self, is_hit: bool) {
        self.total += 1;
        self.hits += u32::from(is_hit);
    }

    pub(crate) fn percent(self) -> Option<f64> {
        (self.total > 0).then(|| 100.0 * f64::from(self.hits) / f64::from(self.total))
    }

    /// Wilson's interval, which stays honest near 0% and 100% and on small sets.
    pub(crate) fn interval(self) -> Option<[f64; 2]> {
        let share = self.percent()? / 100.0;
        let total = f64::from(self.total);
        let spread = Z * (share * (1.0 - share) / total + Z * Z / (4.0 * total * total)).sqrt();
        Some([-spread, spread].map(|spread| {
            (100.0 * (share + Z * Z / (2.0 * total) + spread) / (1.0 + Z * Z / total)).clamp(0.0, 100.0)
        }))
    }

    /// `name` is what the hits are called.
    pub(crate) fn to_json(self, name: &str) -> Value {
        json!({
            name: self.hits,
            "total": self.total,
            "percent": self.percent(),
            "interval": self.interval(),
        })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_match_published_values() {
        assert_eq!(Rate { hits: 81, total: 263 }.to_string(), "81/263 30.8% (25.5 to 36.6)");
        assert_eq!(Rate { hits: 0, total: 20 }.to_string(), "0/20 0.0% (0.0 to 16.1)");
    }
}
