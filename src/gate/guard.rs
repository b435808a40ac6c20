//! Decides which of a stream's events the client may have. It moves no bytes itself.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use bytes::{Bytes, BytesMut};

use super::{
    refusal::Wording,
    respond::over_limit,
    session::{Earlier, Session},
};
use crate::{
    claim::{Progress, Reader, Reading},
    engine::Evidence,
    model::{Finding, Verdict},
    wire::{Decoder, Frame, Framing, Notes, Refusal},
};

/// What a held event is charged against the limit, besides its bytes.
const FRAME_OVERHEAD: usize = 16;

/// One text of the reply that has not all been cleared.
#[derive(Default)]
struct Watched {
    reader: Reader,
    is_closed: bool,
    /// The sentences that have been read and not yet cleared: where each ends, in the text and in the reading.
    unchecked: VecDeque<(usize, Progress)>,
    checked: Progress,
    /// How much of the text is harmless or backed.
    cleared: usize,
    /// The text's length and the evidence's revision when it was last looked at.
    seen: (usize, Revision),
}

/// Changes whenever a call or a receipt arrives, in the stream or through the call gate.
type Revision = (usize, usize);

pub(super) struct Guard {
    pub session: Arc<Session>,
    pub decoder: Decoder,
    earlier: Earlier,
    evidence: Option<(Revision, Box<Evidence>)>,
    held: BytesMut,
    frames: VecDeque<Frame>,
    texts: BTreeMap<usize, Watched>,
    /// Whether the last frame held is the reply's end, which only a verdict releases.
    at_end: bool,
    /// How many of the held frames a verdict has allowed.
    approved: usize,
    sent: Sent,
}

/// What the client has received.
#[derive(Default)]
struct Sent {
    notes: Arc<Notes>,
    lengths: BTreeMap<usize, usize>,
    events: usize,
}

impl Guard {
    pub(super) fn new(session: Arc<Session>, framing: Framing, earlier: Earlier) -> Self {
        Self {
            decoder: Decoder::new(&session.gate.0.formats, framing),
            session,
            earlier,
            evidence: None,
            held: BytesMut::new(),
            frames: VecDeque::new(),
            texts: BTreeMap::new(),
            at_end: false,
            approved: 0,
            sent: Sent::default(),
        }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.held.extend_from_slice(bytes);
        self.decoder.push(bytes);
    }

    pub(super) fn is_holding(&self) -> bool {
        !self.frames.is_empty()
    }

    pub(super) fn awaits_verdict(&self) -> bool {
        self.at_end
    }

    /// Changes whenever a verdict could.
    pub(super) fn version(&self) -> (usize, Revision) {
        (self.decoder.transcript.size, self.revision())
    }

    fn revision(&self) -> Revision {
        (self.decoder.transcript.revision, self.session.state().revision)
    }

    /// Reads the events that are complete, up to the reply's end. Once `finished`, the body's end is one.
    pub(super) fn read(&mut self, finished: bool) -> Result<(), String> {
        while !self.at_end {
            let frame = match self.decoder.next(finished) {
                Some(frame) => frame?,
                None if finished => self.decoder.finish(),
                None => break,
            };
            for (text, _) in &frame.changes.shown {
                self.texts.entry(*text).or_default();
            }
            for text in &frame.changes.closed {
                self.texts.entry(*text).and_modify(|watched| (watched.is_closed, watched.seen.0) = (true, 0));
            }
            // An event cut off by the end of the body is shown by some clients, so it waits for the verdict too.
            self.at_end = frame.changes.ends_reply || finished;
            self.frames.push_back(frame);
        }
        Ok(())
    }

    /// Whether the guard has read everything that it has been given.
    pub(super) fn is_drained(&self) -> bool {
        self.decoder.pending() == 0 && self.frames.back().is_some_and(|last| last.length == 0)
    }

    pub(super) fn check_limits(&self) -> Result<(), String> {
        let limit = self.session.gate.0.settings.max_body_bytes;
        let held = self.held.len() + self.frames.len() * FRAME_OVERHEAD;
        if held.max(self.decoder.transcript.size) > limit { Err(over_limit(limit)) } else { Ok(()) }
    }

