//! The evidence from before a reply. A conversation's next turn starts with the same events, and adds to it.

use std::{ops::Range, sync::Arc};

use super::{Conversation, Engine, Evidence};
use crate::types::{Event, ToolDefinition};

/// The start of a conversation, with the evidence in it.
pub(crate) struct IndexedHistory {
    tools: Vec<Arc<ToolDefinition>>,
    events: Vec<Event>,
    pub evidence: Arc<Evidence>,
}

impl Engine {
    /// The evidence in the events before the reply.
    pub(crate) fn evidence_before(&self, conversation: Conversation<'_>) -> Arc<Evidence> {
        let mut evidence = Evidence::new(&conversation.run.tools, &self.grammar.lexicon);
        absorb_history(&mut evidence, conversation, 0..conversation.from);
        Arc::new(evidence)
    }

    /// Like [`Self::evidence_before`]. If the conversation goes on from `known`, only the rest is indexed.
    pub(crate) fn index_history(
        &self,
        conversation: Conversation<'_>,
        known: Option<IndexedHistory>,
    ) -> IndexedHistory {
        let Conversation { run, from, .. } = conversation;
        let events = run.events.get(..from).unwrap_or(&run.events);
        let Some(mut known) =
            known.filter(|known| known.tools == run.tools && events.starts_with(&known.events))
        else {
            let evidence = self.evidence_before(conversation);
            return IndexedHistory { tools: run.tools.clone(), events: events.to_vec(), evidence };
        };
        let new = known.events.len()..events.len();
        if !new.is_empty() {
            absorb_history(Arc::make_mut(&mut known.evidence), conversation, new.clone());
            known.events.extend_from_slice(events.get(new).unwrap_or_default());
        }
        known
    }
}

fn absorb_history(evidence: &mut Evidence, conversation: Conversation<'_>, events: Range<usize>) {
    let turn_start = conversation.run.turn_start(conversation.from);
    for at in events {
        evidence.absorb(conversation.run, at, conversation.calls, at + 1 < turn_start);
    }
}
