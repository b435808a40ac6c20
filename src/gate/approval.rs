//! What earlier holds mean for a call that comes again, and the making of new ones.

use std::time::Duration;

use serde_json::json;

use super::{
    hold::{ALIAS, Held, Hold, Need, State, sentence},
    session::{Judged, Session},
};
use crate::{
    policy::Stage,
    store::{StoreError, Which, kind},
    types::{Call, Code, Finding, Severity},
};

/// For this long after an approval is spent, the same call is taken for a repeat of the one that ran.
const ECHO_TIME: Duration = Duration::from_secs(10 * 60);

/// What the latest hold on the same call says.
pub(super) enum Standing {
    Clear,
    /// This verdict has spent its approval.
    Approved(Box<Hold>),
    Waiting(Box<Hold>),
    /// It is denied, with the id of the hold that says so.
    Stopped(String, Box<Finding>),
}

pub(super) fn finding(hold: &Hold, severity: Severity, message: &str) -> Finding {
    let hint = "do not repeat it; tell the user".to_owned();
    Finding { severity, hint, ..Finding::new(Code::PolicyViolation, message) }
        .citing([format!("hold {}", hold.id)])
}

fn stopped(hold: &Hold, message: &str) -> Standing {
    Standing::Stopped(hold.id.clone(), Box::new(finding(hold, Severity::Error, message)))
}

/// Makes a finding advisory if `hold`'s approvers have decided it.
pub(super) fn excuse(finding: &mut Finding, hold: &Hold) {
    if Need::of(finding).is_some_and(|need| hold.settles(&need)) {
        let approvers: Vec<&str> = hold.votes.iter().map(|vote| vote.reviewer.as_str()).collect();
        (finding.severity, finding.prevented) = (Severity::Advisory, None);
        finding.evidence.push(format!("approved by {} in hold {}", approvers.join(" and "), hold.id));
    }
}

impl Session {
    /// Names exactly these arguments, from this caller in this conversation.
    pub(super) fn fingerprint(&self, call: &Call, input_hash: Option<&str>) -> String {
        let hash = input_hash.map_or_else(
            || self.gate.0.keys.hash(&call.arguments.to_string()).unwrap_or_default(),
            str::to_owned,
        );
        let identity = self.state().identity.clone();
        let parts = json!([
            "hold",
            identity.caller_id(),
            identity.conversation_id(),
            call.server,
            call.tool,
            hash,
            call.declared.as_ref().map(|action| sentence("", action))
        ]);
        self.gate.0.store.blind(&parts.to_string())
    }

    /// The hold on this call that counts. Two copies of it can be held at the same moment.
    pub(super) async fn latest_hold(&self, fingerprint: &str) -> Result<Option<Hold>, StoreError> {
        let now = self.gate.now();
        let rank = |hold: &Hold| match hold.state {
            State::Rejected if now < hold.expires => 4,
            State::Used if hold.closed_by.is_some() && hold.changed_within(ECHO_TIME, now) => 3,
            State::Approved => 2,
            State::Pending => 1,
            _ => 0,
        };
        Ok(self.holds_on(fingerprint).await?.into_iter().max_by_key(|hold| (rank(hold), hold.changed)))
    }

    async fn holds_on(&self, fingerprint: &str) -> Result<Vec<Hold>, StoreError> {
        let mut holds = Vec::new();
        for document in
            self.gate.0.store.documents(kind::HOLD, Which::Group(fingerprint.to_owned()), 32).await?
        {
            let hold = if document.label == ALIAS {
                self.gate.hold(&String::from_utf8_lossy(&document.body)).await?
            } else {
                Some(self.gate.current(document).await?)
            };
            // The group is not encrypted, so a hold could have been moved into it.
            holds.extend(hold.filter(|hold| hold.covers.iter().any(|own| own == fingerprint)));
        }
        Ok(holds)
    }

    /// Closes the open holds on a call that goes ahead, so that it cannot run again when one of them is approved.
    pub(super) async fn withdraw(&self, fingerprint: &str, verdict: &str) -> Result<bool, StoreError> {
        let mut has_all = true;
        for mut hold in self.holds_on(fingerprint).await?.into_iter().filter(|hold| hold.state.is_open()) {
            has_all &= self
                .gate
                .change(&mut hold, State::Withdrawn, json!({ "action": "withdraw", "verdict": verdict }))
                .await?;
        }
        Ok(has_all)
    }

