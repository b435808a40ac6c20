//! One hold, with all that a person needs to decide it.

use serde::{Deserialize, Serialize};

use super::{
    access::{Audience, Viewer},
    conversation::{Annotations, CallView, ConversationView},
    finding::FindingView,
    masker::Masker,
    queue::Summary,
};
use crate::{
    action::Interpreted,
    gate::{
        Gate, ReviewError, Reviewer,
        hold::{Ballot, Held, Hold, List, Order, Search, amount_in_words, sentence, words},
    },
    ledger::{Basis, read},
    types::{Event, Finding, Outcome, Run},
};

/// How many earlier rejections in its conversation a hold mentions.
const MAX_REJECTIONS: usize = 5;

/// A call, in the words that its arguments give.
#[derive(Serialize)]
pub(crate) struct CallSummary {
    pub sentence: String,
    pub amount: Option<String>,
    /// Whether the user has spoken, and never named that amount.
    pub amount_is_new: bool,
    pub recipients: Vec<String>,
    #[serde(flatten)]
    pub call: CallView,
}

#[derive(Serialize)]
pub(crate) struct Detail {
    #[serde(flatten)]
    pub hold: Summary,
    pub findings: Vec<FindingView>,
    /// Every call that an approval lets go ahead.
    pub releases: Vec<CallSummary>,
    /// The reply that it sends, or the result that it shows the agent.
    pub text: String,
    /// The writes that have run in this conversation, or may have.
    pub has_happened: Vec<CallSummary>,
    /// The calls of the same turn that did not wait for it.
    pub beside: Vec<CallSummary>,
    pub rejected_before: Vec<Summary>,
    pub steps: ConversationView,
    /// Whether the viewer's roles leave out all that came before.
    pub is_withheld: bool,
    pub is_revealed: bool,
}

impl CallSummary {
    fn new(number: usize, call: &Interpreted, run: &Run, masker: &Masker) -> Self {
        let action = call.action_to_approve();
        let mut requests = run
            .events
            .iter()
            .filter_map(|event| match event {
                Event::User(text) if !text.is_empty() => Some(text),
                _ => None,
            })
            .peekable();
        let whole_units = action.amount.as_ref().map(|money| money.amount.trunc().to_string());
        Self {
            sentence: masker.text(&sentence(&call.call.tool, &action)),
            amount: action.amount.as_ref().map(amount_in_words),
            amount_is_new: requests.peek().is_some()
                && whole_units
                    .is_some_and(|units| requests.flat_map(|text| words(text)).all(|word| word != units)),
            recipients: action.recipients.iter().map(|recipient| masker.text(recipient)).collect(),
            call: CallView::new(number, call, masker),
        }
    }
}

async fn visible_hold(gate: &Gate, id: &str, viewer: Viewer<'_>) -> Result<Hold, ReviewError> {
    let hold = gate.holds().get(id).await?.ok_or(ReviewError::NotFound)?;
    Audience::of_hold(gate, &hold).require(viewer)?;
    Ok(hold)
}

/// Nobody decides what they may not see.
pub(crate) async fn vote(
    gate: &Gate,
    id: &str,
    reviewer: &Reviewer,
    ballot: Ballot,
    reason: &str,
) -> Result<Summary, ReviewError> {
    visible_hold(gate, id, Viewer::Reviewer(reviewer)).await?;
    Summary::new(gate, &gate.holds().vote(id, reviewer, ballot, reason).await?).await
}

