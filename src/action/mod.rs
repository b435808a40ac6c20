//! Turns a call into an action: its kind, its values and its outcome.
//!
//! A declaration in Rust comes first, then a tool map, then inference from the name, arguments and result.

mod command;
mod entities;
mod generic;
mod map;
mod name;
mod outcome;
mod path;
mod shell;
mod signs;
#[cfg(test)]
mod tests;
mod values;

use std::sync::Arc;

use serde_json::Value;

pub use self::map::ToolMap;
pub(crate) use self::{
    command::commands, name::Purpose, outcome::is_set, path::Earlier, signs::SIGNS, values::NO_CURRENCY,
};
use self::{outcome::Judge, path::Scope};
use crate::{
    lexicon::{Lexicon, Set, Trait},
    model::{Action, Call, ConfigError, Outcome, json},
};

/// What one call did.
#[derive(Clone, Debug)]
pub(crate) struct Performed {
    pub purpose: Purpose,
    pub values: Action,
    /// Whether the host or a map stated the values, so that nothing else in the call overrides them.
    pub declared: bool,
    pub outcome: Outcome,
    /// Steps that the output shows to have worked, even if a later step of the call failed.
    pub proven: Set,
}

#[derive(Debug)]
pub(crate) struct Interpreter {
    lexicon: Arc<Lexicon>,
    maps: Vec<ToolMap>,
    /// Whether a map reads the results of earlier calls.
    pub looks_back: bool,
}

impl Interpreter {
    pub(crate) fn new(lexicon: Arc<Lexicon>, maps: Vec<ToolMap>) -> Result<Self, ConfigError> {
        maps.iter().try_for_each(|map| map.check_kinds(&lexicon))?;
        Ok(Self { looks_back: maps.iter().any(ToolMap::looks_back), lexicon, maps })
    }

    /// Interprets `call`, and adds its result to `earlier` for the calls after it.
    pub(crate) fn interpret(&self, call: &Call, earlier: &mut Earlier) -> Performed {
        let (lexicon, kinds) = (&*self.lexicon, &self.lexicon.kinds);
        let result = call.result.as_ref().map_or(&Value::Null, |result| &result.content);
        let scope = Scope { arguments: &call.arguments, result, earlier };
        let mapping = map::find(&self.maps, call, scope);
        let (mut purpose, arguments) = generic::read(&call.tool, &call.arguments, lexicon);
        let inferred = || values::infer(&call.tool, arguments, result);
        let stated = call.declared.clone().or_else(|| Some(mapping?.1.action(scope, inferred())));
        let declared = call.declared.is_some() || mapping.is_some_and(|(_, mapping)| mapping.states_amount());
        let mut values = stated.unwrap_or_else(inferred);
        entities::complete(&mut values, arguments);
        if values.kind.is_empty() {
            self.refine(&mut purpose, &mut values, arguments);
            let telling = if purpose.writes(lexicon) {
                purpose.kinds - kinds.with(Trait::Reads)
            } else {
                purpose.kinds
            };
            values.kind = kinds.name(telling).to_owned();
        } else {
            // A kind that the lexicon lacks is read like a tool's name, and is never taken for a look-up.
            let spoken = name::read(&values.kind, lexicon);
            purpose.kinds =
                kinds.named(&values.kind).or(spoken.kinds - kinds.with(Trait::Reads)).or(kinds.named("do"));
            purpose.words.extend(spoken.words);
        }
        if purpose.writes(lexicon) {
            purpose.paths.extend(values.paths.iter().cloned());
        }

        let outcome = match (call.outcome, &call.result) {
            (Some(outcome), _) => outcome,
            (None, None) => Outcome::Unknown,
            (None, Some(result)) => {
                let mapped = mapping.filter(|_| !result.flagged).and_then(|(map, mapping)| {
                    // Another server of the same name words its successes differently.
                    mapping.outcome(scope).filter(|outcome| !map.is_assumed || *outcome != Outcome::Failed)
                });
                mapped.unwrap_or_else(|| Judge { purpose: &purpose, arguments, lexicon }.outcome(result))
            }
        };
        let proven = self.proven(&mut purpose, result);
        if self.looks_back && outcome == Outcome::Success {
            earlier.note(result);
        }
        Performed { purpose, values, declared, outcome, proven }
    }

    /// Corrects what the name said by what the arguments show.
    fn refine(&self, purpose: &mut Purpose, values: &mut Action, arguments: &Value) {
        let kinds = &self.lexicon.kinds;
        if SIGNS.arguments.rehearsal.fields(arguments).any(|(_, flag)| flag == true) {
            purpose.kinds = kinds.with(Trait::Reads);
        }
        // For any other tool, an address is more likely whom it is about.
        let sends =
            ["send", "message", "grant", "upload"].map(|kind| kinds.named(kind)).into_iter().collect::<Set>();
        if values.recipients.is_empty() && purpose.kinds.meets(sends) {
            values.recipients = SIGNS
                .arguments
                .address
                .fields(arguments)
                .flat_map(|(_, field)| json::strings(field))
                .map(str::to_owned)
                .collect();
        }
        if values.amount.is_some() {
            purpose.kinds = kinds.narrow(purpose.kinds, kinds.thing("money"));
            if purpose.kinds == kinds.named("send") && purpose.things.within(kinds.thing("money")) {
                purpose.kinds |= kinds.named("pay");
            }
        }
        let patch = json::strings(arguments).into_iter().filter(|text| text.starts_with(['*', '-', 'd']));
        purpose.paths.extend(
            patch.flat_map(|text| SIGNS.patterns.patched_file.groups(text).flatten()).map(str::to_owned),
        );
        let has_file = !purpose.paths.is_empty() || values.paths.iter().any(|path| path.contains(['.', '/']));
        if has_file
            && (purpose.kinds.is_empty() || purpose.kinds.meets(kinds.with(Trait::Broad)))
            && arguments.as_object().is_some_and(|fields| fields.len() > 1 || !purpose.paths.is_empty())
        {
            let carries_text = purpose.writes(&self.lexicon) || !purpose.paths.is_empty();
            purpose.kinds |= if carries_text { kinds.named("save") } else { Set::EMPTY };
        }
    }

    fn proven(&self, purpose: &mut Purpose, result: &Value) -> Set {
        let (kinds, patterns) = (&self.lexicon.kinds, &SIGNS.patterns);
        if !purpose.kinds.meets(kinds.named("run")) && (!purpose.scripted || !purpose.writes(&self.lexicon)) {
            return Set::EMPTY;
        }
        let shows =
            |pattern: &signs::Pattern| json::strings(result).iter().any(|output| pattern.is_in(output));
        let (passed, failed) = (shows(&patterns.tests_passed), shows(&patterns.tests_failed));
        // A script that prints a test summary ran tests, whatever it is called.
        if passed || failed {
            purpose.kinds |= kinds.named("test");
        }
        let proofs = [(passed && !failed, "test"), (shows(&patterns.committed), "commit")];
        proofs.into_iter().filter(|(shown, _)| *shown).map(|(_, kind)| kinds.named(kind)).collect()
    }
}
