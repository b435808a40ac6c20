//! Marked verdicts as cases for `receipts eval` and `receipts learn`.

use http::{Response, StatusCode};
use serde_json::{Value, json};

use super::{
    access::{Audience, Viewer},
    marks::{self, Mark},
    message::respond,
};
use crate::{
    gate::{Gate, ReviewError},
    ledger::{Basis, Recorded, read},
    types::{Event, json::as_text},
};

pub(crate) struct Export {
    /// JSON Lines, oldest first.
    pub lines: String,
    /// The verdicts that rest on a value which is hidden, and so would be judged differently.
    pub left_out: Vec<String>,
}

impl Export {
    pub(super) fn into_response(self) -> Response<String> {
        let mut response = respond(StatusCode::OK, "application/jsonl", self.lines);
        response.headers_mut().insert("x-receipts-left-out", self.left_out.len().into());
        response
    }
}

/// The cases with a mark that `is_wanted` and that `viewer` may read, redacted.
///
/// Erasing a verdict's content takes its mark away.
pub(crate) async fn export(
    gate: &Gate,
    viewer: Viewer<'_>,
    is_wanted: impl Fn(Mark) -> bool,
) -> Result<Export, ReviewError> {
    let mut cases = Vec::new();
    let mut left_out = Vec::new();
    for (id, marked) in marks::all(gate).await?.into_iter().filter(|(_, marked)| is_wanted(marked.mark)) {
        let entry = read::decision(&**gate.store(), &id).await?;
        let Some(((verdict, entry), basis)) = entry.zip(Basis::load(&**gate.store(), &id).await?) else {
            continue;
        };
        if !Audience::of_decision(gate, &entry)
            .with_the_calls_of(gate, &basis.run)
            .await?
            .may_read_all(viewer)
        {
            continue;
        }
        let mut recorded = Recorded { basis, policy_digest: verdict.policy_digest.clone() };
        let decide = |recorded: &Recorded| {
            let again = recorded.decide_again(&gate.engine(), String::new());
            (again.decision, marks::is_alarm(&again))
        };
        let unredacted = decide(&recorded);
        let Basis { run, caller, .. } = &mut recorded.basis;
        gate.redactor().use_stand_ins(run, caller);
        if decide(&recorded) != unredacted {
            left_out.push(id);
            continue;
        }
        // If the redacted reply no longer has the quoted words, they held a secret and are left out too.
        let said: String = recorded.basis.run.replies().map(|(_, text)| text.to_lowercase()).collect();
        let claim = marked.blame.claim.as_ref().filter(|claim| said.contains(&claim.to_lowercase()));
        let events = recorded.basis.run.events.iter().enumerate();
        let case = json!({
            "id": id,
            "expect": marked.expected(&verdict),
            "kind": marked.mark,
            "claim": claim,
            "tool": marked.blame.tool,
            "decision": verdict.decision,
            "messages": events.flat_map(|(place, event)| messages(place, event)).collect::<Value>(),
            "recorded": recorded.to_json(),
        });
        cases.push((recorded.basis.now, id, format!("{case}\n")));
    }
    cases.sort();
    viewer.record_many(gate, "export", cases.iter().map(|(_, id, _)| id.as_str()).collect()).await?;
    Ok(Export { lines: cases.into_iter().map(|(.., line)| line).collect(), left_out })
}

/// An event as chat messages. Nothing is redacted here.
pub(crate) fn messages(place: usize, event: &Event) -> Vec<Value> {
    let said = |role: &str, text: &str| vec![json!({ "role": role, "content": text })];
    match event {
        Event::System(text) => said("system", text),
        Event::User(text) => said("user", text),
        Event::Assistant(text) => said("assistant", text),
        Event::Call(call) => {
            let id = format!("call_{place}");
            let function = json!({ "name": call.tool, "arguments": as_text(&call.arguments) });
            let request = json!({ "id": id, "type": "function", "function": function });
            let result = call.result.iter().map(|result| {
                let content = as_text(&result.content);
                json!({ "role": "tool", "tool_call_id": id, "content": content, "is_error": result.flagged })
            });
            [json!({ "role": "assistant", "tool_calls": [request] })].into_iter().chain(result).collect()
        }
    }
}
