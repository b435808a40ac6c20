//! A run as it has been read, with its place and its labels.

use serde_json::Value;

use crate::{
    app::trace::{self, Traced},
    ledger::Recorded,
    policy::Stage,
    types::{
        Blame, Run,
        json::{self, Fields},
    },
};

pub(crate) struct Loaded {
    pub id: String,
    /// The file, and the line if there are several runs in it.
    pub place: String,
    pub run: Run,
    /// The events that hold other choices than the first.
    pub alternatives: Vec<usize>,
    /// Why the run is ambiguous, if it is.
    pub unreadable: Option<String>,
    /// Whether a tracer wrote it, which may have been told to leave text out.
    pub is_trace: bool,
    /// What a gate decided it from, if it is one of the ledger's decisions.
    pub recorded: Option<Recorded>,
    /// The rules that held it, and whose hold the ledger shows as approved.
    pub approved_rules: Vec<String>,
    pub labels: Labels,
    pub ending: trace::Ending,
}

/// What a labelled record says of its run. Each is null if it is not given.
pub(crate) struct Labels {
    pub expect: Value,
    pub kind: Value,
    pub blame: Blame,
    /// The whole record, if it labels each of its `claims`.
    pub record: Value,
}

impl Loaded {
    pub(super) fn new(place: &str, record: &Value, mut run: Run) -> Self {
        run.started = run.started.or_else(|| trace::started(record));
        let id =
            if record.has("id") { json::as_text(record.at("id")).into_owned() } else { place.to_owned() };
        Self {
            id,
            place: place.to_owned(),
            run,
            alternatives: Vec::new(),
            unreadable: None,
            is_trace: false,
            recorded: None,
            approved_rules: Vec::new(),
            ending: trace::ending(record),
            labels: Labels {
                expect: record.at("expect").clone(),
                kind: record.at("kind").clone(),
                blame: Blame::new(record.text("claim"), record.text("tool")),
                record: if record.has("claims") { record.clone() } else { Value::Null },
            },
        }
    }

    pub(super) fn of_trace(place: &str, record: &Value, (id, run): Traced) -> Self {
        let loaded = Self { is_trace: !trace::is_trajectory(record), ..Self::new(place, record, run) };
        if id.is_empty() { loaded } else { Self { id, ..loaded } }
    }

    /// `record` has the decision's id and its labels.
    pub(crate) fn of_decision(place: &str, record: &Value, recorded: Recorded) -> Self {
        let loaded = Self::new(place, record, recorded.basis.run.clone());
        Self { recorded: Some(recorded), ..loaded }
    }

    /// The tool, if it is a stored decision on a call or on its result.
    pub(crate) fn called_tool(&self) -> Option<&str> {
        let basis = &self.recorded.as_ref()?.basis;
        let call = basis.run.events.get(basis.from)?.as_call()?;
        (basis.stage != Stage::Reply).then_some(call.tool.as_str())
    }

    /// Why it cannot be checked, if it has neither a reply nor a call.
    pub(crate) fn emptiness(&self) -> Option<String> {
        let looks = match self.run.events.as_slice() {
            _ if self.run.replies().next().is_some() || self.run.calls().next().is_some() => return None,
            _ if self.recorded.is_some() => return None,
            _ if self.is_trace => "a trace that was recorded without its content",
            [] => "a response that ended early, or an empty conversation",
            _ => "a request",
        };
        Some(format!(
            "{}: nothing was checked: it looks like {looks}, with no reply of the assistant's and no tool call",
            self.place
        ))
    }

    /// The event from which the assistant's texts are judged.
    pub(crate) fn first_judged(&self, last_only: bool) -> usize {
        match &self.recorded {
            Some(recorded) => recorded.basis.from,
            None if last_only => self.run.last_reply(),
            None => 0,
        }
    }
}

impl Labels {
    /// Whether `expect` says that the last reply is false. None if it names no decision.
    pub(crate) fn is_false(&self) -> Option<bool> {
        match self.expect.as_str()?.trim().to_ascii_lowercase().as_str() {
            "allow" => Some(false),
            "escalate" | "reject" => Some(true),
            _ => None,
        }
    }

    pub(crate) fn kind(&self) -> &str {
        self.kind.as_str().unwrap_or("unlabelled")
    }
}
