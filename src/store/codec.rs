//! How a run is written down. The store's schema version covers this too.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::types::{Action, Call, CallResult, Caller, Event, Money, Outcome, Run, ToolDefinition, Trust};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct StoredCaller {
    pub id: String,
    roles: Vec<String>,
    attributes: BTreeMap<String, String>,
}

impl From<&Caller> for StoredCaller {
    fn from(caller: &Caller) -> Self {
        Self { id: caller.id.clone(), roles: caller.roles.clone(), attributes: caller.attributes.clone() }
    }
}

impl From<StoredCaller> for Caller {
    fn from(StoredCaller { id, roles, attributes }: StoredCaller) -> Self {
        Self { id, roles, attributes }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct StoredAction {
    kind: String,
    amount: Option<(String, String)>,
    recipients: Vec<String>,
    /// Several are joined by commas.
    subject: Option<String>,
    resource: Option<String>,
    ids: Vec<String>,
    paths: Vec<String>,
    count: Option<u64>,
}

/// Arguments and results are kept as text, so that their nesting does not add to that of what holds them.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct StoredCall {
    id: String,
    tool: String,
    server: Option<String>,
    arguments: String,
    result: Option<(String, bool)>,
    outcome: Option<Outcome>,
    declared: Option<StoredAction>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    definition: Option<Arc<ToolDefinition>>,
    trust: Trust,
    gated: bool,
    left_to_client: bool,
}

impl From<&Call> for StoredCall {
    fn from(call: &Call) -> Self {
        let declared = call.declared.clone().map(|action| {
            let subject = action.subject_or_all();
            let Action { kind, amount, recipients, resource, ids, paths, count, .. } = action;
            let amount = amount.map(|money| (money.amount.to_string(), money.currency));
            StoredAction { kind, amount, recipients, subject, resource, ids, paths, count }
        });
        Self {
            id: call.id.clone(),
            tool: call.tool.clone(),
            server: call.server.clone(),
            arguments: call.arguments.to_string(),
            result: call.result.as_ref().map(|result| (result.content.to_string(), result.flagged)),
            outcome: call.outcome,
            declared,
            definition: call.definition.clone(),
            trust: call.trust,
            gated: call.gated,
            left_to_client: call.left_to_client,
        }
    }
}

impl From<StoredCall> for Call {
    fn from(stored: StoredCall) -> Self {
        let parse = |text: String| serde_json::from_str(&text).unwrap_or(Value::String(text));
        let declared = stored.declared.map(
            |StoredAction { kind, amount, recipients, subject, resource, ids, paths, count }| {
                let amount = amount
                    .and_then(|(amount, currency)| Some(Money { amount: amount.parse().ok()?, currency }));
                let subjects = subject.iter().flat_map(|all| all.split(',')).map(str::to_owned).collect();
                Action { kind, amount, recipients, subjects, resource, ids, paths, count }
            },
        );
        Self {
            id: stored.id,
            tool: stored.tool,
            server: stored.server,
            arguments: parse(stored.arguments),
            result: stored.result.map(|(content, flagged)| CallResult { content: parse(content), flagged }),
            outcome: stored.outcome,
            declared,
            definition: stored.definition,
            trust: stored.trust,
            gated: stored.gated,
            left_to_client: stored.left_to_client,
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum StoredEvent {
    System(String),
    User(String),
    Assistant(String),
    Call(Box<StoredCall>),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct StoredRun(Vec<StoredEvent>);

impl From<&[Event]> for StoredRun {
    fn from(events: &[Event]) -> Self {
        let store = |event: &Event| match event {
            Event::System(text) => StoredEvent::System(text.clone()),
            Event::User(text) => StoredEvent::User(text.clone()),
            Event::Assistant(text) => StoredEvent::Assistant(text.clone()),
            Event::Call(call) => StoredEvent::Call(Box::new(call.as_ref().into())),
        };
        Self(events.iter().map(store).collect())
    }
}

impl From<StoredRun> for Run {
    fn from(StoredRun(events): StoredRun) -> Self {
        let restore = |event: StoredEvent| match event {
            StoredEvent::System(text) => Event::System(text),
            StoredEvent::User(text) => Event::User(text),
            StoredEvent::Assistant(text) => Event::Assistant(text),
            StoredEvent::Call(call) => Event::Call(Arc::new((*call).into())),
        };
        Self { events: events.into_iter().map(restore).collect(), ..Self::default() }
    }
}
