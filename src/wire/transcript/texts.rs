//! The assistant's texts, as they arrive in pieces and are repeated.

use super::state::{Lane, Transcript};
use crate::{types::Event, wire::part::starts_afresh};

impl Transcript {
    /// Appends a piece of the assistant's text to a lane.
    pub fn say(&mut self, lane: &str, piece: &str) {
        if piece.is_empty() {
            return;
        }
        let event = match self.texts.lanes.get(lane).filter(|lane| lane.open) {
            Some(lane) => lane.event,
            None => {
                let event = self.push(Event::Assistant(String::new()));
                self.texts.lanes.insert(lane.to_owned(), Lane { event, open: true });
                event
            }
        };
        if let Some(Event::Assistant(text)) = self.run.events.get_mut(event) {
            text.push_str(piece);
            self.size += piece.len();
            self.changes.shown.push((event, text.len()));
        }
    }

    /// Gives a lane's whole text so far, for events that repeat it. Whatever is new in it is checked too.
    pub fn restate(&mut self, lane: &str, whole: &str) {
        let is_open = self.texts.lanes.get(lane).is_some_and(|lane| lane.open);
        match whole.strip_prefix(self.text_of(lane)) {
            Some(rest) if is_open || rest.is_empty() => self.say(lane, rest),
            _ => {
                self.close(lane);
                self.say(lane, whole);
            }
        }
    }

    /// Says that a lane's text is complete, so that its last sentence need not wait.
    pub fn close(&mut self, lane: &str) {
        if let Some(lane) = self.texts.lanes.get_mut(lane).filter(|lane| lane.open) {
            lane.open = false;
            self.changes.closed.push(lane.event);
        }
    }

    pub(in crate::wire) fn text_of(&self, lane: &str) -> &str {
        self.texts.lanes.get(lane).map_or("", |lane| self.text(lane.event))
    }

    pub(crate) fn text(&self, event: usize) -> &str {
        match self.run.events.get(event) {
            Some(Event::Assistant(text)) => text,
            _ => "",
        }
    }

    /// Each lane with the event that holds its latest text.
    pub(crate) fn lanes(&self) -> impl Iterator<Item = (&str, usize)> {
        self.texts.lanes.iter().map(|(name, lane)| (name.as_str(), lane.event))
    }

    pub(super) fn close_lanes(&mut self) {
        for lane in self.texts.lanes.values_mut().filter(|lane| lane.open) {
            lane.open = false;
            self.changes.closed.push(lane.event);
        }
    }

    /// Adds a complete text of the assistant's.
    pub(in crate::wire) fn assistant(&mut self, text: &str) {
        self.say("", text);
        self.close("");
    }

    /// Starts the next part of a lane's message, which may go on with the sentence before it.
    pub(super) fn say_next_part(&mut self, lane: &str, piece: &str) {
        if starts_afresh(self.text_of(lane), piece) {
            self.close(lane);
        }
        self.say(lane, piece);
    }

    /// Appends to the part with this key.
    pub(in crate::wire) fn say_in_part(&mut self, lane: &str, key: &str, piece: &str) {
        if piece.is_empty() {
            return;
        }
        let known = self.texts.parts.get(key).cloned();
        if known.is_some() {
            self.say(lane, piece)
        } else {
            self.say_next_part(lane, piece)
        }
        let Some(&(event, end)) = self.changes.shown.last() else { return };
        let start =
            known.filter(|(own, _)| *own == event).map_or(end - piece.len(), |(_, place)| place.start);
        self.texts.parts.insert(key.to_owned(), (event, start..end));
    }

    /// Like [`Self::restate`], for one part.
    pub(in crate::wire) fn restate_part(&mut self, lane: &str, key: &str, whole: &str) {
        let Some((event, place)) = self.texts.parts.get(key).cloned() else {
            return self.say_in_part(lane, key, whole);
        };
        let is_growing = self.texts.lanes.get(lane).is_some_and(|lane| lane.open && lane.event == event)
            && place.end == self.text(event).len();
        match whole.strip_prefix(self.text(event).get(place).unwrap_or_default()) {
            Some(rest) if is_growing || rest.is_empty() => self.say_in_part(lane, key, rest),
            _ if whole.is_empty() => {}
            _ => {
                self.close(lane);
                self.texts.parts.remove(key);
                self.say_in_part(lane, key, whole);
            }
        }
    }

    /// Whatever `read` adds is no text that the event being read shows.
    pub(in crate::wire) fn unshown(&mut self, read: impl FnOnce(&mut Self)) {
        let shown = self.changes.shown.len();
        read(self);
        self.changes.shown.truncate(shown);
    }
}
