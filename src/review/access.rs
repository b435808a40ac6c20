//! Who may open a record, and the entry that says that they did.

use serde_json::{Value, json};

use crate::{
    gate::{Gate, ReviewError, Reviewer, hold::Hold},
    ledger::{Draft, read},
    types::{Run, json::Fields},
};

/// Who is looking.
#[derive(Clone, Copy)]
pub(crate) enum Viewer<'a> {
    Reviewer(&'a Reviewer),
    /// Somebody at the command line. They have the store's key, so no role could keep anything from them.
    #[cfg(feature = "cli")]
    Operator,
}

/// The roles that a record is for. An empty list leaves it open to every reviewer.
pub(super) struct Audience {
    /// Those that may open it.
    viewers: Vec<String>,
    /// Those that may read its conversation.
    readers: Vec<String>,
}

fn readers_of(entry: &Value) -> Vec<String> {
    entry.list("readers").iter().filter_map(Value::as_str).map(str::to_owned).collect()
}

/// A record that does not name its readers has those of the policy in force.
fn readers_or_default(gate: &Gate, readers: Vec<String>) -> Vec<String> {
    if readers.is_empty() { gate.engine().policy.readers() } else { readers }
}

impl Audience {
    pub(super) fn of_hold(gate: &Gate, hold: &Hold) -> Self {
        let readers = readers_or_default(gate, hold.readers.clone());
        Self { viewers: hold.audience(&readers), readers }
    }

    pub(super) fn of_decision(gate: &Gate, entry: &Value) -> Self {
        let readers = readers_or_default(gate, readers_of(entry));
        let roles = entry.list("findings").iter().filter_map(|finding| finding.at("role").as_str());
        let roles: Vec<String> = roles.map(str::to_owned).collect();
        Self { viewers: if roles.is_empty() { readers.clone() } else { roles }, readers }
    }

    /// Takes the readers from the run's calls if the record has none.
    ///
    /// A gate with a private policy may have made those calls, even though another gate judged the reply.
    pub(super) async fn with_the_calls_of(mut self, gate: &Gate, run: &Run) -> Result<Self, ReviewError> {
        for call in run.calls().filter(|call| call.gated) {
            if !self.readers.is_empty() {
                break;
            }
            self.readers =
                read::with_id(&**gate.store(), &call.id).await?.iter().flat_map(readers_of).collect();
        }
        Ok(self)
    }

    pub(super) fn may_open(&self, viewer: Viewer<'_>) -> bool {
        viewer.reviewer().is_none_or(|reviewer| reviewer.has_any(&self.viewers))
    }

    /// Whether the viewer may read the whole conversation, and not only the part that they decide on.
    pub(super) fn may_read_all(&self, viewer: Viewer<'_>) -> bool {
        self.may_open(viewer) && viewer.reviewer().is_none_or(|reviewer| reviewer.has_any(&self.readers))
    }

    pub(super) fn require(&self, viewer: Viewer<'_>) -> Result<(), ReviewError> {
        if self.may_open(viewer) {
            return Ok(());
        }
        let mut roles = self.viewers.clone();
        roles.sort();
        roles.dedup();
        Err(ReviewError::Forbidden(format!(
            "the record is only for reviewers with one of these roles: {}",
            roles.join(", ")
        )))
    }
}

impl<'a> Viewer<'a> {
    pub(super) fn reviewer(self) -> Option<&'a Reviewer> {
        match self {
            Self::Reviewer(reviewer) => Some(reviewer),
            #[cfg(feature = "cli")]
            Self::Operator => None,
        }
    }

    /// Records a `view` or a `reveal`. Nothing is shown unless the ledger has taken this.
    pub(super) async fn record(self, gate: &Gate, action: &str, id: &str) -> Result<(), ReviewError> {
        self.append(gate, id, json!({ "action": action, "reviewer": self.name() })).await
    }

    /// Records a `sample` or an `export` of these verdicts.
    pub(super) async fn record_many(
        self,
        gate: &Gate,
        action: &str,
        verdicts: Vec<&str>,
    ) -> Result<(), ReviewError> {
        if verdicts.is_empty() {
            return Ok(());
        }
        let fields = json!({ "action": action, "reviewer": self.name(), "verdicts": verdicts });
        self.append(gate, &gate.new_id("acc"), fields).await
    }

    fn name(self) -> &'a str {
        self.reviewer().map_or("(command line)", |reviewer| &reviewer.id)
    }

    async fn append(self, gate: &Gate, id: &str, fields: Value) -> Result<(), ReviewError> {
        gate.append(Draft::new("review", id, gate.now(), fields)).await?;
        Ok(())
    }
}
