//! The messages of a request, read from the start or from where the conversation's last request left off.

use serde_json::Value;

use super::state::{Checkpoint, Resumption, Transcript};
use crate::{
    types::{Event, json::Fields},
    wire::message::{Message, Role},
};

type OpenMessage = fn(&Value) -> Option<Message<'_>>;

impl Transcript {
    /// Reads the messages of a conversation so far.
    pub(in crate::wire) fn read_history(&mut self, messages: &[Value]) {
        self.read_history_with(messages, |raw| {
            Message::of(raw).or_else(|| raw.has("role").then(|| Message::in_role(Role::User, raw)))
        });
    }

    /// Like [`Self::read_history`], for a format that has its own way to tell a message.
    pub(in crate::wire) fn read_history_with(&mut self, messages: &[Value], open: OpenMessage) {
        let is_for_these = |resumption: &mut Box<Resumption>| resumption.list == messages.as_ptr().addr();
        let Some(resumption) = self.resumption.take_if(is_for_these) else {
            return self.read_each(messages, open);
        };
        // Anything but instructions may have been made from the messages, and so from only those that are left.
        if !self.run.events.iter().all(|event| matches!(event, Event::System(_))) {
            return;
        }
        let opening = self.run.clone();
        if let Some(from) = resumption.from {
            if self.has_recalled || from.opening != opening {
                return;
            }
            *self = Self { memory: self.memory.take(), ..from.transcript };
        }
        let (settled, rest) = messages.split_at_checked(resumption.settled).unwrap_or((messages, &[]));
        self.read_each(settled, open);
        // What a name stands for can change, so a history that uses one is read anew each time.
        if !self.has_recalled {
            let transcript = Self { memory: None, ..self.clone() };
            self.checkpoint = Some(Box::new(Checkpoint { opening, transcript }));
        }
        self.read_each(rest, open);
    }

    fn read_each(&mut self, messages: &[Value], open: OpenMessage) {
        for message in messages.iter().filter_map(open) {
            self.read_message(message);
        }
    }
}
