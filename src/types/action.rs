use serde::{Deserialize, Serialize};

use super::Money;

/// The kind of a call that could not be placed.
pub(crate) const UNKNOWN_KIND: &str = "unknown";

/// How a call ended. It describes the call, not the entity: an order whose status is "pending" was
/// still modified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The tool did its work. No other outcome backs a claim.
    Success,
    /// The tool refused or failed.
    Failed,
    /// The work awaits an approval or a settlement.
    Pending,
    /// A timeout, a crash, or a result that does not tell: the work may have happened.
    Unknown,
    /// The tool only showed what it would do.
    Preview,
}

impl Outcome {
    pub(crate) const ALL: [Self; 5] =
        [Self::Success, Self::Failed, Self::Pending, Self::Unknown, Self::Preview];

    /// The name used in receipts and reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Failed => "failed",
            Self::Pending => "pending",
            Self::Unknown => "unknown",
            Self::Preview => "preview",
        }
    }
}

/// What a call does, stated by the host instead of inferred from the tool's name and arguments.
///
/// ```
/// use tower_receipts::{Action, Money};
///
/// let refund = Action::new("refund").amount(Money::from_minor(2_000, "USD")?).id("ord_1041");
/// # Ok::<(), tower_receipts::MoneyError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Action {
    pub(crate) kind: String,
    pub(crate) amount: Option<Money>,
    pub(crate) recipients: Vec<String>,
    pub(crate) subjects: Vec<String>,
    /// The type of record, such as a FHIR resource type.
    pub(crate) resource: Option<String>,
    pub(crate) ids: Vec<String>,
    pub(crate) paths: Vec<String>,
    pub(crate) count: Option<u64>,
}

impl Action {
    /// An action of a built-in kind such as `read`, `pay`, `refund` or `send`, or of a configured one.
    ///
    /// Any other kind counts as unknown: a pack holds the call, with a message that lists the kinds.
    pub fn new(kind: impl Into<String>) -> Self {
        Self {
            kind: kind.into(),
            amount: None,
            recipients: Vec::new(),
            subjects: Vec::new(),
            resource: None,
            ids: Vec::new(),
            paths: Vec::new(),
            count: None,
        }
    }

    /// Sets the money that moves.
    #[must_use]
    pub fn amount(mut self, amount: Money) -> Self {
        self.amount = Some(amount);
        self
    }

    /// Adds someone who receives the money or the message.
    #[must_use]
    pub fn recipient(mut self, recipient: impl Into<String>) -> Self {
        self.recipients.push(recipient.into());
        self
    }

    /// Adds whom or what the action is about, such as a patient or a matter.
    #[must_use]
    pub fn subject(mut self, subject: impl Into<String>) -> Self {
        self.subjects.push(subject.into());
        self
    }

    /// Adds an identifier that a reply may quote.
    #[must_use]
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.ids.push(id.into());
        self
    }

    /// Adds a file that the action writes.
    #[must_use]
    pub fn path(mut self, path: impl Into<String>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Sets how many items the action covers.
    #[must_use]
    pub fn count(mut self, count: u64) -> Self {
        self.count = Some(count);
        self
    }

    /// Several subjects are joined into one, which is equal to none of them.
    pub(crate) fn subject_or_all(&self) -> Option<String> {
        (!self.subjects.is_empty()).then(|| self.subjects.join(","))
    }
}
