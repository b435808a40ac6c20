//! Decides which of a stream's events the client may have. It moves no bytes itself.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use bytes::{Bytes, BytesMut};

use crate::{
    action::Timeline,
    engine::{Conversation, Engine, EvalContext, Evidence, ReplyJudge, evidence_so_far},
    gate::{
        background::LONG_INPUT,
        context::{Combined, Context, EarlierEvidence},
        reply::{Allowed, Editable, Wording},
        response::over_limit,
    },
    policy::Stage,
    redact::Redactor,
    types::{Finding, Verdict, text::tail},
    wire::{Decoder, Frame, Framing, Mask, Notes, Refusal},
};

/// What a held event is charged against the limit, besides its bytes.
const FRAME_OVERHEAD: usize = 16;
/// How much of a text the reply rules see while it streams. The verdict shows them all of it.
const RULE_WINDOW: usize = 8 << 10;

/// One text of the reply that has not all been cleared.
#[derive(Default)]
struct Watched {
    judge: ReplyJudge,
    is_closed: bool,
    /// How much of the text is harmless or backed.
    cleared: usize,
    /// How much of that the reply rules have passed too, and what `cleared` and the evidence were when they did.
    permitted: usize,
    ruled: (usize, Revision),
    /// The text's length and the evidence's revision when it was last looked at.
    seen: (usize, Revision),
}

/// Changes whenever a call or a receipt arrives, in the stream or through the call gate.
type Revision = (usize, usize);
/// Changes whenever a verdict could.
pub(super) type Version = (usize, Revision);

