//! The model's weights: one whole number for each feature that training found a use for.

use std::sync::{Arc, LazyLock};

use foldhash::HashMap;

use crate::claim::{Feature, Features};

/// Names the format and its version. Each weight follows as a little-endian `u32` feature and an `i16`.
const HEADER: &[u8] = b"receipts weights 1\n";
pub(crate) const BUILT_IN: &[u8] = include_bytes!("weights.bin");

/// A score is the logarithm of the odds, in these units.
pub(crate) const UNIT: i32 = 256;

/// The score of "either of two things", whose odds add up.
pub(super) fn either(a: i32, b: i32) -> i32 {
    // ln(1 + e^-gap), for each quarter of a unit of the gap.
    const GAINS: [i32; 16] = [162, 134, 110, 89, 72, 58, 46, 37, 29, 23, 18, 14, 11, 9, 7, 5];
    let gap = a.abs_diff(b) / (UNIT as u32 / 4);
    a.max(b) + GAINS.get(gap as usize).copied().unwrap_or_default()
}

#[derive(Debug, Default)]
pub(crate) struct Weights(HashMap<Feature, i16>);

impl Weights {
    pub(crate) fn built_in() -> Result<Arc<Self>, &'static str> {
        static WEIGHTS: LazyLock<Option<Arc<Weights>>> =
            LazyLock::new(|| Weights::from_bytes(BUILT_IN).map(Arc::new));
        WEIGHTS.clone().ok_or("the weights are not in the format that this release reads; build the crate again from a clean copy")
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (entries, []) = bytes.strip_prefix(HEADER)?.as_chunks() else { return None };
        let entry = |&[a, b, c, d, low, high]: &[u8; 6]| {
            (Feature::from_le_bytes([a, b, c, d]), i16::from_le_bytes([low, high]))
        };
        Some(Self(entries.iter().map(entry).collect()))
    }

    /// The file that holds `weights`, whatever their order.
    #[cfg(any(feature = "cli", test))]
    pub(crate) fn to_bytes(mut weights: Vec<(Feature, i16)>) -> Vec<u8> {
        weights.sort_unstable();
        let mut bytes = HEADER.to_vec();
        for (feature, weight) in weights {
            bytes.extend(feature.to_le_bytes());
            bytes.extend(weight.to_le_bytes());
        }
        bytes
    }

    pub(in crate::engine) fn score(&self, features: &Features) -> i32 {
        features.0.iter().filter_map(|feature| self.0.get(feature)).map(|weight| i32::from(*weight)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_score_is_the_sum_of_the_weights_that_are_known() {
        let weights = Weights::from_bytes(&Weights::to_bytes(vec![(7, -300), (2, 40)])).unwrap();
        assert_eq!(weights.score(&Features(vec![2, 7, 9])), -260);
    }

    #[test]
    fn a_cut_file_or_another_version_is_refused() {
        let bytes = Weights::to_bytes(vec![(7, 1)]);
        assert!(Weights::from_bytes(&bytes[..bytes.len() - 1]).is_none());
        assert!(Weights::from_bytes(b"receipts weights 2\n").is_none());
    }

    #[test]
    fn two_equal_chances_are_about_twice_one() {
        assert!((either(0, 0) - (f64::from(UNIT) * 2_f64.ln()) as i32).abs() < UNIT / 10);
        assert_eq!(either(0, -10 * UNIT), 0);
    }
}
