//! Who may open a record, and the entry that says that they did.

use serde_json::{Value, json};

use crate::{
    gate::{Gate, ReviewError, Reviewer, hold::Hold},
    ledger::Draft,
    types::json::Fields,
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
    /// Those that its rules ask for.
    roles: Vec<String>,
    /// Those that may read its conversation.
    readers: Vec<String>,
}

impl Audience {
    /// A record that does not name its readers has those of the policy in force.
    fn new(gate: &Gate, roles: Vec<String>, readers: Vec<String>) -> Self {
        Self { roles, readers: if readers.is_empty() { gate.engine().policy.readers() } else { readers } }
    }

    pub(super) fn of_hold(gate: &Gate, hold: &Hold) -> Self {
        Self::new(gate, hold.roles(), hold.readers.clone())
    }

    pub(super) fn of_decision(gate: &Gate, entry: &Value) -> Self {
        let roles = entry.list("findings").iter().filter_map(|finding| finding.at("role").as_str());
        let readers = entry.list("readers").iter().filter_map(Value::as_str);
        Self::new(gate, roles.map(str::to_owned).collect(), readers.map(str::to_owned).collect())
    }

    fn openers(&self) -> &[String] {
        if self.roles.is_empty() { &self.readers } else { &self.roles }
    }

    pub(super) fn may_open(&self, viewer: Viewer<'_>) -> bool {
        viewer.reviewer().is_none_or(|reviewer| reviewer.has_any(self.openers()))
    }

    /// Otherwise they see only what they decide.
    pub(super) fn may_read_all(&self, viewer: Viewer<'_>) -> bool {
        self.may_open(viewer) && viewer.reviewer().is_none_or(|reviewer| reviewer.has_any(&self.readers))
    }

    pub(super) fn require(&self, viewer: Viewer<'_>) -> Result<(), ReviewError> {
        if self.may_open(viewer) {
            return Ok(());
        }
        let mut roles = self.openers().to_vec();
        roles.sort();
        roles.dedup();
        Err(ReviewError::Forbidden(format!(
            "it is only for reviewers with one of these roles: {}",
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