pub(in crate::gate) struct Guard {
    pub context: Arc<Context>,
    pub decoder: Decoder,
    engine: Arc<Engine>,
    past: EarlierEvidence,
    evidence: Option<(Revision, Arc<Evidence>)>,
    history: Option<(Revision, Timeline)>,
    mask: Mask,
    held: BytesMut,
    frames: VecDeque<Frame>,
    texts: BTreeMap<usize, Watched>,
    /// Whether the last frame held is the reply's end, which only a verdict releases.
    at_end: bool,
    /// Whether nothing more goes out until the body has ended.
    is_deferred: bool,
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
    pub(in crate::gate) fn new(context: Arc<Context>, framing: Framing, past: EarlierEvidence) -> Self {
        let is_long = context.size(&past) > LONG_INPUT;
        // Half of a JSON document cannot be finished with other words.
        let is_deferred =
            context.enforcement.replaces_replies() && context.history.shape(&context.services).is_some();
        let mut guard = Self {
            decoder: Decoder::new(&context.services.formats, framing),
            engine: context.services.engine(),
            context,
            past,
            evidence: None,
            history: None,
            mask: Mask::default(),
            held: BytesMut::new(),
            frames: VecDeque::new(),
            texts: BTreeMap::new(),
            at_end: false,
            is_deferred,
            approved: 0,
            sent: Sent::default(),
        };
        // This runs off the runtime, and the first sentence does not.
        if is_long {
            let combined = guard.context.combine(&guard.past, guard.decoder.transcript.evidence());
            guard.evidence = Some((guard.revision(), evidence_in(&combined, &guard.context, &guard.engine)));
        }
        guard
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

    pub(super) fn version(&self) -> Version {
        (self.decoder.transcript.size, self.revision())
    }

    fn revision(&self) -> Revision {
        (self.decoder.transcript.revision, self.context.calls.revision())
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
        let limit = self.context.services.settings.max_body_bytes;
        let held = self.held.len() + self.frames.len() * FRAME_OVERHEAD;
        if held.max(self.decoder.transcript.size) > limit { Err(over_limit(limit)) } else { Ok(()) }
    }

    /// Takes the bytes that may go to the client now.
    pub(super) fn release(&mut self) -> Bytes {
        // No model streams this much at once. It waits for the verdict, which is reached off the runtime.
        let unread = |(event, watched): (&usize, &Watched)| {
            self.decoder
                .transcript
                .text(*event)
                .len()
                .saturating_sub(watched.seen.0.max(watched.judge.position()))
        };
        self.is_deferred |= self.texts.iter().map(unread).sum::<usize>() > LONG_INPUT;
        if self.is_deferred {
            return Bytes::new();
        }
        self.clear_texts();
        self.apply_rules();
        let screens_calls = self.engine.policy.has_packs();
        let is_cleared = |frame: &Frame| {
            let is_permitted = |(text, length): &(usize, usize)| {
                self.texts.get(text).is_none_or(|watched| watched.permitted >= *length)
            };
            let is_screened = |call: &usize| screens_calls && self.decoder.transcript.is_request(*call);
            frame.changes.shown.iter().all(is_permitted)
                && !frame.changes.awaits_verdict
                && !frame.changes.requested.iter().any(is_screened)
        };
        let before_end = self.frames.len() - usize::from(self.at_end);
        let mut count = self.approved
            + self.frames.range(self.approved..before_end).take_while(|frame| is_cleared(frame)).count();
        while count > self.approved
            && self.frames.get(count - 1).is_some_and(|frame| frame.changes.precedes_text)
        {
            count -= 1;
        }
        // Bytes are copied only from the first event that has something to hide.
        let mut length = 0;
        let mut edited = None::<Vec<u8>>;
        for _ in 0..count {
            let Some(frame) = self.frames.pop_front() else { break };
            let raw = self.held.get(length..length + frame.length).unwrap_or_default();
            let text =
                if self.mask.is_empty() { "".into() } else { self.decoder.text_of(raw).unwrap_or_default() };
            let masked = self.mask.event(
                &text,
                self.decoder.framing(),
                &frame.changes.shown,
                frame.echoed(&self.frames),
                &self.decoder.transcript,
            );
            // An event that cannot be edited is left out.
            match (masked.unwrap_or(Some(String::new())), &mut edited) {
                (Some(masked), edited) => edited
                    .get_or_insert_with(|| self.held.get(..length).unwrap_or_default().to_vec())
                    .extend(self.decoder.bytes_of(masked)),
                (None, Some(edited)) => edited.extend(raw),
                (None, None) => {}
            }
            length += frame.length;
            self.sent.lengths.extend(frame.changes.shown);
            self.sent.events += usize::from(frame.has_data);
            self.sent.notes = frame.notes;
        }
        self.approved = 0;
        let raw = self.held.split_to(length.min(self.held.len())).freeze();
        edited.map_or(raw, Bytes::from)
    }

    pub(super) fn defer(&mut self) {
        (self.at_end, self.is_deferred) = (false, true);
    }

    /// Lets everything read so far go, because a verdict allows it.
    pub(super) fn approve(&mut self, hiding: Option<&Redactor>) {
        (self.at_end, self.is_deferred, self.approved) = (false, false, self.frames.len());
        self.texts.clear();
        let transcript = &self.decoder.transcript;
        for ((text, _), hiding) in transcript.run.replies().zip(hiding.into_iter().cycle()) {
            self.mask.scan(text, transcript, hiding);
        }
    }

    /// Moves each text's `permitted` up to its `cleared`, as far as the packs' reply rules agree.
    fn apply_rules(&mut self) {
        let revision = self.revision();
        let Self { context, decoder, engine, past, history, mask, texts, .. } = self;
        let transcript = &decoder.transcript;
        let has_rules = engine.policy.has_rules_for(Stage::Reply);
        texts.retain(|event, watched| {
            let text = transcript.text(*event);
            if !has_rules {
                watched.permitted = watched.cleared;
            } else if watched.permitted < watched.cleared && watched.ruled != (watched.cleared, revision) {
                history.take_if(|(built_at, _)| *built_at != revision);
                let (_, history) = history.get_or_insert_with(|| {
                    (revision, context.timeline(engine, &context.combine(past, transcript.evidence()).run))
                });
                let caller = context.identity.get().caller;
                let eval_context = EvalContext { caller: caller.as_ref(), now: context.services.now() };
                let window = tail(
                    text.get(..watched.cleared).unwrap_or(text),
                    RULE_WINDOW.max(watched.cleared - watched.permitted),
                );
                // Cleared text has no findings.
                let ruling = engine.rule_on_reply(window, &[], history, eval_context);

                if ruling.findings.iter().any(Finding::stops) {
                    watched.ruled = (watched.cleared, revision);
                } else {
                    let settled = ruling.hiding.as_ref().map(|hiding| mask.scan(*event, transcript, hiding));
                    watched.permitted = match settled {
                        Some(settled) if !watched.is_closed => watched.cleared.min(settled),
                        _ => watched.cleared,
                    };
                }
            }
            !watched.is_closed
                || watched.judge.is_holding()
                || has_rules && watched.permitted < watched.cleared
        });
    }

    /// What is held, if it is a model's and so can have its calls edited.
    pub(super) fn editable(&self) -> Option<Editable> {
        let body = self.decoder.text_of(&self.held).ok()?.into_owned();
        Some(Editable { encoding: self.decoder.encoding()?, body, reply: self.decoder.transcript.snapshot() })
    }

    /// Takes every byte that is left, read or not, because the final verdict allows it.
    pub(super) fn release_all(&mut self, allowed: &Allowed) -> Bytes {
        self.approve(allowed.hiding.as_ref());
        let rest = [self.release(), self.held.split().freeze()].concat();
        if allowed.edits.is_empty() {
            return rest.into();
        }
        let edited =
            || self.decoder.encoding()?.edit_calls(&self.decoder.text_of(&rest).ok()?, &allowed.edits);
        self.decoder.bytes_of(edited().unwrap_or_default()).into()
    }

    /// Moves each text's `cleared` past the sentences that claim nothing, or nothing unbacked.
    fn clear_texts(&mut self) {
        let revision = self.revision();
        let Self { context, decoder, engine, past, evidence, texts, .. } = self;
        let transcript = &decoder.transcript;
        for (event, watched) in texts {
            let text = transcript.text(*event);
            if std::mem::replace(&mut watched.seen, (text.len(), revision)) == watched.seen {
                continue;
            }
            watched.judge.push(text, watched.is_closed, engine);
            evidence.take_if(|(built_at, _)| *built_at != revision);
            if evidence.is_none() && watched.judge.needs_evidence(text) {
                let combined = context.combine(past, transcript.evidence());
                *evidence = Some((revision, evidence_in(&combined, context, engine)));
            }
            watched.cleared =
                watched.judge.clear(text, engine, evidence.as_ref().map(|(_, evidence)| &**evidence));
        }
    }

    /// The bytes that end the stream in place of everything held.
    pub(super) fn ending(&self, mut wording: Wording, verdict: &Verdict) -> Bytes {
        let transcript = &self.decoder.transcript;
        let sent = transcript.lanes().filter_map(|(lane, text)| {
            Some((lane, self.mask.part(text, 0..*self.sent.lengths.get(&text)?, transcript)))
        });
        let sent: Vec<(&str, String)> = sent.collect();
        let sent: BTreeMap<&str, &str> = sent.iter().map(|(lane, text)| (*lane, text.as_str())).collect();
        if let Some(text) = &mut wording.replacement {
            let rest = self.rest_of_the_sentence();
            let is_joined = |sent: &&str| !sent.ends_with(char::is_whitespace);
            let needs_a_space =
                if rest.is_empty() { sent.values().any(is_joined) } else { is_joined(&&*rest) };
            *text = [rest.as_str(), if needs_a_space { " " } else { "" }, text.as_str()].concat();
        }
        let mut notes = self.decoder.with_envelope(&self.sent.notes);
        notes.values_mut().for_each(|note| self.mask.repeats(note, transcript));
        let refusal = Refusal { sent, events_sent: self.sent.events, ..wording.refusal(verdict, &notes) };
        let mut ending = self.decoder.bytes_of(self.decoder.ending(&refusal));
        if refusal.replacement().is_some() && !self.decoder.has_format() {
            ending.extend(self.closing_event());
        }
        ending.into()
    }

    /// The harmless text that shared an event with a claim, without which the client's would stop in mid-sentence.
    fn rest_of_the_sentence(&self) -> String {
        let transcript = &self.decoder.transcript;
        let mut begun =
            transcript.lanes().filter_map(|(_, text)| Some((text, *self.sent.lengths.get(&text)?)));
        let (Some((text, sent)), None) = (begun.next(), begun.next()) else { return String::new() };
        let permitted = self.texts.get(&text).map_or(sent, |watched| watched.permitted);
        self.mask.part(text, sent..permitted.max(sent), transcript)
    }

    /// A service's own last event, such as `{"type":"done"}`, which its client waits for. It is empty if that has text.
    fn closing_event(&self) -> &[u8] {
        let mut start = 0;
        for frame in &self.frames {
            if frame.changes.ends_reply && frame.changes.shown.is_empty() {
                return self.held.get(start..start + frame.length).unwrap_or_default();
            }
            start += frame.length;
        }
        &[]
    }
}

fn evidence_in(combined: &Combined, context: &Context, engine: &Arc<Engine>) -> Arc<Evidence> {
    let timeline = context.timeline(engine, &combined.run);
    let conversation = Conversation { run: &combined.run, calls: timeline.calls(), from: combined.from };
    evidence_so_far(conversation, context.evidence_before(engine, conversation))
}
