//! What has been learned of one deployment: its tools, how its agent words what each did, and what reviewers marked.
//!
//! A profile only ever says what a statement is about. No call is read differently because of it.

mod phrasing;
mod precedent;

use std::{fmt, sync::Arc};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub(super) use self::{
    phrasing::Phrasing,
    precedent::{Precedent, Ruling, StatementFingerprint},
};
use super::support::weights::UNIT;
use crate::{
    claim::{Feature, Statement},
    lexicon::terms::{self, Term},
    types::{ConfigError, bare_tool_name},
};

const FORMAT: u32 = 1;
pub(super) const MAX_TOOLS: usize = 256;
const TELLING_WEIGHT: i32 = UNIT;

/// A profile as its file has it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Contents {
    format: u32,
    pub tools: Vec<KnownTool>,
    /// How the agent speaks when any write has succeeded.
    pub any_write: Option<Wording>,
    pub precedents: Vec<Precedent>,
}

/// A tool that succeeded in the logs.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KnownTool {
    pub name: String,
    /// None for a look-up.
    pub wording: Option<Wording>,
}

/// The odds that a statement reports a write, as their logarithm in the units of the built-in weights.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Wording {
    pub bias: i16,
    pub weights: Vec<(Feature, i16)>,
}

impl Contents {
    #[cfg(feature = "cli")]
    pub(super) fn new(tools: Vec<KnownTool>, any_write: Option<Wording>) -> Self {
        Self { format: FORMAT, tools, any_write, precedents: Vec::new() }
    }

    #[cfg(feature = "cli")]
    pub(super) fn with(self, precedents: Vec<Precedent>) -> Self {
        Self { precedents, ..self }
    }

    fn wordings(&self) -> impl Iterator<Item = Option<&Wording>> {
        self.tools.iter().map(|tool| tool.wording.as_ref()).chain([self.any_write.as_ref()])
    }
}

/// What `receipts learn` found in a deployment's logs: how its agent words the report of each tool, and what
/// reviewers have marked.
///
/// Pass it to [`GateBuilder::profile`](crate::GateBuilder::profile). A profile changes which replies are stopped, and
/// never which calls are permitted. `docs/guides/profiles.md` describes it.
#[derive(Clone)]
pub struct Profile(Arc<Loaded>);

struct Loaded {
    contents: Contents,
    digest: [u8; 32],
    /// The place of each tool among the contents', by its [`key`].
    places: HashMap<Term, usize>,
    /// For each feature, its weight for each tool in that order, and then for any write.
    weights: HashMap<Feature, Box<[i16]>>,
    /// The features that weigh much in some wording.
    telling: HashSet<Feature>,
}

/// How much one statement sounds like a report of each tool.
pub(super) struct ToolSimilarity<'a> {
    profile: &'a Loaded,
    scores: Vec<Option<i32>>,
}

/// One tool is often logged under several spellings, with and without its server.
pub(super) fn key(tool: &str) -> Term {
    terms::key(bare_tool_name(tool))
}

