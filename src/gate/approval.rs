//! What earlier holds mean for a call that comes again, and the making of new ones.

use std::time::Duration;

use serde_json::json;

use super::{
    hold::{Held, Hold, Need, State, sentence},
    session::{Judged, Session},
};
use crate::{
    model::{Call, Code, Decision, Finding, Severity},
    policy::Stage,
    store::{StoreError, Which, kind},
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
            format!("{:?}", call.declared)
        ]);
        self.gate.0.store.blind(&parts.to_string())
    }

    async fn latest_hold(&self, fingerprint: &str) -> Result<Option<Hold>, StoreError> {
        let found = self.gate.0.store.documents(kind::HOLD, Which::Group(fingerprint.to_owned()), 8).await?;
        let mut holds = Vec::new();
        for document in found {
            // The group is not encrypted, so a hold could have been moved into it.
            holds.extend(
                Some(self.gate.current(document).await?)
                    .filter(|hold| hold.covers.iter().any(|own| own == fingerprint)),
            );
        }
        // Two copies of one call can be held at the same moment.
        Ok(holds
            .into_iter()
            .max_by_key(|hold| (hold.state == State::Approved, hold.state.is_open(), hold.changed)))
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
                    Standing::Approved(Box::new(hold))
                } else {
                    stopped(&hold, "nobody approved it in time")
                });
            }
        }
    }

    /// Applies earlier holds to the calls that a reply asks for or reports. Returns the hold that it waits for, if any.
    pub(super) async fn apply_holds(&self, judged: &mut Judged) -> Option<String> {
        let (mut holds, mut waits_for) = (Vec::<Hold>::new(), None);
        for (at, fingerprint, is_request) in self.held_calls(judged) {
            if !holds.iter().any(|hold| hold.covers.contains(&fingerprint)) {
                match is_request {
                    true => match self.standing(&fingerprint, &judged.verdict.id).await {
                        Ok(Standing::Approved(hold)) => holds.push(*hold),
                        Ok(Standing::Waiting(hold)) => waits_for = Some(hold.id),
                        Ok(Standing::Stopped(_, finding)) => judged.verdict.findings.insert(0, *finding),
                        Ok(Standing::Clear) | Err(_) => {}
                    },
                    false => holds.extend(
                        self.latest_hold(&fingerprint)
                            .await
                            .ok()
                            .flatten()
                            .filter(|hold| hold.state == State::Used),
                    ),
                }
            }
            for hold in holds.iter().filter(|hold| hold.covers.contains(&fingerprint)) {
                judged
                    .verdict
                    .findings
                    .iter_mut()
                    .filter(|finding| finding.event == Some(at))
                    .for_each(|finding| excuse(finding, hold));
            }
        }
        judged.verdict.decision = Decision::of(&judged.verdict.findings);
        waits_for
    }

    /// Each call of a reply that a rule holds: its place, its fingerprint, and whether it has yet to run.
    fn held_calls(&self, judged: &Judged) -> Vec<(usize, String, bool)> {
        let held = judged.verdict.findings.iter().filter(|finding| finding.severity == Severity::Review);
        let places: std::collections::BTreeSet<usize> = held.filter_map(|finding| finding.event).collect();
        let calls =
            places.into_iter().filter_map(|at| Some((at, judged.basis.run.events.get(at)?.as_call()?)));
        calls.map(|(at, call)| (at, self.fingerprint(call, None), call.result.is_none())).collect()
    }

    pub(super) fn new_hold(&self, judged: &Judged, held: Held) -> Hold {
        let (Judged { verdict, basis, engine, .. }, identity) = (judged, self.state().identity.clone());
        let (covers, places): (Vec<String>, Vec<usize>) = match (&held, basis.run.calls().next_back()) {
            (Held::Call { input_hash, .. }, Some(call)) => {
                (vec![self.fingerprint(call, Some(input_hash))], vec![basis.run.events.len() - 1])
            }
            _ => self.held_calls(judged).into_iter().map(|(at, fingerprint, _)| (fingerprint, at)).unzip(),
        };
        let calls =
            basis.run.events.iter().enumerate().filter_map(|(at, event)| Some((at, event.as_call()?)));
        let actions: Vec<_> = calls
            .zip(engine.actions(&basis.run))
            .filter(|((at, _), _)| places.contains(at))
            .map(|((_, call), action)| (call, action.values))
            .collect();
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
                    .map(|(call, action)| sentence(&call.tool, &crate::model::Action::new(&action.kind)))
                    .collect(),
            ),
            has_run,
            findings: json!(verdict.findings),
            held,
        }
    }
}