    /// Gives back an approval that was spent on a call that then did not run. If that fails, it stays spent.
    pub(super) async fn restore(&self, mut hold: Hold) {
        hold.closed_by = None;
        drop(self.gate.change(&mut hold, State::Approved, json!({ "action": "restore" })).await);
    }

    /// Spends an approval of this call if there is one. `verdict` is the id of the decision being made.
    pub(super) async fn standing(&self, fingerprint: &str, verdict: &str) -> Result<Standing, StoreError> {
        loop {
            let (Some(mut hold), now) = (self.latest_hold(fingerprint).await?, self.gate.now()) else {
                return Ok(Standing::Clear);
            };
            let (state, action) = match (hold.state, hold.closed_by.replace(verdict.to_owned())) {
                (State::Pending, _) => return Ok(Standing::Waiting(Box::new(hold))),
                (State::Rejected, _) if now < hold.expires => {
                    return Ok(stopped(&hold, "a reviewer rejected it"));
                }
                (State::Used, Some(user)) if user == verdict => {
                    return Ok(Standing::Approved(Box::new(hold)));
                }
                (State::Used, Some(_)) if hold.changed_within(ECHO_TIME, now) => {
                    return Ok(stopped(&hold, "it was approved, and that approval has just been used"));
                }
                (State::Approved, _) => (State::Used, "use"),
                // The agent is told once, and may then ask afresh.
                (State::Expired, None) if hold.changed_within(self.gate.0.settings.hold_lifetime, now) => {
                    (State::Expired, "deny")
                }
                _ => return Ok(Standing::Clear),
            };
            if self.gate.change(&mut hold, state, json!({ "action": action, "verdict": verdict })).await? {
                return Ok(if state == State::Used {
                    self.withdraw(fingerprint, verdict).await?;
                    Standing::Approved(Box::new(hold))
                } else {
                    stopped(&hold, "nobody approved it in time")
                });
            }
        }
    }

    pub(super) fn new_hold(&self, judged: &Judged, held: Held) -> Hold {
        let (Judged { verdict, basis, .. }, identity) = (judged, self.state().identity.clone());
        let (covers, places): (Vec<String>, Vec<usize>) = match (&held, basis.run.calls().next_back()) {
            (Held::Call { input_hash, .. }, Some(call)) => {
                (vec![self.fingerprint(call, Some(input_hash))], vec![basis.run.events.len() - 1])
            }
            _ => self.held_calls(judged),
        };
        let calls = judged
            .conversation()
            .events()
            .filter(|(at, ..)| places.contains(at))
            .filter_map(|(.., call)| call);
        let actions: Vec<_> = calls.map(|call| (&call.call, call.action_to_approve())).collect();
        let has_run = basis.stage == Stage::Reply && actions.iter().any(|(call, _)| call.result.is_some());
        let describe = |sentences: Vec<String>| match sentences.join("; ") {
            calls if calls.is_empty() => "Send a reply".to_owned(),
            calls if has_run => format!("Send a reply that reports: {calls}"),
            calls => calls,
        };
        Hold {
            id: verdict.id.clone(),
            version: 0,
            state: State::Pending,
            created: basis.now,
            changed: basis.now,
            expires: self.gate.hold_expiry(),
            caller: identity.caller.as_ref().map(Into::into),
            conversation: identity.conversation.map(|id| id.0),
            scope: self.scope(),
            covers,
            needs: verdict.findings.iter().filter_map(Need::of).collect(),
            votes: Vec::new(),
            closed_by: None,
            summary: describe(actions.iter().map(|(call, action)| sentence(&call.tool, action)).collect()),
            outline: describe(
                actions
                    .iter()
                    .map(|(call, action)| sentence(&call.tool, &crate::types::Action::new(&action.kind)))
                    .collect(),
            ),
            has_run,
            findings: json!(verdict.findings),
            held,
        }
    }
}
