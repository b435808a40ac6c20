//! What a call takes before it may go ahead: room on the counters, an approval, and a record of its intent.

use std::{mem::take, sync::Arc};

use jiff::Timestamp;
use serde_json::json;

use super::{
    hold::{Hold, Holds, State},
    services::Services,
};
use crate::{
    ledger::{Draft, Urgency},
    policy::{CounterIncrement, CounterValue},
    store::{Deadline, StoreFuture, StoreResult, Write},
};

/// [`Self::commit`] keeps what it has taken, and dropping it gives all of that back.
///
/// Each thing is noted before the store is asked for it, since a request that times out may still take effect.
/// Giving back goes through the ledger's queue, which keeps its order and outlasts an outage.
pub(super) struct Reservation {
    services: Arc<Services>,
    /// The names that charges were added under.
    counted: Vec<String>,
    /// A request for counters that the store has not answered. It could overtake their release.
    unanswered: Option<StoreFuture<Vec<CounterValue>>>,
    /// The holds whose approvals it has spent, as they were stored then.
    approvals: Vec<Hold>,
    /// Makes the entry that says that the call never started.
    retraction: Option<Box<dyn FnOnce() -> Draft + Send>>,
}

impl Reservation {
    pub(super) fn new(services: &Arc<Services>) -> Self {
        Self::of_approvals(services, Vec::new())
    }

    /// Takes up again what [`Self::commit`] returned, for a call that turns out not to have started.
    pub(super) fn of_approvals(services: &Arc<Services>, approvals: Vec<Hold>) -> Self {
        Self {
            services: Arc::clone(services),
            counted: Vec::new(),
            unanswered: None,
            approvals,
            retraction: None,
        }
    }

    /// Adds a call's charges to the counters, and reads those.
    pub(super) async fn count(
        &mut self,
        name: &str,
        increments: &[CounterIncrement],
        now: Timestamp,
        deadline: &mut Deadline,
    ) -> StoreResult<Vec<CounterValue>> {
        if increments.is_empty() {
            return Ok(Vec::new());
        }
        if increments.iter().any(|increment| increment.adds) {
            self.counted.push(name.to_owned());
        }
        let request = self.unanswered.insert(self.services.store.reserve(name, increments, now));
        let answer = deadline.limit(async { Ok(request.await) }).await?;
        self.unanswered = None;
        answer
    }

    /// Spends a hold's approval in the name of `user`, unless somebody else has changed the hold first.
    pub(super) async fn spend(
        &mut self,
        hold: &mut Hold,
        user: &str,
        fields: serde_json::Value,
    ) -> StoreResult<bool> {
        hold.closed_by = Some(user.to_owned());
        let draft = Holds(&self.services).next_version(hold, State::Used, fields);
        self.approvals.push(hold.clone());
        let is_spent = self.services.ledger.append(draft, Urgency::Essential).await?;
        if !is_spent {
            self.approvals.pop();
        }
        Ok(is_spent)
    }

    /// Leaves the approvals spent, whatever becomes of the rest.
    pub(super) fn forfeit_approvals(&mut self) {
        self.approvals.clear();
    }

    /// Notes that the call's intent is about to be stored, and what takes that back.
    pub(super) fn intend(&mut self, retraction: impl FnOnce() -> Draft + Send + 'static) {
        self.retraction = Some(Box::new(retraction));
    }

    /// The call goes ahead. Returns the approvals that it has spent.
    pub(super) fn commit(&mut self) -> Vec<Hold> {
        (self.unanswered, self.retraction) = (None, None);
        self.counted.clear();
        take(&mut self.approvals)
    }

    /// Starts to give everything back, as a drop would. The future ends once the store has it all, or has failed.
    pub(super) fn release(&mut self) -> impl Future<Output = StoreResult<()>> + Send + use<> {
        let services = &self.services;
        let mut answers = Vec::new();
        let releases: Vec<Write> = self.counted.drain(..).map(Write::Release).collect();
        match self.unanswered.take() {
            _ if releases.is_empty() => {}
            None => answers.push(services.ledger.write(releases, Urgency::Awaited)),
            Some(request) => {
                let later = Arc::clone(services);
                services.background.spawn(async move {
                    drop(request.await);
                    drop(later.ledger.write(releases, Urgency::Awaited));
                });
            }
        }
        if let Some(retraction) = self.retraction.take() {
            answers.push(services.ledger.append(retraction(), Urgency::Awaited));
        }
        for mut hold in self.approvals.drain(..) {
            hold.closed_by = None;
            let draft =
                Holds(services).next_version(&mut hold, State::Approved, json!({ "action": "restore" }));
            answers.push(services.ledger.append(draft, Urgency::Awaited));
        }
        async {
            for answer in answers {
                answer.await?;
            }
            Ok(())
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        drop(self.release());
    }
}
