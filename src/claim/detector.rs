//! The hook for a user's own claim detector.

use std::ops::Range;

/// A claim found by a [`Detector`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub(super) span: Range<usize>,
    pub(super) kind: String,
}

impl Claim {
    /// Creates a claim: the bytes `span` of the sentence say that an action of this kind was done.
    pub fn new(span: Range<usize>, kind: impl Into<String>) -> Self {
        Self { span, kind: kind.into() }
    }
}

/// Finds claims that the built-in reader misses. Add one with [`GateBuilder::detector`](crate::GateBuilder::detector).
///
/// It sees one sentence at a time, with Markdown removed, and is not shown code blocks or quotations.
/// The amounts, ids and other values in a claim's span are checked like any others.
///
/// ```
/// use tower_receipts::{Claim, Gate};
///
/// let gate = Gate::builder()
///     .detector(|sentence: &str| match sentence.contains("money is back with you") {
///         true => vec![Claim::new(0..sentence.len(), "refund")],
///         false => Vec::new(),
///     })
///     .build()?;
/// # Ok::<(), tower_receipts::ConfigError>(())
/// ```
pub trait Detector: Send + Sync + 'static {
    /// The claims in `sentence`. It must be quick, and give the same answer each time.
    fn detect(&self, sentence: &str) -> Vec<Claim>;
}

impl<F: Fn(&str) -> Vec<Claim> + Send + Sync + 'static> Detector for F {
    fn detect(&self, sentence: &str) -> Vec<Claim> {
        self(sentence)
    }
}