impl Profile {
    /// Reads a profile. `origin` names it in errors.
    ///
    /// # Errors
    ///
    /// Fails if the profile is empty, cut short, damaged, or from a later release.
    pub fn from_json(origin: &str, text: &str) -> Result<Self, ConfigError> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let refuse =
            |cause: &str| ConfigError::new(origin, format!("{cause}; `receipts learn` writes a new one"));
        let unreadable = |error: serde_json::Error| match error.classify() {
            _ if text.trim().is_empty() => refuse("the profile is empty"),
            serde_json::error::Category::Eof => refuse(&format!("the profile is cut short: {error}")),
            _ => refuse(&format!("the file is not a profile: {error}")),
        };
        let Version { format } = serde_json::from_str(text).map_err(unreadable)?;
        ConfigError::require_format(origin, format, FORMAT)?;
        let contents: Contents = serde_json::from_str(text).map_err(unreadable)?;
        if contents.tools.is_empty() && contents.precedents.is_empty() {
            return Err(refuse("the profile is empty: it has no tool and no mark"));
        }
        if contents.tools.len() > MAX_TOOLS {
            return Err(refuse(&format!("the profile has more than {MAX_TOOLS} tools")));
        }
        Ok(Self::new(contents))
    }

    pub(super) fn new(contents: Contents) -> Self {
        let mut weights = HashMap::<Feature, Box<[i16]>>::default();
        let mut telling = HashSet::default();
        for (place, wording) in contents.wordings().enumerate() {
            for (feature, weight) in wording.iter().flat_map(|wording| &wording.weights) {
                let row = weights.entry(*feature).or_insert_with(|| vec![0; contents.tools.len() + 1].into());
                if let Some(cell) = row.get_mut(place) {
                    *cell = *weight;
                }
                if i32::from(*weight) >= TELLING_WEIGHT {
                    telling.insert(*feature);
                }
            }
        }
        let places =
            contents.tools.iter().enumerate().map(|(place, tool)| (key(&tool.name), place)).collect();
        let digest = Sha256::digest(serde_json::to_vec(&contents).unwrap_or_default()).into();
        Self(Arc::new(Loaded { contents, digest, places, weights, telling }))
    }

    /// Whether `text` is a profile, or the start of one.
    #[cfg(feature = "cli")]
    pub(crate) fn may_have_been(text: &str) -> bool {
        let opening: String =
            text.chars().filter(|c| !c.is_whitespace() && !c.is_ascii_digit()).take(20).collect();
        let is_cut = opening.starts_with('{') && r#"{"format":,"tools":["#.starts_with(&opening);
        is_cut || Self::from_json("", text).is_ok()
    }

    /// The text of its file.
    #[cfg(feature = "cli")]
    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(&self.0.contents).unwrap_or_default() + "\n"
    }

    pub(super) fn digest(&self) -> [u8; 32] {
        self.0.digest
    }

    pub(super) fn knows(&self, tool: &str) -> bool {
        self.0.places.contains_key(&key(tool))
    }

    /// Whether a statement has any word that reports are made with. It is much quicker than [`Self::similarity`].
    pub(super) fn may_report(&self, statement: &Statement) -> bool {
        let mut stems = statement.words.iter().chain([&statement.verb]);
        stems.any(|stem| self.0.telling.contains(&Phrasing::word(*stem)))
    }

    pub(super) fn has_misses(&self) -> bool {
        self.0.contents.precedents.iter().any(|own| matches!(own.ruling, Ruling::Claims { .. }))
    }

    /// The rulings of the marked statements that `phrasing` is like, among those that `is_wanted`.
    pub(super) fn rulings<'a>(
        &'a self,
        phrasing: &Phrasing,
        is_wanted: impl Fn(&Ruling) -> bool,
    ) -> Vec<&'a Ruling> {
        let mut wanted = self.0.contents.precedents.iter().filter(|own| is_wanted(&own.ruling)).peekable();
        if wanted.peek().is_none() {
            return Vec::new();
        }
        let likeness = StatementFingerprint::of(phrasing, |_| true);
        wanted.filter(|own| own.covers(&likeness)).map(|own| &own.ruling).collect()
    }

    pub(super) fn similarity(&self, phrasing: &Phrasing) -> ToolSimilarity<'_> {
        let mut sums = vec![0_i32; self.0.contents.tools.len() + 1];
        for row in phrasing.features(|_| true).iter().filter_map(|feature| self.0.weights.get(feature)) {
            sums.iter_mut().zip(row).for_each(|(sum, weight)| *sum += i32::from(*weight));
        }
        let scale = phrasing.scale();
        let score = |(wording, sum): (Option<&Wording>, i32)| {
            Some(i32::from(wording?.bias) + i32::from((f64::from(sum) * scale) as i16))
        };
        ToolSimilarity { profile: &self.0, scores: self.0.contents.wordings().zip(sums).map(score).collect() }
    }
}

impl<'a> ToolSimilarity<'a> {
    pub(super) fn to_any_write(&self) -> Option<i32> {
        self.scores.last().copied().flatten()
    }

    pub(super) fn to_tool(&self, tool: &str) -> Option<i32> {
        *self.scores.get(*self.profile.places.get(&key(tool))?)?
    }

    /// Each write tool's name and score.
    pub(super) fn to_each_tool(&self) -> impl Iterator<Item = (&'a str, i32)> {
        let tools = self.profile.contents.tools.iter().zip(&self.scores);
        tools.filter_map(|(tool, score)| Some((tool.name.as_str(), (*score)?)))
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profile").field("tools", &self.0.contents.tools.len()).finish_non_exhaustive()
    }
}
