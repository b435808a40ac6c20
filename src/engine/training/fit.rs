//! Logistic regression over each statement's choices, by AdaGrad.
//!
//! It uses only the arithmetic that IEEE 754 fixes to the bit, so every machine reaches the same weights.

use foldhash::{HashMap, HashSet};

use super::lessons::{Example, Lesson};
use crate::{
    claim::Feature,
    engine::support::weights::{UNIT, Weights},
    lexicon::terms,
};

const EPOCHS: u64 = 12;
/// The weights of this many of the last epochs are averaged, so that the order of the lessons matters less.
const AVERAGED: u64 = 8;
const STEP: f64 = 0.2;
/// How hard each weight is pulled towards zero, over a whole epoch.
const PENALTY: f64 = 5.0;
/// One feature in this many is hidden at each step, so that no decision comes to rest on one word.
const DROPOUT: u64 = 4;
/// How much it counts that the wording alone tells a claim, which lets most statements be dismissed early.
const WORDING_SHARE: f64 = 0.6;
/// A feature that fewer sources have says something about those deployments, and nothing about others.
const MIN_SOURCES: usize = 4;
/// A smaller error teaches nothing.
const LEAST_ERROR: f64 = 1e-3;

#[derive(Default)]
struct Parameter {
    weight: f64,
    average: f64,
    squared_gradients: f64,
    /// How many sources and how many examples have the feature.
    sources: usize,
    examples: usize,
}

struct Model {
    parameters: HashMap<Feature, Parameter>,
    /// Decides which features are hidden.
    step: u64,
}

/// The bytes of a weights file. Each source is the lessons of one deployment.
pub(crate) fn fit(sources: &[Vec<Lesson>]) -> Vec<u8> {
    let mut model = Model { parameters: common_features(sources), step: 0 };
    let mut lessons: Vec<(u64, &Lesson)> = (0..).zip(sources.iter().flatten()).collect();
    for epoch in 0..EPOCHS {
        lessons.sort_by_cached_key(|(number, _)| terms::combine("shuffle", &[epoch, *number]));
        // Which clause of several is the claim can be told only once something has been learned.
        for (_, lesson) in lessons.iter().filter(|(_, lesson)| epoch > 0 || lesson.examples.len() == 1) {
            model.learn(lesson);
        }
        if epoch >= EPOCHS - AVERAGED {
            model.parameters.values_mut().for_each(|own| own.average += own.weight / AVERAGED as f64);
        }
    }
    // From now on no feature is hidden.
    let scale = (1.0 - 1.0 / DROPOUT as f64) * f64::from(UNIT);
    let weights =
        model.parameters.iter().map(|(feature, own)| (*feature, (own.average * scale).round() as i16));
    Weights::to_bytes(weights.filter(|(_, weight)| *weight != 0).collect())
}

fn common_features(sources: &[Vec<Lesson>]) -> HashMap<Feature, Parameter> {
    let mut parameters: HashMap<Feature, Parameter> = HashMap::default();
    for lessons in sources {
        let mut in_source = HashSet::default();
        for example in lessons.iter().flat_map(|lesson| &lesson.examples) {
            let features = example.choices.iter().flat_map(|choice| &choice.features).chain(&example.wording);
            for feature in features.collect::<HashSet<_>>() {
                let parameter = parameters.entry(*feature).or_default();
                parameter.examples += 1;
                parameter.sources += usize::from(in_source.insert(*feature));
            }
        }
    }
    parameters.retain(|_, parameter| parameter.sources >= MIN_SOURCES.min(sources.len()));
    parameters
}

impl Model {
    fn learn(&mut self, lesson: &Lesson) {
        self.step += 1;
        let predictions = lesson.examples.iter().map(|example| {
            let chances = self.chances(example);
            let right = example.choices.iter().zip(&chances).filter(|(choice, _)| choice.is_right);
            (right.map(|(_, chance)| chance).sum::<f64>(), example, chances)
        });
        let best = predictions.max_by(|(a, ..), (b, ..)| a.total_cmp(b));
        let Some((right, example, chances)) = best.filter(|(right, ..)| *right > 0.0) else { return };

        let mut gradients = Vec::new();
        let mut of_wording = 0.0;
        for (choice, chance) in example.choices.iter().zip(chances) {
            let error = chance - if choice.is_right { chance / right } else { 0.0 };
            of_wording += if choice.is_speech { 0.0 } else { error };
            if error.abs() > LEAST_ERROR {
                gradients.extend(choice.features.iter().map(|feature| (*feature, error)));
            }
        }
        if let Some(is_claim) = lesson.is_claim {
            let chance = 1.0 / (1.0 + exp(-self.score(&example.wording)));
            of_wording += WORDING_SHARE * (chance - f64::from(u8::from(is_claim)));
        }
        gradients.extend(example.wording.iter().map(|feature| (*feature, of_wording)));
        gradients.sort_by_key(|(feature, _)| *feature);
        for same in gradients.chunk_by(|a, b| a.0 == b.0) {
            if let Some((feature, _)) = same.first().filter(|(feature, _)| self.is_shown(*feature)) {
                self.descend(*feature, same.iter().map(|(_, gradient)| gradient).sum());
            }
        }
    }

    fn descend(&mut self, feature: Feature, gradient: f64) {
        let Some(parameter) = self.parameters.get_mut(&feature) else { return };
        // The penalty is shared out among a feature's examples, so it bears hardest on rare ones.
        let gradient = gradient + PENALTY / parameter.examples as f64 * parameter.weight;
        parameter.squared_gradients += gradient * gradient;
        parameter.weight -= STEP * gradient / (parameter.squared_gradients + 1.0).sqrt();
    }

    fn is_shown(&self, feature: Feature) -> bool {
        !terms::combine("dropout", &[self.step, feature.into()]).is_multiple_of(DROPOUT)
    }

    fn score(&self, features: &[Feature]) -> f64 {
        let shown = features.iter().filter(|feature| self.is_shown(**feature));
        shown.filter_map(|feature| self.parameters.get(feature)).map(|parameter| parameter.weight).sum()
    }

    /// How likely each choice is.
    fn chances(&self, example: &Example) -> Vec<f64> {
        let wording = self.score(&example.wording);
        let scores: Vec<f64> = example
            .choices
            .iter()
            .map(|choice| self.score(&choice.features) + if choice.is_speech { 0.0 } else { wording })
            .collect();
        let best = scores.iter().copied().fold(f64::MIN, f64::max);
        let odds: Vec<f64> = scores.iter().map(|score| exp(score - best)).collect();
        let total: f64 = odds.iter().sum();
        odds.iter().map(|odds| odds / total).collect()
    }
}

/// The standard library's `exp` may differ in its last bit from one platform to the next.
pub(in crate::engine) fn exp(power: f64) -> f64 {
    (0..16).fold(1.0 + power.clamp(-40.0, 40.0) / 65_536.0, |value, _| value * value)
}
