//! The calls that have passed through one request's call gate.

use std::{
    sync::{Arc, Mutex},
    task::Waker,
};

use crate::{
    receipt::Receipt,
    types::{Call, Verdict, lock},
};

/// One that was stopped has no receipt.
#[derive(Clone, Debug)]
pub(in crate::gate) struct GatedCall {
    pub call: Arc<Call>,
    pub receipt: Option<Receipt>,
}

#[derive(Default)]
pub(in crate::gate) struct CallLog(Mutex<State>);

#[derive(Default)]
struct State {
    calls: Vec<GatedCall>,
    is_in_use: bool,
    has_written: bool,
    revision: usize,
    /// A stream that holds a sentence back until there is evidence for it.
    waker: Option<Waker>,
    /// The verdicts on calls and results, once a driver has asked to see them.
    verdicts: Option<Vec<Verdict>>,
}

impl CallLog {
    pub(in crate::gate) fn all(&self) -> Vec<GatedCall> {
        lock(&self.0).calls.clone()
    }

    /// Adds a call, or restates the one with the same id.
    pub(in crate::gate) fn put(&self, gated: GatedCall) {
        let mut state = lock(&self.0);
        match state.calls.iter_mut().rfind(|kept| kept.call.id == gated.call.id) {
            Some(kept) => *kept = gated,
            None => state.calls.push(gated),
        }
        drop(state);
        self.note_new_evidence();
    }

    pub(in crate::gate) fn note_new_evidence(&self) {
        let mut state = lock(&self.0);
        state.revision += 1;
        let waker = state.waker.take();
        drop(state);
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    /// Rises with each change to the evidence.
    pub(in crate::gate) fn revision(&self) -> usize {
        lock(&self.0).revision
    }

    pub(in crate::gate) fn wake_on_new_evidence(&self, waker: &Waker) {
        lock(&self.0).waker = Some(waker.clone());
    }

    pub(in crate::gate) fn note_use(&self) {
        lock(&self.0).is_in_use = true;
    }

    /// Whether the handler has taken the call gate, so that its calls are known at first hand.
    pub(in crate::gate) fn is_in_use(&self) -> bool {
        lock(&self.0).is_in_use
    }

    pub(in crate::gate) fn note_write(&self) {
        lock(&self.0).has_written = true;
    }

    pub(super) fn has_written(&self) -> bool {
        lock(&self.0).has_written
    }

    pub(in crate::gate) fn note_verdict(&self, verdict: &Verdict) {
        if let Some(verdicts) = &mut lock(&self.0).verdicts {
            verdicts.push(verdict.clone());
        }
    }

    /// The verdicts since it was last asked. Until it first is, it keeps none.
    #[cfg(feature = "cli")]
    pub(in crate::gate) fn take_verdicts(&self) -> Vec<Verdict> {
        lock(&self.0).verdicts.replace(Vec::new()).unwrap_or_default()
    }
}
