//! What a reviewer can do to a hold, and who may.

use jiff::Timestamp;

use super::{
    quorum::{MissingApprovals, Vote},
    reviewer::{ReviewError, Reviewer},
    state::{Hold, State},
};

const MAX_REASON: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ballot {
    Approve,
    Reject,
    /// Takes one's own approval back, so that the hold waits again.
    Retract,
    /// Rejects a hold that is approved and has not been used.
    Cancel,
}

impl Ballot {
    #[cfg(feature = "review")]
    pub(crate) const ALL: [Self; 4] = [Self::Approve, Self::Retract, Self::Reject, Self::Cancel];

    /// As the ledger, routes, forms and commands name it.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Approve => "approve",
            Self::Reject => "reject",
            Self::Retract => "retract",
            Self::Cancel => "cancel",
        }
    }

    #[cfg(feature = "review")]
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|own| own.as_str() == name)
    }
}

impl Hold {
    /// Casts a ballot, and returns the state that the hold has with it.
    pub(super) fn cast(
        &mut self,
        ballot: Ballot,
        reviewer: &Reviewer,
        reason: &str,
        now: Timestamp,
    ) -> Result<State, ReviewError> {
        if !(1..=MAX_REASON).contains(&reason.len()) {
            return Err(ReviewError::NoReason);
        }
        self.admits(ballot, reviewer)?;
        let vote = Vote {
            reviewer: reviewer.id.clone(),
            roles: reviewer.roles.clone(),
            approves: ballot == Ballot::Approve,
            reason: reason.to_owned(),
            time: now,
        };
        if ballot == Ballot::Retract {
            self.votes.retain(|own| !reviewer.is(&own.reviewer));
            self.retractions.push(vote);
        } else {
            self.votes.push(vote);
        }
        if matches!(ballot, Ballot::Reject | Ballot::Cancel) {
            return Ok(State::Rejected);
        }
        if !self.has_its_approvals() {
            return Ok(State::Pending);
        }
        // An approval lasts as long as the hold was given to wait.
        let deadline = *self.deadline.get_or_insert(self.expires);
        self.expires = now.checked_add(deadline.duration_since(self.created)).unwrap_or(Timestamp::MAX);
        Ok(State::Approved)
    }

    /// Why `reviewer` cannot cast `ballot`, if they cannot.
    pub(crate) fn admits(&self, ballot: Ballot, reviewer: &Reviewer) -> Result<(), ReviewError> {
        let is_in_time = match ballot {
            Ballot::Approve | Ballot::Reject => self.state == State::Pending,
            Ballot::Retract | Ballot::Cancel => self.state.is_open(),
        };
        if !is_in_time {
            return Err(ReviewError::Closed(self.state.as_str()));
        }
        let has_approved = self.votes.iter().any(|vote| reviewer.is(&vote.reviewer));
        let is_theirs = self.requester().is_some_and(|id| reviewer.is(id));
        let has_a_say = self.needs.iter().any(|need| reviewer.has_any(need.role.as_slice()));
        let cause = match ballot {
            _ if reviewer.id.trim().is_empty() => "a reviewer needs an id".to_owned(),
            Ballot::Approve | Ballot::Reject if is_theirs => {
                "nobody may review their own request; ask another reviewer".to_owned()
            }
            Ballot::Approve if has_approved => {
                "you have approved the hold already, and it needs someone else".to_owned()
            }
            Ballot::Approve if self.shortfall(Some(reviewer)).total() == self.shortfall(None).total() => {
                format!("the hold needs {}", self.still_needs())
            }
            Ballot::Retract if !has_approved => {
                "you have not approved the hold, so you have no approval to take back".to_owned()
            }
            Ballot::Cancel if self.state == State::Pending => {
                "the hold is not approved, so it cannot be cancelled; reject it instead".to_owned()
            }
            Ballot::Reject | Ballot::Cancel if !has_a_say => {
                format!(
                    "rejecting or cancelling the hold takes one of these roles: {}",
                    self.roles().join(", ")
                )
            }
            _ => return Ok(()),
        };
        Err(ReviewError::Forbidden(cause))
    }

    /// What is missing, if `next` were to approve too.
    fn shortfall(&self, next: Option<&Reviewer>) -> MissingApprovals {
        let given = self.votes.iter().filter(|vote| vote.approves).map(|vote| vote.roles.as_slice());
        let approvers: Vec<_> = given.chain(next.map(|reviewer| reviewer.roles.as_slice())).collect();
        MissingApprovals::new(&self.needs, &approvers)
    }

    fn has_its_approvals(&self) -> bool {
        self.shortfall(None).total() == 0
    }

    /// A cancelled hold is stored as rejected. Only an approved hold can be cancelled, and it keeps its approvals.
    pub(in crate::gate) fn was_cancelled(&self) -> bool {
        self.state == State::Rejected && self.deadline.is_some() && self.has_its_approvals()
    }

    pub(crate) fn still_needs(&self) -> String {
        self.shortfall(None).describe()
    }
}
