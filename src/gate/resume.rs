//! Running a held call once it is approved.

use std::{collections::HashSet, fmt, sync::Arc, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    CallError, CallGate, Gate, Mode,
    admit::admit,
    hold::{Held, Hold, State},
    queue::MAX_LISTED,
};
use crate::{
    ledger::Basis,
    store::kind,
    types::{Call, Code, Finding, Verdict},
};

const POLL_TIME: Duration = Duration::from_millis(500);

/// A call that was held, and that has all of its approvals.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ApprovedCall {
    /// The hold's id, for [`Gate::resume`].
    pub id: String,
    /// The tool's name.
    pub tool: String,
    /// Its server, if it named one.
    pub server: Option<String>,
    /// The arguments that were approved.
    pub arguments: Value,
    /// Who asked for it.
    pub caller: Option<String>,
    /// The conversation that its receipt joins.
    pub conversation: Option<String>,
}

impl ApprovedCall {
    fn of(hold: &Hold) -> Option<Self> {
        let Held::Call { call, .. } = &hold.held else { return None };
        let Call { tool, server, arguments, .. } = (**call).clone().into();
        Some(Self {
            id: hold.id.clone(),
            tool,
            server,
            arguments,
            caller: hold.requester().map(str::to_owned),
            conversation: hold.conversation.clone(),
        })
    }
}

/// The approved calls that have not run, from [`Gate::approvals`].
#[derive(Debug)]
pub struct Approvals {
    gate: Gate,
    given: HashSet<String>,
}

impl Approvals {
    /// Waits for the next one, asking the store twice a second, and through its outages. It is cancel-safe.
    pub async fn next(&mut self) -> ApprovedCall {
        loop {
            if let Ok(holds) = self.gate.holds(State::Approved, MAX_LISTED).await {
                self.given.retain(|id| holds.iter().any(|hold| hold.id == *id));
                if let Some(call) = holds
                    .iter()
                    .rev()
                    .filter(|hold| !self.given.contains(&hold.id))
                    .find_map(ApprovedCall::of)
                {
                    self.given.insert(call.id.clone());
                    return call;
                }
            }
            tokio::time::sleep(POLL_TIME).await;
        }
    }
}

impl Gate {
    /// Subscribes to approved calls: also those from before a restart, and those that another replica held.
    pub fn approvals(&self) -> Approvals {
        Approvals { gate: self.clone(), given: HashSet::new() }
    }

    /// Runs an approved call, unless it has run already or another rule now stops it.
    ///
    /// However many replicas resume it, and even if the agent repeats it, `call` runs at most once.
    pub async fn resume<T, E, F>(
        &self,
        hold_id: &str,
        call: impl FnOnce(ApprovedCall) -> F,
    ) -> Result<T, CallError<E>>
    where
        T: Serialize + DeserializeOwned,
        E: fmt::Display,
        F: Future<Output = Result<T, E>>,
    {
        let unavailable = |error: crate::store::StoreError| CallError::Unavailable(error.0);
        let hold =
            self.hold(hold_id).await.map_err(unavailable)?.filter(|hold| hold.state == State::Approved);
        let Some((approved, hold)) = hold.and_then(|hold| Some((ApprovedCall::of(&hold)?, hold))) else {
            let finding = Finding::new(Code::PolicyViolation, "there is no unused approval with this id");
            return Err(CallError::Denied(Box::new(Verdict::new(
                hold_id.to_owned(),
                vec![finding],
                self.engine().policy.digest.clone(),
            ))));
        };
        // The rules look at what came before the call, and without a scope only its own record has that.
        let content = self.0.store.document(kind::CONTENT, hold_id).await.map_err(unavailable)?;
        let mut history = content
            .and_then(|content| Basis::decode(&content.body))
            .map(|(basis, _)| basis.run)
            .unwrap_or_default();
        history.events.pop();
        let CallGate(session) = CallGate::new(self, Mode::Enforce, "resume".to_owned());
        {
            let mut state = session.state();
            (state.identity, state.private_scope, state.history) =
                (hold.identity(), hold.scope.clone(), Some(Arc::new(history)));
        }
        let Held::Call { call: stored, input_hash } = hold.held else {
            return Err(CallError::Unavailable("it is not a call".to_owned()));
        };
        let again = Arc::new(Call { id: self.new_id("act"), ..(*stored).into() });
        admit(session, again, input_hash).await.map_err(CallError::widen)?.around(call(approved)).await.0
    }
}
