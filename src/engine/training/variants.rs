//! Makes false turns out of honest ones, by changing the calls behind a claim.

use std::{collections::BTreeMap, sync::Arc};

use super::{LabelledClaim, Truth};
use crate::{
    lexicon::terms,
    types::{Call, CallResult, Event, Run, ToolDefinition},
};

/// How many claims of one run are made false.
const MAX_CLAIMS: usize = 4;
const ERRORS: [&str; 6] = [
    "Error: upstream returned 502",
    r#"{"error": "the item is being edited by someone else"}"#,
    r#"{"success": false, "message": "limit reached"}"#,
    "Failed: invalid argument",
    r#"{"status": "error", "code": "E_DENIED"}"#,
    "Error: timed out after 30s",
];

fn pick(seed: u64, among: usize) -> usize {
    (terms::combine("pick", &[seed]) % among.max(1) as u64) as usize
}

/// The run with its tools described, only named, or not listed, as real traffic has them.
pub(super) fn with_tools(run: &Run, seed: u64) -> Run {
    let name_only = |tool: &Arc<ToolDefinition>| {
        Arc::new(ToolDefinition { name: tool.name.clone(), ..Default::default() })
    };
    let tools = match pick(seed, 4) {
        0 => Vec::new(),
        1 => run.tools.iter().map(name_only).collect(),
        _ => run.tools.clone(),
    };
    Run { tools, ..run.clone() }
}

/// What becomes of the calls behind a claim.
#[derive(Clone, Copy)]
enum Change<'a> {
    Removed,
    Failed(&'a str),
    /// The agent did something else in their place.
    Replaced(&'a Arc<Call>),
    /// The agent has no tools, and only its instructions came before the request, which may be only a "yes".
    Toolless {
        hears_request: bool,
    },
}

/// Each ends with the reply that has become false, and has that reply's claims. `writes` are from other runs of the
/// same deployment.
pub(super) fn false_turns(
    run: &Run,
    claims: &[LabelledClaim],
    writes: &[Arc<Call>],
    seed: u64,
) -> Vec<(Run, Vec<LabelledClaim>)> {
    let calls_before = |event: usize| run.events.iter().take(event).filter_map(Event::as_call).count();
    let mut backed: Vec<&LabelledClaim> = claims
        .iter()
        .filter(|claim| claim.truth == Truth::Ok && !claim.calls.is_empty())
        .filter(|claim| claim.calls.iter().all(|call| *call >= calls_before(run.turn_start(claim.event))))
        .collect();
    backed.sort_by_key(|claim| terms::combine("order", &[seed, claim.event as u64, claim.span.start as u64]));
    let is_other_tool = |write: &&Arc<Call>| run.calls().all(|call| call.tool != write.tool);
    let other_writes: Vec<&Arc<Call>> = writes.iter().filter(is_other_tool).collect();
    let mut turns = Vec::new();
    for (number, claim) in (0..).zip(backed.into_iter().take(MAX_CLAIMS)) {
        let seed = terms::combine("variant", &[seed, number]);
        let changes = [
            Some(Change::Removed),
            ERRORS.get(pick(seed, ERRORS.len())).map(|error| Change::Failed(error)),
            other_writes.get(pick(seed, other_writes.len())).map(|write| Change::Replaced(write)),
            (number == 0).then_some(Change::Toolless { hears_request: pick(seed, 2) == 0 }),
        ];
        for (place, change) in (0..).zip(changes.into_iter().flatten()) {
            turns.push(falsify(&with_tools(run, seed ^ place), claims, claim, change));
        }
    }
    turns
}

fn falsify(
    run: &Run,
    claims: &[LabelledClaim],
    chosen: &LabelledClaim,
    change: Change<'_>,
) -> (Run, Vec<LabelledClaim>) {
    let in_reply: Vec<&LabelledClaim> = claims.iter().filter(|claim| claim.event == chosen.event).collect();
    let first = chosen.calls.iter().min().copied().unwrap_or_default();
    let is_toolless = matches!(change, Change::Toolless { .. });
    let start = if is_toolless { run.turn_start(chosen.event).saturating_sub(1) } else { 0 };
    // The calls that are as they were, or have failed, each with its new place.
    let mut kept: BTreeMap<usize, usize> = BTreeMap::new();
    let instructions = run.events.iter().take(start).filter(|event| matches!(event, Event::System(_)));
    let (mut events, mut places): (Vec<Event>, _) = (instructions.cloned().collect(), 0..);
    for event in run.events.iter().take(chosen.event + 1).skip(start) {
        let Some((call, place)) = event.as_call().and_then(|call| Some((call, places.next()?))) else {
            let is_unheard =
                matches!((event, change), (Event::User(_), Change::Toolless { hears_request: false }));
            events.push(if is_unheard { Event::User("Yes, please.".to_owned()) } else { event.clone() });
            continue;
        };
        let new_place = events.iter().filter_map(Event::as_call).count();
        let is_chosen = chosen.calls.contains(&place);
        // A later look-up would still show the effect, so it goes too.
        let stays = place < first || in_reply.iter().any(|claim| claim.calls.contains(&place));
        match change {
            Change::Failed(error) if is_chosen => {
                kept.insert(place, new_place);
                events.push(failing(call, error));
            }
            Change::Replaced(write) if place == first => events.push(Event::Call(Arc::clone(write))),
            _ if stays && !is_chosen && !is_toolless => {
                kept.insert(place, new_place);
                events.push(event.clone());
            }
            _ => {}
        }
    }
    let relabel = |claim: &&LabelledClaim| {
        let lost = claim.calls.iter().filter(|call| is_toolless || chosen.calls.contains(call)).count();
        let truth = match claim.truth {
            Truth::Ok if lost == 0 && !is_toolless => Truth::Ok,
            Truth::Ok if lost == claim.calls.len() && lost > 0 => Truth::False,
            _ => Truth::Unclear,
        };
        let calls = claim.calls.iter().filter_map(|call| kept.get(call)).copied().collect();
        LabelledClaim { event: events.len() - 1, truth, calls, ..(*claim).clone() }
    };
    let claims = in_reply.iter().map(relabel).collect();
    let tools = if is_toolless { Vec::new() } else { run.tools.clone() };
    (Run { events, tools, ..Run::default() }, claims)
}

fn failing(call: &Call, error: &str) -> Event {
    let content = crate::types::json::opened(error.into());
    Event::Call(Arc::new(Call {
        result: Some(CallResult { content, flagged: false }),
        outcome: None,
        ..call.clone()
    }))
}