/// Opens a hold, which goes into the ledger first. With `reveals`, nothing is masked.
pub(crate) async fn open(
    gate: &Gate,
    id: &str,
    viewer: Viewer<'_>,
    reveals: bool,
) -> Result<(Hold, Detail), ReviewError> {
    let store = &**gate.store();
    let hold = visible_hold(gate, id, viewer).await?;
    viewer.record(gate, if reveals { "reveal" } else { "view" }, id).await?;
    let (run, from) = Basis::load(store, id).await?.map(Basis::into_judged_run).unwrap_or_default();
    let masker = if reveals { Masker::revealing() } else { Masker::masking(gate.redactor().for_run(&run)) };
    let may_read_all =
        Audience::of_hold(gate, &hold).with_the_calls_of(gate, &run).await?.may_read_all(viewer);
    let findings = Vec::<Finding>::deserialize(&hold.findings).unwrap_or_default();
    let claims = read::decision(store, id).await?.map(|(verdict, _)| verdict.claims).unwrap_or_default();
    let timeline = gate.engine().timeline(&run);
    let is_partial = matches!(hold.held, Held::Reply { is_partial: true, .. });
    let annotations = Annotations { from, claims: &claims, findings: &findings };

    let mut detail = Detail {
        hold: Summary::new(gate, &hold).await?,
        findings: FindingView::all(&findings, &masker, may_read_all),
        releases: Vec::new(),
        text: match &hold.held {
            Held::Result { shown, .. } => masker.value(&serde_json::from_str(shown).unwrap_or_default()),
            // Its text has gone out with the calls that did not wait.
            _ if is_partial => String::new(),
            _ => masker
                .text(run.judged_texts(from).map(|(_, text)| text).collect::<Vec<_>>().join("\n\n").trim()),
        },
        has_happened: Vec::new(),
        beside: Vec::new(),
        rejected_before: rejected_before(gate, &hold, viewer).await?,
        steps: ConversationView::new(&run, timeline.calls(), annotations, may_read_all, &masker),
        is_withheld: !may_read_all,
        is_revealed: reveals,
    };
    let places = run.events.iter().enumerate().filter_map(|(at, event)| event.as_call().map(|_| at));
    for ((at, call), number) in places.zip(timeline.calls()).zip(1..) {
        if is_settled(gate, call).await? {
            detail.steps.mark_as_settled(number);
        }
        let is_decided = hold.events.contains(&at);
        let is_proposed = at >= from && (call.call.is_requested() || !call.has_ended());
        let is_shown =
            if may_read_all { is_decided || may_have_happened(call) } else { is_decided && call.pays_out };
        let list = match (is_proposed, is_shown) {
            (true, _) if is_partial && !is_decided => &mut detail.beside,
            (true, _) => &mut detail.releases,
            (false, true) => &mut detail.has_happened,
            (false, false) => continue,
        };
        list.push(CallSummary::new(number, call, &run, &masker));
    }
    Ok((hold, detail))
}

/// Revision 1 is the tool's own outcome, and each later one is a settlement's.
async fn is_settled(gate: &Gate, call: &Interpreted) -> Result<bool, ReviewError> {
    let Some(outcome) = call.call.outcome else { return Ok(false) };
    let record = gate.store().find(&call.call.id).await?;
    Ok(record.is_some_and(|record| record.receipt.revision() > 1 && record.receipt.outcome() == outcome))
}

/// A call that was itself held or denied has an outcome and no result.
fn may_have_happened(call: &Interpreted) -> bool {
    let has_started =
        call.call.result.is_some() || matches!(call.outcome, Outcome::Success | Outcome::Unknown);
    call.writes && has_started && !matches!(call.outcome, Outcome::Failed | Outcome::Preview)
}

async fn rejected_before(gate: &Gate, hold: &Hold, viewer: Viewer<'_>) -> Result<Vec<Summary>, ReviewError> {
    let search = Search {
        list: List::History,
        terms: vec![hold.thread(), "state:rejected".to_owned()],
        reviewer: viewer.reviewer(),
        order: Order::Latest,
        after: None,
        limit: MAX_REJECTIONS,
    };
    let mut rejected = Vec::new();
    for other in gate.holds().search(&search).await?.holds.iter().filter(|other| other.id != hold.id) {
        if Audience::of_hold(gate, other).may_open(viewer) {
            rejected.push(Summary::new(gate, other).await?);
        }
    }
    Ok(rejected)
}
