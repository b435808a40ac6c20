//! Runs a made-up conversation through a real gate, to see what the rules make of it.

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
    /// How long before the call under test, such as `10m`.
    pub ago: Option<String>,
}

pub(super) struct Scenario<'a> {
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
pub(super) struct ScenarioResult {
    pub findings: Vec<Finding>,
    /// The result and the reply, as their readers would get them.
    pub shown: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TestCaller {
    id: String,
    #[serde(default)]
    roles: Vec<String>,
    #[serde(default)]
    attributes: BTreeMap<String, Value>,
}

impl TestCaller {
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
    async fn run(&self, calls: &CallGate, turn: u32) -> String {
        let arguments =
            self.args.as_ref().unwrap_or(&json!({})).to_string().replace("{n}", &turn.to_string());
        let mut tool = Tool::new(&self.tool);
        if let Some(server) = &self.server {
            tool = tool.server(server);
        }
        if let Some(description) = &self.description {
            tool = tool.description(description);
        }
        let Ok(open) = calls.begin(tool, &arguments).await else { return String::new() };
        let result = self.result.clone().unwrap_or(json!({ "ok": true }));
        let finished = match self.outcome {
            Some(outcome) => open.finish_as(outcome, &result).await,
            None => open.finish(&result).await,
        };
        finished.for_model.map(|shown| shown.to_string()).unwrap_or_default()
    }
}

impl Scenario<'_> {
    pub(super) async fn run(self, builder: GateBuilder) -> Result<ScenarioResult, ConfigError> {
        let clock = Arc::new(Mutex::new(self.at));
        let gate_clock = Arc::clone(&clock);
        let gate = builder.clock(move || *lock(&gate_clock)).sink(|_: &Packet| {}).build()?;

        // The earlier calls run in shadow mode, so that they happen even if a rule would have stopped them.
        let before = gate.watched_calls(
            Mode::Shadow,
            Identity { caller: self.caller, conversation: None },
            Origin::default(),
        );
        for step in self.earlier {
            *lock(&clock) = match &step.ago {
                None => self.at,
                Some(ago) => window(ago)
                    .and_then(|ago| self.at.checked_sub(ago))
                    .ok_or_else(|| ConfigError::new("ago", "expected a number with s, m, h or d"))?,
            };
            let times = step.times.unwrap_or(1);
            if times > MAX_TIMES {
                return Err(ConfigError::new("times", format!("the limit is {MAX_TIMES}")));
            }
            for turn in 1..=times {
                step.run(&before, turn).await;
            }
        }
        *lock(&clock) = self.at;
        let calls = before.continued(Mode::Enforce);
        let mut outcome = ScenarioResult::default();
        let define = |name| json!({ "type": "function", "function": { "name": name } });
        calls.load_history(&json!({
            "messages": [{ "role": "user", "content": self.request }],
            "tools": self.tools.iter().map(define).collect::<Vec<_>>(),
        }))?;
        if let Some(step) = self.call {
            outcome.shown = step.run(&calls, 0).await;
        }
        let mut verdicts = calls.take_verdicts();
        if let Some(reply) = self.reply {
            let (verdict, shown) = calls.rehearse(reply).await;
            verdicts.push(verdict);
            outcome.shown += &shown;
        }
        outcome.findings = verdicts
            .into_iter()
            .flat_map(|verdict| verdict.findings)
            .filter(|finding| finding.code == Code::PolicyViolation)
            .collect();
        Ok(outcome)
    }
}
