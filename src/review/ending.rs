//! What became of a hold, by the ledger.

use crate::{
    gate::hold::State,
    ledger::read,
    store::{Store, StoreResult},
    types::{Outcome, json::Fields},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ending {
    Waiting,
    Approved,
    Rejected,
    Cancelled,
    Lapsed,
    Withdrawn,
    /// Another rule stopped the approved call, in this verdict.
    StoppedAgain(String),
    /// It went to the client or the agent.
    Released,
    Ran(Outcome),
}

impl Ending {
    pub(crate) async fn of(store: &(dyn Store + 'static), hold: &str, state: State) -> StoreResult<Self> {
        let entries = match state {
            State::Pending => return Ok(Self::Waiting),
            State::Approved => return Ok(Self::Approved),
            State::Expired => return Ok(Self::Lapsed),
            State::Withdrawn => return Ok(Self::Withdrawn),
            State::Rejected | State::Used => read::with_id(store, hold).await?,
        };
        let latest = |action: &str| entries.iter().rfind(|entry| entry.text("action") == action);
        if state == State::Rejected {
            return Ok(if latest("cancel").is_some() { Self::Cancelled } else { Self::Rejected });
        }
        if let Some(stop) = latest("stop") {
            return Ok(Self::StoppedAgain(stop.text("verdict").to_owned()));
        }
        if entries.iter().any(|entry| matches!(entry.text("stage"), "reply" | "result")) {
            return Ok(Self::Released);
        }
        let user = read::decision(store, latest("use").map_or("", |entry| entry.text("verdict"))).await?;
        let Some((_, decision)) = user else { return Ok(Self::Ran(Outcome::Unknown)) };
        if decision.text("stage") == "reply" {
            return Ok(Self::Released);
        }
        Ok(Self::Ran(read::outcome(store, decision.text("call")).await?))
    }

    pub(crate) fn label(&self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Approved => "approved, not yet run",
            Self::Rejected => "rejected",
            Self::Cancelled => "cancelled",
            Self::Lapsed => "lapsed",
            Self::Withdrawn => "withdrawn",
            Self::StoppedAgain(_) => "stopped again",
            Self::Released => "released",
            Self::Ran(Outcome::Success) => "ran and succeeded",
            Self::Ran(Outcome::Failed) => "ran and failed",
            Self::Ran(Outcome::Pending) => "ran, not yet settled",
            Self::Ran(Outcome::Preview) => "ran as a preview",
            Self::Ran(Outcome::Unknown) => "outcome unknown",
        }
    }

    pub(super) fn sentence(&self) -> &'static str {
        match self {
            Self::Waiting => "It is waiting for a decision.",
            Self::Approved => "It is approved and has not gone ahead yet, so it can still be cancelled.",
            Self::Rejected => "It was rejected, and did not go ahead.",
            Self::Cancelled => "It was approved, and cancelled before it went ahead.",
            Self::Lapsed => "Its time ran out, and it did not go ahead under this hold.",
            Self::Withdrawn => {
                "The hold was closed: the call came again and no rule held it, or the store was restored."
            }
            Self::StoppedAgain(_) => {
                "It was approved, but another rule then stopped it. It did not run under this approval."
            }
            Self::Released => {
                "It was approved and released. The gate does not see which of its calls, if any, \
                 the client then ran."
            }
            Self::Ran(Outcome::Success) => "It was approved and ran, and the tool reported success.",
            Self::Ran(Outcome::Failed) => "It was approved and ran, and the tool failed.",
            Self::Ran(Outcome::Pending) => "It was approved and ran, and the tool has not settled it yet.",
            Self::Ran(Outcome::Preview) => {
                "It was approved and ran, and the tool only showed what it would do."
            }
            Self::Ran(Outcome::Unknown) => {
                "It was approved and started. No result is recorded, so it may or may not have happened."
            }
        }
    }

    /// The class that colours it.
    pub(super) fn tone(&self) -> &'static str {
        match self {
            Self::Ran(Outcome::Success) => "good",
            Self::Rejected | Self::Cancelled | Self::StoppedAgain(_) | Self::Ran(Outcome::Failed) => "bad",
            Self::Waiting | Self::Approved | Self::Ran(_) => "wait",
            Self::Lapsed | Self::Withdrawn | Self::Released => "plain",
        }
    }
}

impl serde::Serialize for Ending {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.label())
    }
}
