//! Evidence that is worked out only if a claim asks for it. Most of a long conversation never is.

use std::sync::{Arc, LazyLock, OnceLock};

use foldhash::HashSet;
use rust_decimal::Decimal;

use super::index::Index;
use crate::lexicon::{Set, terms::Term};

/// Beyond this many parts they are merged, so that a question costs the same however long the run is.
const MAX_PARTS: usize = 48;
/// How many of the latest numbers arithmetic is tried on.
const MAX_NUMBERS: usize = 48;

pub(crate) type Later<T> = Arc<LazyLock<T, Box<dyn FnOnce() -> T + Send>>>;

pub(crate) fn later<T>(work: impl FnOnce() -> T + Send + 'static) -> Later<T> {
    Arc::new(LazyLock::new(Box::new(work)))
}

pub(crate) trait Merge: Default {
    fn merge(&mut self, other: &Self);
}

impl Merge for Set {
    fn merge(&mut self, other: &Self) {
        *self |= *other;
    }
}

impl Merge for HashSet<Term> {
    fn merge(&mut self, other: &Self) {
        self.extend(other);
    }
}

impl Merge for Index {
    fn merge(&mut self, other: &Self) {
        self.terms.extend(&other.terms);
    }
}

/// The union of its parts. The latest are asked first, since a reply is mostly about them.
#[derive(Clone, Debug, Default)]
pub(crate) struct LazyUnion<T> {
    merged: T,
    parts: Vec<Later<T>>,
}

impl<T: Merge> LazyUnion<T> {
    pub(crate) fn push(&mut self, part: Later<T>) {
        if self.parts.len() == MAX_PARTS {
            self.merged.merge(&self.parts.remove(0));
        }
        self.parts.push(part);
    }

    pub(crate) fn any(&self, test: impl Fn(&T) -> bool) -> bool {
        test(&self.merged) || self.parts.iter().rev().any(|part| test(part))
    }
}

impl LazyUnion<Set> {
    pub(crate) fn meets(&self, other: Set) -> bool {
        !other.is_empty() && self.any(|set| set.meets(other))
    }
}

impl LazyUnion<Index> {
    pub(crate) fn contains(&self, term: Term) -> bool {
        self.any(|index| index.has(term))
    }
}

/// The numbers of several texts, in order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Numbers {
    parts: Vec<Later<Index>>,
    latest: OnceLock<Vec<Decimal>>,
}

impl Numbers {
    pub(crate) fn push(&mut self, part: &Later<Index>) {
        self.parts.push(Arc::clone(part));
        self.latest.take();
    }

    pub(crate) fn newest_first(&self) -> impl Iterator<Item = &Decimal> {
        self.parts.iter().rev().flat_map(|part| part.numbers.iter().rev())
    }

    /// The latest of them, oldest first.
    pub(crate) fn latest(&self) -> &[Decimal] {
        self.latest.get_or_init(|| {
            let mut latest: Vec<Decimal> = self.newest_first().take(MAX_NUMBERS).copied().collect();
            latest.reverse();
            latest
        })
    }
}
