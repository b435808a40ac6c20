//! The messages of a request. A client sends them all again on every turn, and only the new ones are read.

use serde_json::Value;

use super::state::{ReadHistory, Transcript};
use crate::{
    types::json::Fields,
    wire::message::{Message, Role},
};

impl Transcript {
    /// Reads the messages of a conversation so far.
    pub(in crate::wire) fn read_history(&mut self, messages: &[Value]) {
        let Some(earlier) = self.read_before.take() else { return self.read_each(messages) };
        let opening = self.run.clone();
        let mut read = Vec::new();
        if let Some(transcript) = earlier.transcript
            && !self.has_recalled
            && earlier.opening == opening
            && messages.starts_with(&earlier.messages)
        {
            *self = Self { memory: self.memory.take(), ..transcript };
            read = earlier.messages;
        }
        let new = messages.get(read.len()..).unwrap_or_default();
        self.read_each(new);
        // What a name stands for can change, so a history that uses one is read anew each time.
        if !self.has_recalled {
            read.extend_from_slice(new);
            let transcript = Some(Self { memory: None, ..self.clone() });
            self.read_before = Some(Box::new(ReadHistory { opening, messages: read, transcript }));
        }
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
