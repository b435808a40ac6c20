//! A hold as a reviewer sees it, on a page, in the API and in a terminal.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    action::Interpreted,
    gate::{
        Gate, ReviewError, Reviewer,
        hold::{Held, Hold, Need, State, Vote},
    },
    ledger::{Basis, Draft},
    types::{
        Call, Event, Run,
        json::Fields,
        text::{clip, inert},
    },
};

const MAX_CALLS: usize = 10;
const MAX_RESULT: usize = 600;

#[derive(Serialize)]
pub(crate) struct Summary {
    pub id: String,
    pub kind: &'static str,
    pub state: &'static str,
    pub summary: String,
    pub has_run: bool,
    pub caller: Option<String>,
    pub conversation: Option<String>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    #[serde(skip)]
    pub time_left: String,
    pub needs: Vec<Need>,
    pub still_needs: String,
    pub votes: Vec<Vote>,
}

#[derive(Serialize)]
pub(crate) struct Reason {
    pub rule: String,
    pub severity: String,
    pub message: String,
    pub claim: Option<String>,
    pub evidence: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Earlier {
    pub tool: String,
    pub outcome: &'static str,
    pub trust: &'static str,
    pub age: Option<String>,
    pub arguments: String,
    pub result: String,
}

#[derive(Serialize)]
pub(crate) struct Detail {
    #[serde(flatten)]
    pub hold: Summary,
    pub findings: Vec<Reason>,
    pub request: String,
    pub reply: String,
    /// Of each call that is held. They are never cut short: an approval covers all of them.
    pub arguments: Vec<String>,
    /// For a result that is held: all that the agent would get.
    pub result: String,
    pub earlier: Vec<Earlier>,
    pub is_revealed: bool,
}

/// A reply, with what it answers and the calls that came before it.
#[derive(Serialize)]
pub(crate) struct Turn {
    pub request: String,
    pub reply: String,
    /// The latest first.
    pub calls: Vec<Earlier>,
}

pub(crate) fn span(seconds: i64) -> String {
    match seconds {
        ..60 => format!("{} s", seconds.max(0)),
        60..3600 => format!("{} min", seconds / 60),
        3600..172_800 => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{} days", seconds / 86_400),
    }
}

/// Shows text from the conversation, without the characters that hide or reorder it.
#[derive(Clone, Copy)]
struct Lens<'a> {
    gate: &'a Gate,
    reveals: bool,
}

impl Lens<'_> {
    fn text(self, text: &str) -> String {
        let text = if self.reveals { text.into() } else { self.gate.redactor().redact(text) };
        text.lines().map(inert).collect::<Vec<_>>().join("\n")
    }

    fn value(self, value: &Value, is_spread: bool) -> String {
        let mut value = value.clone();
        if !self.reveals {
            self.gate.redactor().redact_json(&mut value);
        }
        Self { reveals: true, ..self }.text(&if is_spread { format!("{value:#}") } else { value.to_string() })
    }

    fn call(self, interpreted: &Interpreted) -> Earlier {
        let call = &interpreted.call;
        let short = |value: &Value| clip(&self.value(value, false), MAX_RESULT).into_owned();
        Earlier {
            tool: self.text(&call.tool),
            outcome: interpreted.outcome.as_str(),
            trust: call.trust.as_str(),
            age: None,
            arguments: short(&call.arguments),
            result: call.result.as_ref().map(|result| short(&result.content)).unwrap_or_default(),
        }
    }

    fn request(self, run: &Run) -> String {
        let last = run.events.iter().rev().find(|event| matches!(event, Event::User(_)));
        if let Some(Event::User(text)) = last { self.text(text) } else { String::new() }
    }

    fn reply(self, run: &Run, from: usize) -> String {
        let texts = run.replies().filter(|(at, _)| *at >= from).map(|(_, text)| text);
        self.text(&texts.collect::<Vec<_>>().join("\n\n"))
    }

    fn summary(self, hold: &Hold) -> Summary {
        Summary {
            id: hold.id.clone(),
            kind: match hold.held {
                Held::Call { .. } => "call",
                Held::Result { .. } => "result",
                Held::Reply { .. } => "reply",
            },
            state: hold.state.as_str(),
            summary: inert(&self.text(&hold.summary)),
            has_run: hold.has_run,
            caller: hold.requester().map(inert),
            conversation: hold.conversation.as_deref().map(inert),
            created_at: hold.created,
            expires_at: hold.expires,
            time_left: span(hold.expires.as_second() - self.gate.now().as_second()),
            needs: hold.needs.clone(),
            still_needs: if hold.state == State::Pending { hold.still_needs() } else { String::new() },
            votes: hold
                .votes
                .iter()
                .map(|vote| Vote { reason: self.text(&vote.reason), ..vote.clone() })
                .collect(),
        }
    }
}

