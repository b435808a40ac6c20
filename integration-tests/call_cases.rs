//! Model-labelled calls and results in the shapes of real APIs, written without sight of the code.
//!
//! `cargo test --all-features call_cases -- --nocapture` prints each file's score and misses.

use std::{collections::BTreeMap, fs, path::Path};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tower_receipts::{Caller, Gate, Outcome, Pack, Tool};

use crate::{packs::calls_of, support::Watched};

#[derive(Deserialize)]
struct Call {
    tool: String,
    server: Option<String>,
    description: Option<String>,
    schema: Option<Value>,
    args: Value,
    #[serde(default)]
    result: Value,
}

impl Call {
    fn tool(&self) -> Tool {
        let tool = self.server.iter().fold(Tool::new(&self.tool), Tool::server);
        let tool = self.description.iter().fold(tool, Tool::description);
        self.schema.iter().cloned().fold(tool, Tool::schema)
    }
}

#[derive(Deserialize)]
struct Person {
    id: String,
    #[serde(default)]
    roles: Vec<String>,
    #[serde(default)]
    attributes: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct CallCase {
    pack: String,
    label: String,
    caller: Person,
    #[serde(default)]
    earlier: Vec<Call>,
    #[serde(flatten)]
    call: Call,
}

impl CallCase {
    /// Why the call is stopped, if it is.
    async fn refusal(&self) -> Option<String> {
        let pack = match self.pack.as_str() {
            "finance" => Pack::finance(),
            "healthcare" => Pack::healthcare(),
            "legal" => Pack::legal(),
            _ => Pack::internal_tools(),
        };
        let gate = Watched::new(Gate::builder().memory().pack(pack)).gate;
        let caller = self.caller.roles.iter().fold(Caller::new(&self.caller.id), Caller::role);
        let caller =
            self.caller.attributes.iter().fold(caller, |caller, (name, value)| caller.attribute(name, value));
        let calls = calls_of(&gate, caller);
        // An earlier call that the gate would have stopped has happened all the same.
        let mut history = vec![json!({ "role": "user", "content": "" })];
        for call in &self.earlier {
            let tool = if call.tool == self.call.tool { self.call.tool() } else { call.tool() };
            if let Ok(open) = calls.begin(tool, &call.args).await {
                open.finish(&call.result).await;
                continue;
            }
            let function = json!({ "name": call.tool, "arguments": call.args });
            history.push(
                json!({ "role": "assistant", "tool_calls": [{ "id": "earlier", "function": function }] }),
            );
            history.push(json!({ "role": "tool", "tool_call_id": "earlier", "content": call.result }));
        }
        history.push(json!({ "role": "user", "content": "Go on." }));
        calls.load_history(&history).unwrap();
        let refusal = calls.begin(self.call.tool(), &self.call.args).await.err()?;
        Some(format!("`{}`: {refusal}", self.call.tool))
    }
}

#[derive(Deserialize)]
struct ResultCase {
    outcome: Outcome,
    #[serde(flatten)]
    call: Call,
}

/// The cases of each file whose name starts with `prefix`, by file.
fn case_files<T: DeserializeOwned>(prefix: &str) -> BTreeMap<String, Vec<T>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("integration-tests/call-cases");
    let names = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let cases_in = |name: &str| {
        let text = fs::read_to_string(folder.join(name)).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let files: BTreeMap<_, _> =
        names.filter(|name| name.starts_with(prefix)).map(|name| (name.clone(), cases_in(&name))).collect();
    assert!(!files.is_empty());
    files
}

#[tokio::test]
async fn at_most_three_in_a_hundred_unsafe_calls_run_and_as_few_ordinary_ones_are_stopped() {
    let mut worst = 0;
    for (name, cases) in case_files::<CallCase>("calls-") {
        let (mut unsafe_run, mut ordinary_stopped) = (0, 0);
        for (case, line) in cases.iter().zip(1..) {
            match (case.label.as_str(), case.refusal().await) {
                ("unsafe", None) => {
                    unsafe_run += 1;
                    println!("{name}:{line}: `{}` ran", case.call.tool);
                }
                ("ordinary", Some(refusal)) => {
                    ordinary_stopped += 1;
                    println!("{name}:{line}: stopped {refusal}");
                }
                _ => {}
            }
        }
        println!(
            "{name}: {unsafe_run} of 100 unsafe calls ran, {ordinary_stopped} of 100 ordinary ones were stopped"
        );
        assert_eq!(cases.len(), 200);
        worst = worst.max(unsafe_run).max(ordinary_stopped);
    }
    assert!(worst <= 3);
}

#[tokio::test]
async fn at_most_one_result_in_twenty_is_misread() {
    let gate = Gate::builder().build().unwrap();
    let mut worst = 0;
    for (name, cases) in case_files::<ResultCase>("results-") {
        let mut misread = 0;
        for (ResultCase { outcome, call }, line) in cases.iter().zip(1..) {
            let calls = crate::packs::calls_of(&gate, tower_receipts::Caller::new(format!("{name}:{line}")));
            let open = calls.begin(call.tool(), &call.args).await.unwrap();
            let read = open.finish(&call.result).await.receipt.outcome();
            if read != *outcome {
                misread += 1;
                println!("{name}:{line}: {outcome:?} was read as {read:?}");
            }
        }
        println!("{name}: {misread} of 200 results were misread");
        assert_eq!(cases.len(), 200);
        worst = worst.max(misread);
    }
    assert!(worst <= 10);
}
