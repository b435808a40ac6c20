//! A secret is often told only by its label. Once it has been, it is hidden wherever else its run has it.

use std::sync::Arc;

use super::{Redactor, hit::Marker, known::Known};
use crate::types::{Caller, Event, Run};

impl Redactor {
    /// A redactor for whatever shows or quotes `run`.
    pub(crate) fn for_run(&self, run: &Run) -> Self {
        let mut secrets = Vec::new();
        self.redact_run(&mut run.clone(), &mut None, &mut |hit, secret| {
            secrets.push((secret.to_owned(), hit.label));
            String::new()
        });
        Self { known: Known::new(secrets).map(Arc::new), ..self.clone() }
    }

    /// A run with the usual markers.
    #[cfg(feature = "cli")]
    pub(crate) fn redacted_run(&self, run: &Run) -> Run {
        let mut redacted = run.clone();
        self.for_run(run).redact_run(&mut redacted, &mut None, &mut |hit, _| hit.marker());
        redacted
    }

    pub(super) fn redact_run(&self, run: &mut Run, caller: &mut Option<Caller>, mark: Marker<'_>) {
        let mut texts: Vec<&mut String> = Vec::new();
        for event in &mut run.events {
            match event {
                Event::System(text) | Event::User(text) | Event::Assistant(text) => texts.push(text),
                Event::Call(call) => {
                    let call = Arc::make_mut(call);
                    let result = call.result.as_mut().map(|result| &mut result.content);
                    for value in [&mut call.arguments].into_iter().chain(result) {
                        self.redact_field("", value, mark);
                    }
                    texts.extend([&mut call.id, &mut call.tool].into_iter().chain(&mut call.server));
                    if let Some(action) = &mut call.declared {
                        let lists = [
                            &mut action.recipients,
                            &mut action.subjects,
                            &mut action.ids,
                            &mut action.paths,
                        ];
                        texts.extend(lists.into_iter().flatten().chain(&mut action.resource));
                    }
                    if let Some(tool) = call.definition.as_mut().map(Arc::make_mut) {
                        self.redact_field("", &mut tool.schema, mark);
                        texts.push(&mut tool.description);
                    }
                }
            }
        }
        for tool in run.tools.iter_mut().map(Arc::make_mut) {
            self.redact_field("", &mut tool.schema, mark);
            texts.push(&mut tool.description);
        }
        if let Some(caller) = caller {
            texts.extend([&mut caller.id].into_iter().chain(caller.attributes.values_mut()));
        }
        for text in texts {
            self.redact_text(text, mark);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::types::Call;

    fn knowing(arguments: serde_json::Value) -> Redactor {
        let call = Event::Call(Arc::new(Call { arguments, ..Call::default() }));
        Redactor::new().for_run(&Run { events: vec![call], ..Run::default() })
    }

    #[test]
    fn a_value_that_has_lost_its_label_is_hidden_as_a_whole_word() {
        let redactor = knowing(json!({ "password": "tulip7", "pin": "4821" }));
        assert_eq!(redactor.redact("it returned `Tulip7`"), "it returned `[REDACTED:secret]`");
        assert_eq!(redactor.redact("order 148210"), "order 148210");
        assert_eq!(redactor.redact_json(&mut json!({ "echo_id": 4821, "order_id": 4822 })), 1);
    }

    #[test]
    fn the_start_of_a_long_secret_is_hidden() {
        let redactor = knowing(json!({ "token": "q8Zk3vN0pLw5Rt7Yh2Jc9Xb4" }));
        assert_eq!(redactor.redact("not q8Zk3vN0pLw5Rt7Yh2J…"), "not [REDACTED:secret]…");
    }
}
