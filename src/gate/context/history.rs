//! The conversation before this request: from the host, or else from a copy of the request's body.

use std::sync::{Arc, Mutex, OnceLock};

use serde_json::Value;
use tokio::sync::{OnceCell, OwnedSemaphorePermit};

use crate::{
    gate::{background::LONG_INPUT, budget::Share, services::Services, threads::OwnThreads, turns::Turn},
    types::{Run, json, lock, text},
    wire::{Memory, Shape, coding},
};

/// A shorter request is read again sooner than it is kept for the next turn.
const MIN_KEPT_BYTES: usize = 4 << 10;

pub(in crate::gate) struct History {
    /// The earlier exchanges that the request may name.
    pub threads: Arc<OwnThreads>,
    source: Mutex<Source>,
    /// The budget for a long body's parsed form, which lasts as long as the request.
    room: OnceCell<Option<OwnedSemaphorePermit>>,
    shape: OnceLock<Shape>,
    pub(super) turn: Mutex<Turn>,
}

#[derive(Default)]
enum Source {
    #[default]
    None,
    Body(Arc<BodyCopy>),
    Parsed {
        run: Arc<Run>,
        bytes: usize,
    },
    /// There is a body, and this is why it has not been kept.
    Lost(&'static str),
}

struct BodyCopy {
    /// Its `Content-Encoding`.
    codings: String,
    bytes: Mutex<(Vec<u8>, Share)>,
}

impl History {
    pub(super) fn new(threads: Arc<OwnThreads>) -> Self {
        Self {
            threads,
            source: Mutex::default(),
            room: OnceCell::new(),
            shape: OnceLock::new(),
            turn: Mutex::default(),
        }
    }

    /// Starts a copy of the request's body, whose bytes count towards `share`.
    pub(in crate::gate) fn expect_body(&self, codings: String, share: Share) {
        *lock(&self.source) =
            Source::Body(Arc::new(BodyCopy { codings, bytes: Mutex::new((Vec::new(), share)) }));
    }

    pub(in crate::gate) fn forget_body(&self) {
        *lock(&self.source) = Source::None;
    }

    /// Adds to the copy, and returns whether more is wanted.
    pub(in crate::gate) fn push(&self, data: &[u8], limit: usize) -> bool {
        let Some(body) = self.body() else { return false };
        let (bytes, share) = &mut *lock(&body.bytes);
        let length = bytes.len() + data.len();
        let cause = if length > limit {
            "the request is over the size limit, so its history was not read; raise `max_body_bytes`"
        } else if !share.try_grow(length) {
            "the gate had no memory left for the request, so its history was not read; raise `in_flight_bytes`"
        } else {
            bytes.extend_from_slice(data);
            return true;
        };
        *lock(&self.source) = Source::Lost(cause);
        false
    }

    pub(in crate::gate) fn set(&self, run: Run) {
        *lock(&self.source) = Source::Parsed { bytes: run.size(), run: Arc::new(run) };
    }

    /// Stands in for a history that is missing. It has no size, since it comes after the calls that have been read
    /// already and so changes none of them.
    #[cfg(any(feature = "cli", feature = "rig"))]
    pub(in crate::gate) fn suggest_prompt(&self, prompt: String) {
        let has_events = matches!(&*lock(&self.source), Source::Parsed { run, .. } if !run.events.is_empty());
        if has_events || self.size(1) > 0 {
            return;
        }
        let run = Run { events: vec![crate::types::Event::User(prompt)], ..Run::default() };
        *lock(&self.source) = Source::Parsed { bytes: 0, run: Arc::new(run) };
    }

    /// Why there is a history that cannot be had.
    pub(super) fn loss(&self) -> Option<&'static str> {
        if let Source::Lost(cause) = *lock(&self.source) { Some(cause) } else { None }
    }

    /// About how many bytes it has. A compressed body can have as many as `limit`.
    pub(in crate::gate) fn size(&self, limit: usize) -> usize {
        match self.body() {
            Some(body) if body.codings.is_empty() => lock(&body.bytes).0.len(),
            Some(_) => limit,
            None => {
                if let Source::Parsed { bytes, .. } = *lock(&self.source) {
                    bytes
                } else {
                    0
                }
            }
        }
    }

    /// Waits until there is memory for a long body to be parsed.
    pub(super) async fn make_room(&self, services: &Services) {
        let size = self.size(services.settings.max_body_bytes);
        if size > LONG_INPUT
            && let Some(body) = self.body()
        {
            let parsed =
                || if body.codings.is_empty() { json::size_when_parsed(&lock(&body.bytes).0) } else { size };
            self.room.get_or_init(|| services.budget.room_to_parse(parsed())).await;
        }
    }

    pub(super) fn run(&self, services: &Services) -> Arc<Run> {
        if let Source::Parsed { run, .. } = &*lock(&self.source) {
            return Arc::clone(run);
        }
        let Some(body) = self.body() else { return Arc::default() };
        let copy = lock(&body.bytes);
        let Ok(decoded) = coding::decode(&copy.0, &body.codings, services.settings.max_body_bytes) else {
            *lock(&self.source) = Source::Lost("the request cannot be decompressed within the size limit");
            return Arc::default();
        };
        let Ok(text) = text::decode(&decoded) else { return Arc::default() };
        match self.read(&text, services) {
            Ok((run, request)) => {
                let run = Arc::new(run);
                if let Some(shape) = Shape::asked_in(&request) {
                    drop(self.shape.set(shape));
                }
                let mut source = lock(&self.source);
                if matches!(*source, Source::Body(_)) {
                    *source = Source::Parsed { run: Arc::clone(&run), bytes: decoded.len() };
                }
                run
            }
            // It may be JSON that has not all arrived, so this reading is not kept.
            Err(error) if !json::is_over_a_limit(&error) => {
                Arc::new(services.formats.history(&text.as_ref().into(), None))
            }
            Err(_) => {
                *lock(&self.source) = Source::Lost("the request's JSON is too large or too deep to be read");
                Arc::default()
            }
        }
    }

    /// The conversation in a body, and at least those of the body's fields that are not messages or tools.
    fn read(&self, text: &str, services: &Services) -> serde_json::Result<(Run, Value)> {
        let threads: Arc<dyn Memory> = self.threads.clone();
        if text.len() < MIN_KEPT_BYTES {
            let request = json::parse(text)?.value;
            return Ok((services.formats.history(&request, Some(threads)), request));
        }
        let mut turn = lock(&self.turn);
        *turn = services.turns.take(&self.threads.owner, text);
        let next = services.formats.next_turn(text, &threads, turn.read.take())?;
        turn.read = next.read;
        Ok((next.history, next.request))
    }

    /// The structured output that the request asks a model for.
    pub(in crate::gate) fn shape(&self, services: &Services) -> Option<&Shape> {
        self.run(services);
        self.shape.get()
    }

    fn body(&self) -> Option<Arc<BodyCopy>> {
        if let Source::Body(body) = &*lock(&self.source) { Some(Arc::clone(body)) } else { None }
    }
}
