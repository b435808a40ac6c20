//! The claims that each call has backed, so that somebody can put them right if it fails after all.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use super::SETTLEMENT_TIME;
use crate::{
    action::Interpreted,
    gate::{
        context::Context,
        record::Judged,
        services::{Services, after},
    },
    store::{Document, StoreResult, Which, Write, kind},
    types::{CheckedClaim, ClaimStatus, Contradiction, Outcome},
};

/// How many of the replies that one call has backed are recalled.
const MAX_REPLIES: usize = 256;

/// For a reply that goes out.
pub(in crate::gate) fn notes_on_claims(context: &Context, judged: &Judged) -> Vec<Write> {
    let services = &context.services;
    let mut notes = Vec::new();
    for claim in judged.verdict.claims.iter().filter(|claim| claim.status == ClaimStatus::Backed) {
        let text = judged.basis.run.judged_texts(judged.basis.from).nth(claim.reply);
        let sentence = text.and_then(|(_, text)| text.get(claim.span.clone())).unwrap_or_default();
        for call in settleable_calls(judged, claim, sentence) {
            let identity = context.identity.get();
            let contradiction = Contradiction {
                verdict: judged.verdict.id.clone(),
                call: call.call.id.clone(),
                tool: call.call.tool.clone(),
                caller: identity.caller_id().map(str::to_owned),
                conversation: identity.conversation_id().map(str::to_owned),
                sentence: judged
                    .engine
                    .policy
                    .allows_free_text()
                    .then(|| services.redactor.for_run(&judged.basis.run).redact(sentence).into_owned()),
            };
            let id = format!("{}/{}", contradiction.verdict, contradiction.call);
            services.sweep_sometimes(kind::CLAIM, &id);
            notes.push(Write::Put(Document {
                kind: kind::CLAIM,
                id,
                group: contradiction.call.clone(),
                at: after(judged.basis.now, SETTLEMENT_TIME).as_microsecond(),
                body: serde_json::to_vec(&contradiction).unwrap_or_default(),
                ..Document::default()
            }));
        }
    }
    // Of two claims on one call, the first is kept.
    notes.reverse();
    notes
}

/// A claim cites every call of its tool. If its numbers pick some of them out, it is about those alone.
fn settleable_calls<'a>(
    judged: &'a Judged,
    claim: &CheckedClaim,
    sentence: &str,
) -> Vec<&'a Arc<Interpreted>> {
    let cited = claim.calls.iter().filter_map(|cited| judged.calls.get(cited.number.checked_sub(1)?));
    let mut calls: Vec<_> =
        cited.filter(|call| call.writes && call.call.gated && call.outcome != Outcome::Failed).collect();
    if calls.len() > 1 {
        let stated = numbers_in(sentence);
        let in_common = |call: &Interpreted| {
            let amount = call.action.amount.as_ref().map(|money| money.amount.trunc().to_string());
            let own = numbers_in(&format!("{} {}", call.call.arguments, amount.unwrap_or_default()));
            stated.iter().filter(|number| own.contains(number)).count()
        };
        let most = calls.iter().map(|call| in_common(call)).max();
        calls.retain(|call| Some(in_common(call)) == most);
    }
    calls
}

fn numbers_in(text: &str) -> Vec<String> {
    let text = text.replace(',', "");
    text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).map(str::to_owned).collect()
}

/// What a call's failure contradicts, and the writes that announce that once.
pub(super) async fn contradicted_by(
    services: &Services,
    call: &str,
) -> StoreResult<(Vec<Contradiction>, Vec<Write>)> {
    let notes = services.store.documents(kind::CLAIM, Which::Group(call.to_owned()), MAX_REPLIES).await?;
    let contradictions: Vec<Contradiction> =
        notes.iter().filter_map(|note| serde_json::from_slice(&note.body).ok()).collect();
    let writes = notes.into_iter().map(|note| Write::Delete(kind::CLAIM, note.id));
    #[cfg(feature = "review")]
    let writes = writes.chain(
        contradictions
            .iter()
            .flat_map(|contradiction| crate::gate::hold::outbox::contradiction(services, contradiction)),
    );
    let writes = writes.collect();
    Ok((contradictions, writes))
}

pub(super) fn publish(services: &Services, contradiction: &Contradiction) {
    metrics::counter!("receipts_contradictions_total").increment(1);
    let Contradiction { verdict, call, .. } = contradiction;
    tracing::warn!(target: "tower_receipts", verdict, call, "claim.contradicted");
    for hook in &services.settings.on_contradiction {
        drop(catch_unwind(AssertUnwindSafe(|| hook(contradiction))));
    }
}
