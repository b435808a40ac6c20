//! The messages of a request, read from the start or from where the conversation's last request left off.

use serde_json::Value;

use super::state::{Checkpoint, Resumption, Transcript};
use crate::{
    types::json::Fields,
    wire::message::{Message, Role},
};

impl Transcript {
    /// Reads the messages of a conversation so far.
    pub(in crate::wire) fn read_history(&mut self, messages: &[Value]) {
        let is_for_these = |resumption: &mut Box<Resumption>| resumption.list == messages.as_ptr().addr();
        let Some(resumption) = self.resumption.take_if(is_for_these) else { return self.read_each(messages) };
        let opening = self.run.clone();
        if let Some(from) = resumption.from {
            if self.has_recalled || from.opening != opening {
                return;
            }
            *self = Self { memory: self.memory.take(), ..from.transcript };
        }
        let (settled, rest) = messages.split_at_checked(resumption.settled).unwrap_or((messages, &[]));
        self.read_each(settled);
        // What a name stands for can change, so a history that uses one is read anew each time.
        if !self.has_recalled {
            let transcript = Self { memory: None, ..self.clone() };
            self.checkpoint = Some(Box::new(Checkpoint { opening, transcript }));
        }
        self.read_each(rest);
    }

    fn read_each(&mut self, messages: &[Value]) {
        for raw in messages {
            let in_unknown_role =
                || (raw.has("role") || raw.has("parts")).then(|| Message::in_role(Role::User, raw));
            if let Some(message) = Message::of(raw).or_else(in_unknown_role) {
                self.read_message(message);
            }
        }
    }
}
