//! Reads a call from everything that is known about it. The host's declaration comes first, then a tool map, and
//! then the name, the definition and the arguments together.

use std::sync::{Arc, OnceLock};

use super::{
    Interpreted, Timeline, ToolMap,
    map::{self, Phrase, Scope},
    purpose::{self, payment::Flow},
    reading::Reading,
    result::envelope,
    values::{self, parties::Parties, unit::UnitSigns},
};
use crate::{
    lexicon::Lexicon,
    types::{Action, Call, ConfigError, Event, Run, ToolDefinition, Trust, UNKNOWN_KIND},
};

#[derive(Debug)]
pub(crate) struct Interpreter {
    lexicon: Arc<Lexicon>,
    maps: Vec<ToolMap>,
    /// Each phrase that a map gives, with its tool.
    pub words: Vec<(String, Phrase)>,
    /// Whether a write that only the client reports counts.
    pub trusts_reported: bool,
}

impl Interpreter {
    pub(crate) fn new(
        lexicon: Arc<Lexicon>,
        maps: Vec<ToolMap>,
        trusts_reported: bool,
    ) -> Result<Self, ConfigError> {
        maps.iter().try_for_each(|map| map.check_kinds(&lexicon))?;
        let words = maps.iter().flat_map(ToolMap::words).collect();
        Ok(Self { lexicon, maps, words, trusts_reported })
    }

    /// A sentence for each entry of the operator's maps that lets through what inference would stop.
    #[cfg(feature = "cli")]
    pub(crate) fn map_warnings(&self) -> Vec<String> {
        self.maps.iter().flat_map(|map| map.warnings(&self.lexicon)).collect()
    }

    /// Every call of `run`. Those that it shares with `known` are not read again.
    pub(crate) fn timeline(&self, run: &Run, known: Timeline) -> Timeline {
        let mut shared = known.shared_with(run).to_vec().into_iter();
        let mut timeline = Timeline::new(&run.tools);
        let mut known = Some(known);
        for event in &run.events {
            match event {
                Event::User(request) => timeline.hear(request),
                Event::Call(call) => {
                    timeline.push(shared.next().unwrap_or_else(|| self.interpret(call, &timeline)));
                }
                Event::System(_) | Event::Assistant(_) => {}
            }
            if shared.len() == 0
                && let Some(known) = known.take()
            {
                timeline.inherit(known);
            }
        }
        timeline
    }

    /// Reads a call that comes after `earlier`.
    pub(crate) fn interpret(&self, call: &Arc<Call>, earlier: &Timeline) -> Arc<Interpreted> {
        let lexicon = &*self.lexicon;
        let definition = earlier.definition(call);
        let unwrapped = envelope::unwrap(call.content());
        let result = unwrapped.as_ref().map_or(call.content(), |unwrapped| &unwrapped.content);
        let scope = Scope { arguments: &call.arguments, result, earlier };
        let entry = map::find(&self.maps, call, scope);
        let worded = if self.words.is_empty() { &[] } else { self.maps.as_slice() };
        let words = worded.iter().flat_map(|map| map.words_for(call, scope)).cloned().collect();
        let stated =
            call.declared.clone().or(entry.map(|entry| entry.action())).unwrap_or_else(|| Action::new(""));

        let mut purpose = purpose::read(call, definition, lexicon);
        let payload = values::payload(&call.arguments, &purpose);
        let reading = Reading {
            call,
            entry,
            payload: &payload,
            result,
            parties: Parties::of(&payload),
            earlier,
            lexicon,
        };
        let flow = reading.settle_kinds(&mut purpose, &stated);
        let units = UnitSigns::new(call, &payload, definition);
        let amount = reading.amount(&stated, &units, flow == Flow::Out);
        let kind_advice = reading.kind_advice(&purpose, &stated);
        let is_stated = !stated.kind.is_empty();
        let mut action = reading.action(stated, &mut purpose, flow);
        action.amount.clone_from(&amount.likeliest);
        if kind_advice.is_some() {
            action.kind = UNKNOWN_KIND.to_owned();
        }

        let flagged = call.result.as_ref().is_some_and(|result| result.flagged)
            || unwrapped.as_ref().is_some_and(|own| own.flagged);
        let outcome = reading.outcome(&mut purpose, flow, flagged);
        Arc::new(Interpreted {
            call: Arc::clone(call),
            kinds: lexicon.kinds.names.of(purpose.kinds).map(str::to_owned).collect(),
            charged: if action.kind == "refund" { reading.charged(&action, &amount) } else { None },
            payees: reading.payees(&action, &purpose, flow),
            scheduled_day: if flow == Flow::Out { values::scheduled_day(&payload) } else { None },
            summary: definition.map_or("", ToolDefinition::summary).to_owned(),
            writes: !purpose.is_read(lexicon) || kind_advice.is_some(),
            pays_out: flow == Flow::Out,
            trusted: call.trust > Trust::Reported || call.trust == Trust::Reported && self.trusts_reported,
            unwrapped: unwrapped.map(|unwrapped| unwrapped.content),
            given_entity: OnceLock::new(),
            returned_entity: OnceLock::new(),
            words,
            purpose,
            action,
            amount,
            outcome,
            is_stated,
            kind_advice,
        })
    }
}