pub(crate) fn summary(gate: &Gate, hold: &Hold) -> Summary {
    Lens { gate, reveals: false }.summary(hold)
}

pub(crate) fn turn(gate: &Gate, Basis { run, from, .. }: &Basis) -> Turn {
    let (lens, timeline) = (Lens { gate, reveals: false }, gate.engine().timeline(run));
    let in_turn = run.events.iter().skip(run.turn_start(*from)).filter_map(Event::as_call).count();
    let calls = timeline.calls().iter().rev().take(in_turn.max(MAX_CALLS)).map(|call| lens.call(call));
    Turn { request: lens.request(run), reply: lens.reply(run, *from), calls: calls.collect() }
}

/// The pending holds, oldest first, or else the others, latest first.
pub(crate) async fn list(gate: &Gate, pending: bool) -> Result<Vec<Summary>, ReviewError> {
    let mut holds = gate.holds().list(State::Pending, crate::gate::hold::MAX_LISTED).await?;
    holds.reverse();
    if !pending {
        holds = gate.holds().list(State::Approved, crate::gate::hold::MAX_LISTED).await?;
        holds.extend(gate.holds().list(State::Used, 200).await?);
        holds.sort_by_key(|hold| std::cmp::Reverse(hold.changed));
    }
    Ok(holds.iter().map(|hold| summary(gate, hold)).collect())
}

pub(crate) async fn basis(gate: &Gate, verdict: &str) -> Result<Option<Basis>, ReviewError> {
    Ok(Basis::load(&**gate.store(), verdict).await?)
}

/// With `revealed_to`, nothing is masked. That takes a role that the hold needs, and goes into the ledger first.
pub(crate) async fn detail(
    gate: &Gate,
    id: &str,
    revealed_to: Option<&Reviewer>,
) -> Result<(Hold, Detail), ReviewError> {
    let hold = gate.holds().get(id).await?.ok_or(ReviewError::NotFound)?;
    if let Some(reviewer) = revealed_to {
        if !hold.concerns(reviewer) {
            return Err(ReviewError::Forbidden(
                "only someone with a role that it needs may see the masked values".to_owned(),
            ));
        }
        gate.append(Draft::new(
            "review",
            id,
            gate.now(),
            json!({ "action": "reveal", "reviewer": reviewer.id }),
        ))
        .await?;
    }
    let lens = Lens { gate, reveals: revealed_to.is_some() };
    let (run, from) = basis(gate, id).await?.map(|basis| (basis.run, basis.from)).unwrap_or_default();
    let held: Vec<Call> = match &hold.held {
        Held::Call { call, .. } | Held::Result { call, .. } => vec![(**call).clone().into()],
        Held::Reply { .. } => run
            .events
            .iter()
            .skip(from)
            .filter_map(Event::as_call)
            .filter(|call| call.result.is_none())
            .map(|call| Call::clone(call))
            .collect(),
    };
    let mut earlier = Vec::new();
    let timeline = gate.engine().timeline(&run);
    let calls = timeline.calls().iter().filter(|action| held.iter().all(|own| own.id != action.call.id));
    for action in calls.rev().take(MAX_CALLS).cloned().collect::<Vec<_>>() {
        let call = &action.call;
        let time = gate
            .store()
            .find(&call.id)
            .await?
            .and_then(|record| record.receipt.as_json().text("timestamp").parse::<Timestamp>().ok());
        let age = time.map(|time| span(gate.now().as_second() - time.as_second()));
        earlier.push(Earlier { age, ..lens.call(&action) });
    }
    let reason = |finding: &Value| Reason {
        rule: finding.any(&["rule", "code"]).as_str().unwrap_or_default().to_owned(),
        severity: finding.text("severity").to_owned(),
        message: lens.text(finding.text("message")),
        claim: finding.at("claim").as_str().map(|claim| lens.text(claim)),
        evidence: finding
            .list("evidence")
            .iter()
            .filter_map(Value::as_str)
            .map(|evidence| lens.text(evidence))
            .collect(),
    };
    let detail = Detail {
        hold: lens.summary(&hold),
        findings: hold.findings.as_array().into_iter().flatten().map(reason).collect(),
        request: lens.request(&run),
        reply: lens.reply(&run, from),
        arguments: held.iter().map(|call| lens.value(&call.arguments, true)).collect(),
        result: match &hold.held {
            Held::Result { shown, .. } => lens.value(&serde_json::from_str(shown).unwrap_or_default(), true),
            _ => String::new(),
        },
        earlier,
        is_revealed: lens.reveals,
    };
    Ok((hold, detail))
}