    /// Takes the bytes that may go to the client now.
    pub(super) fn release(&mut self) -> Bytes {
        self.clear_texts();
        let is_cleared =
            |frame: &Frame| {
                frame.changes.shown.iter().all(|(text, length)| {
                    self.texts.get(text).is_none_or(|watched| watched.cleared >= *length)
                })
            };
        let before_end = self.frames.len() - usize::from(self.at_end);
        let mut count = self.approved
            + self.frames.range(self.approved..before_end).take_while(|frame| is_cleared(frame)).count();
        while count > self.approved
            && self.frames.get(count - 1).is_some_and(|frame| frame.changes.precedes_text)
        {
            count -= 1;
        }
        let mut length = 0;
        for frame in self.frames.drain(..count) {
            length += frame.length;
            self.sent.lengths.extend(frame.changes.shown);
            self.sent.events += usize::from(frame.has_data);
            self.sent.notes = frame.notes;
        }
        self.approved = 0;
        self.held.split_to(length.min(self.held.len())).freeze()
    }

    /// Lets everything read so far go, because a verdict allows it.
    pub(super) fn approve(&mut self) {
        (self.at_end, self.approved) = (false, self.frames.len());
        self.texts.clear();
    }

    /// Gives up every byte, read or not, when failing open.
    pub(super) fn surrender(&mut self) -> Bytes {
        self.held.split().freeze()
    }

    /// Moves each text's `cleared` past the sentences that claim nothing, or nothing unbacked.
    fn clear_texts(&mut self) {
        let revision = self.revision();
        let Self { session, decoder, earlier, evidence, texts, .. } = self;
        let (engine, transcript) = (&session.gate.0.engine, &decoder.transcript);
        let mut passes = |reading: &Reading, part: std::ops::Range<Progress>| {
            if part.start == part.end {
                return true;
            }
            evidence.take_if(|(built_at, _)| *built_at != revision);
            let (_, evidence) = evidence.get_or_insert_with(|| {
                let combined = session.combine(earlier, transcript.evidence());
                (revision, Box::new(engine.evidence(&combined.run, combined.from)))
            });
            !engine.check(reading, part, evidence).any(|finding| Finding::stops(&finding))
        };
        texts.retain(|event, watched| {
            let text = transcript.text(*event);
            if std::mem::replace(&mut watched.seen, (text.len(), revision)) == watched.seen {
                return true;
            }
            while watched.reader.step(text, watched.is_closed, &engine.grammar) {
                watched.unchecked.push_back((watched.reader.position(), watched.reader.reading.progress()));
            }
            while let Some((end, progress)) = watched.unchecked.front().copied() {
                if !passes(&watched.reader.reading, watched.checked..progress) {
                    return true;
                }
                watched.unchecked.pop_front();
                (watched.checked, watched.cleared) = (progress, watched.cleared.max(end));
            }
            watched.cleared = watched.cleared.max(watched.reader.position());
            // "Let me check." must not wait for the tool to finish and the next word to come.
            let checked = watched.checked;
            if watched.cleared < text.len()
                && looks_finished(text, watched.reader.position())
                && watched.reader.suppose_finished(text, &engine.grammar, |reading| {
                    passes(reading, checked..reading.progress())
                })
            {
                watched.cleared = text.len();
            }
            !watched.is_closed
        });
    }

    /// The bytes that end the stream in place of everything held.
    pub(super) fn ending(&self, mut wording: Wording, verdict: &Verdict) -> Bytes {
        let transcript = &self.decoder.transcript;
        let sent = transcript.lanes().filter_map(|(lane, text)| {
            Some((lane, transcript.text(text).get(..*self.sent.lengths.get(&text)?)?))
        });
        let sent: BTreeMap<&str, &str> = sent.collect();
        if let Some(text) = wording
            .replacement
            .as_mut()
            .filter(|_| sent.values().any(|text| !text.ends_with(char::is_whitespace)))
        {
            text.insert(0, ' ');
        }
        let notes = self.decoder.with_envelope(&self.sent.notes);
        let refusal = Refusal { sent, events_sent: self.sent.events, ..wording.refusal(verdict, &notes) };
        self.decoder.ending(&refusal).into()
    }
}

/// Whether the unread rest of `text` is a short sentence that lacks only the space after it.
fn looks_finished(text: &str, from: usize) -> bool {
    let rest = text.get(from..).unwrap_or_default();
    let words = rest.trim_end_matches(['.', '!', '?', '…']);
    rest.len() <= 1024
        && words.len() < rest.len()
        && words.ends_with(char::is_alphabetic)
        && text.contains(' ')
}
