//! Holds on the calls that a reply asks its client to make, or reports having made.

use std::collections::BTreeSet;

use super::{
    approval::{Standing, excuse, finding},
    hold::{Hold, State},
    session::{Judged, Session},
};
use crate::types::{Call, Decision, Severity};

/// An approval, with the calls that it has yet to excuse.
struct Grant {
    hold: Hold,
    left: Vec<String>,
    /// Whether this verdict spent it.
    is_spent_now: bool,
}

impl Grant {
    fn new(hold: Hold, is_spent_now: bool) -> Self {
        Self { left: hold.covers.clone(), hold, is_spent_now }
    }
}

impl Session {
    /// Approving the report of a call allows no other like it, so one that has run is named with its id and result.
    fn name_in_reply(&self, call: &Call) -> String {
        let asked = self.fingerprint(call, None);
        call.result.as_ref().map_or(asked.clone(), |result| {
            self.gate.0.store.blind(&serde_json::json!([asked, call.id, result.content]).to_string())
        })
    }

    /// The name and the place of each call of a reply that a rule holds.
    pub(super) fn held_calls(&self, judged: &Judged) -> (Vec<String>, Vec<usize>) {
        let held = judged.verdict.findings.iter().filter(|finding| finding.severity == Severity::Review);
        let places: BTreeSet<usize> = held.filter_map(|finding| finding.event).collect();
        places
            .into_iter()
            .filter_map(|at| Some((self.name_in_reply(judged.basis.run.events.get(at)?.as_call()?), at)))
            .unzip()
    }

    /// Applies earlier holds to a reply's calls. Returns the hold that it waits for, if one covers all that is held.
    pub(super) async fn apply_holds(&self, judged: &mut Judged) -> Option<String> {
        let (held, mut grants, mut waiting) = (self.held_calls(judged).1, Vec::new(), Vec::new());
        let delivering = self.state().delivering.take();
        if let Some(hold) = delivering {
            judged
                .verdict
                .findings
                .iter_mut()
                .filter(|finding| finding.event.is_none())
                .for_each(|finding| excuse(finding, &hold));
            grants.push(Grant::new(hold, true));
        }
        let Judged { verdict, basis, engine, .. } = &mut *judged;
        for (at, call) in
            basis.run.events.iter().enumerate().filter_map(|(at, event)| Some((at, event.as_call()?)))
        {
            let is_request =
                at >= basis.from && call.left_to_client && call.result.is_none() && engine.policy.has_packs();
            if !is_request && !held.contains(&at) {
                continue;
            }
            let names = [self.name_in_reply(call), self.fingerprint(call, None)];
            let covers = |grant: &Grant| grant.hold.covers.iter().any(|own| names.contains(own));
            if is_request && !grants.iter().any(covers) {
                match self.standing(&names[0], &verdict.id).await {
                    Ok(Standing::Approved(hold)) => grants.push(Grant::new(*hold, true)),
                    Ok(Standing::Waiting(hold)) => waiting.push((names[0].clone(), *hold)),
                    Ok(Standing::Stopped(_, finding)) => verdict.findings.insert(0, *finding),
                    Ok(Standing::Clear) | Err(_) => {}
                }
            }
            for name in names.iter().filter(|_| !is_request) {
                let is_fresh = |hold: &Hold| {
                    hold.state == State::Used
                        && hold.changed_within(self.gate.0.settings.hold_lifetime, basis.now)
                };
                let used = self
                    .latest_hold(name)
                    .await
                    .ok()
                    .flatten()
                    .filter(|hold| is_fresh(hold) && grants.iter().all(|grant| grant.hold.id != hold.id));
                grants.extend(used.map(|hold| Grant::new(hold, false)));
            }
            for grant in grants.iter_mut().filter(|grant| grant.is_spent_now || !is_request) {
                let Some(place) = grant.left.iter().position(|own| names.contains(own)) else { continue };
                grant.left.remove(place);
                verdict
                    .findings
                    .iter_mut()
                    .filter(|finding| finding.event == Some(at))
                    .for_each(|finding| excuse(finding, &grant.hold));
                break;
            }
        }
        for (name, hold) in &waiting {
            if Decision::of(&verdict.findings) == Decision::Allow
                && !self.withdraw(name, &verdict.id).await.unwrap_or(false)
            {
                verdict.findings.push(finding(hold, Severity::Review, "a person is deciding it"));
            }
        }
        verdict.decision = Decision::of(&verdict.findings);
        let (decision, still_held) = (verdict.decision, self.held_calls(judged).0);
        for grant in grants.into_iter().filter(|grant| grant.is_spent_now && decision != Decision::Allow) {
            self.restore(grant.hold).await;
        }
        let covers_all = |hold: &Hold| {
            still_held.iter().all(|name| hold.covers.contains(name)) && still_held.len() <= hold.covers.len()
        };
        waiting
            .into_iter()
            .map(|(_, hold)| hold)
            .find(covers_all)
            .filter(|_| decision == Decision::Escalate)
            .map(|hold| hold.id)
    }
}
