//! Judging one recorded run, and printing its findings.

use std::io::{self, Write};

use super::has_colour;
use crate::{
    app::{input::Loaded, report},
    gate::Gate,
    redact::Redactor,
    types::{Caller, CheckedClaim, Code, Event, Finding, Verdict},
};

pub(super) fn judge(gate: &Gate, loaded: &mut Loaded, caller: Option<&Caller>, last_turn: bool) -> Verdict {
    if let Some(recorded) = &mut loaded.recorded {
        recorded.basis.caller = caller.cloned().or(recorded.basis.caller.take());
        return recorded.decide_again(&gate.engine(), loaded.id.clone());
    }
    let is_silent = loaded.run.replies().next().is_none()
        && (loaded.is_trace || loaded.run.calls().next().is_some() && !gate.engine().policy.has_packs());
    let unreadable = loaded
        .unreadable
        .as_deref()
        .or(is_silent.then_some("the run records no reply, so it is not auditable"));
    gate.review(loaded.id.clone(), &mut loaded.run, caller, last_turn, unreadable)
}

/// `redactor` is the one for this run.
pub(super) fn write_findings(
    out: &mut impl Write,
    verdict: &Verdict,
    loaded: &Loaded,
    redactor: &Redactor,
) -> io::Result<()> {
    for finding in &verdict.findings {
        let reply = match finding.event.and_then(|event| loaded.run.events.get(event)) {
            Some(Event::Assistant(text)) => text,
            _ => "",
        };
        let place = &loaded.place;
        let origin = match (loaded.id == *place, reply.is_empty()) {
            (true, true) => place.clone(),
            (true, false) => format!("{place} (reply)"),
            (false, true) => format!("{place} ({})", redactor.redact(&loaded.id)),
            (false, false) => format!("{place} (reply in {})", redactor.redact(&loaded.id)),
        };
        let finding = naming_the_closest(finding, verdict);
        writeln!(out, "{}\n", report::text::finding(&finding, reply, &origin, redactor, has_colour()))?;
    }
    Ok(())
}

/// Under a false claim, a bare "`get_order` succeeded" would read as its backing.
fn naming_the_closest(finding: &Finding, verdict: &Verdict) -> Finding {
    let has_only_a_closest =
        |claim: &CheckedClaim| claim.closest.is_some() && finding.span.as_ref() == Some(&claim.span);
    let mut finding = finding.clone();
    if finding.code == Code::UnreceiptedClaim
        && verdict.claims.iter().any(has_only_a_closest)
        && let Some(first) = finding.evidence.first_mut()
    {
        first.insert_str(0, "no call backs this; the closest: ");
    }
    finding
}
