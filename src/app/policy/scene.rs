//! One made-up situation, played through a real gate.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::SystemTime,
};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    gate::{CallGate, GateBuilder, Mode, Origin, Tool},
    packet::Packet,
    policy::window,
    types::{Caller, Code, ConfigError, Finding, Identity, Outcome, lock},
};

const MAX_TIMES: u32 = 1000;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    pub tool: String,
    pub server: Option<String>,
    pub description: Option<String>,
    pub args: Option<Value>,
    pub result: Option<Value>,
    pub outcome: Option<Outcome>,
    pub times: Option<u32>,
    /// How long before the scene, such as `10m`.
    pub ago: Option<String>,
}

pub(super) struct Scene<'a> {
    pub caller: Option<Caller>,
    pub at: SystemTime,
    pub request: &'a str,
    /// The names of the tools that the agent has.
    pub tools: &'a [String],
    pub earlier: &'a [Step],
    pub call: Option<&'a Step>,
    pub reply: Option<&'a str>,
}

#[derive(Default)]
pub(super) struct Played {
    pub findings: Vec<Finding>,
    /// The result and the reply, as their readers would get them.
    pub shown: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Person {
    id: String,
    #[serde(default)]
    roles: Vec<String>,
    #[serde(default)]
    attributes: BTreeMap<String, Value>,
}

impl Person {
    pub(super) fn caller(&self) -> Caller {
        let attributes = self
            .attributes
            .iter()
            .map(|(name, value)| (name.clone(), crate::types::json::as_text(value).into_owned()));
        Caller { id: self.id.clone(), roles: self.roles.clone(), attributes: attributes.collect() }
    }
}

impl Step {
    /// Returns what the model gets. `{n}` in the arguments stands for `turn`.
    async fn play(&self, calls: &CallGate, turn: u32) -> String {
        let arguments =
            self.args.as_ref().unwrap_or(&json!({})).to_string().replace("{n}", &turn.to_string());
        let tool = self.server.iter().fold(Tool::new(&self.tool), Tool::server);
        let tool = self.description.iter().fold(tool, Tool::description);
        let Ok(open) = calls.begin(tool, &arguments).await else { return String::new() };
        let result = self.result.clone().unwrap_or(json!({ "ok": true }));
        let finished = match self.outcome {
            Some(outcome) => open.finish_as(outcome, &result).await,
            None => open.finish(&result).await,
        };
        finished.for_model.map(|shown| shown.to_string()).unwrap_or_default()
    }
}

impl Scene<'_> {
    pub(super) async fn play(self, builder: GateBuilder) -> Result<Played, ConfigError> {
        let clock = Arc::new(Mutex::new(self.at));
        let hands = Arc::clone(&clock);
        let gate = builder.clock(move || *lock(&hands)).sink(|_: &Packet| {}).build()?;

        // What came earlier did happen, whatever the rules would have said.
        let before = gate.watched_calls(
            Mode::Shadow,
            Identity { caller: self.caller, conversation: None },
            Origin::default(),
        );
        for step in self.earlier {
            let ago = step.ago.as_deref().map(|ago| window(ago).and_then(|ago| self.at.checked_sub(ago)));
            *lock(&clock) = ago
                .unwrap_or(Some(self.at))
                .ok_or_else(|| ConfigError::new("ago", "expected a number with s, m, h or d"))?;
            let times = Some(step.times.unwrap_or(1)).filter(|times| *times <= MAX_TIMES);
            for turn in 1..=times.ok_or_else(|| ConfigError::new("times", "the limit is 1000"))? {
                step.play(&before, turn).await;
            }
        }
        *lock(&clock) = self.at;
        let (calls, mut played) = (before.continued(Mode::Enforce), Played::default());
        let define = |name| json!({ "type": "function", "function": { "name": name } });
        calls.load_history(&json!({
            "messages": [{ "role": "user", "content": self.request }],
            "tools": self.tools.iter().map(define).collect::<Vec<_>>(),
        }))?;
        if let Some(step) = self.call {
            played.shown = step.play(&calls, 0).await;
        }
        let mut verdicts = calls.take_verdicts();
        if let Some(reply) = self.reply {
            let (verdict, shown) = calls.rehearse(reply).await;
            verdicts.push(verdict);
            played.shown += &shown;
        }
        played.findings = verdicts
            .into_iter()
            .flat_map(|verdict| verdict.findings)
            .filter(|finding| finding.code == Code::PolicyViolation)
            .collect();
        Ok(played)
    }
}
