//! Bounds the memory of the requests in flight, in bytes.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The semaphore counts in these.
const KIBIBYTE: usize = 1 << 10;

/// Bodies as they arrive, and histories once they are parsed, each get `limit` bytes.
pub(super) struct Budget {
    limit: usize,
    bodies: Arc<AtomicUsize>,
    parsed: Arc<Semaphore>,
}

impl Budget {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, bodies: Arc::default(), parsed: Arc::new(Semaphore::new(kibibytes(limit) as usize)) }
    }

    /// A share with nothing in it yet.
    pub(super) fn share(&self) -> Share {
        Share { limit: self.limit, total: Arc::clone(&self.bodies), bytes: 0 }
    }

    /// Waits until a history of this size may be parsed. One that is over the limit has all of it to itself.
    pub(super) async fn room_to_parse(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.parsed).acquire_many_owned(kibibytes(bytes.min(self.limit))).await.ok()
    }
}

fn kibibytes(bytes: usize) -> u32 {
    u32::try_from(bytes / KIBIBYTE).unwrap_or(u32::MAX)
}

/// The bytes of one body, which go back when it is dropped.
#[derive(Debug)]
pub(crate) struct Share {
    limit: usize,
    total: Arc<AtomicUsize>,
    bytes: usize,
}

impl Share {
    /// Grows to `bytes`, whether or not there is room. That is for what can no longer be turned away.
    pub(super) fn force(&mut self, bytes: usize) {
        self.total.fetch_add(bytes.saturating_sub(self.bytes), Ordering::Relaxed);
        self.bytes = self.bytes.max(bytes);
    }

    /// Grows to `bytes` if there is room. There always is for the only body in flight.
    pub(crate) fn try_grow(&mut self, bytes: usize) -> bool {
        let more = bytes.saturating_sub(self.bytes);
        let grown = |total: usize| {
            let fits = more == 0 || total == self.bytes || total.saturating_add(more) <= self.limit;
            fits.then(|| total.saturating_add(more))
        };
        let fits = self.total.try_update(Ordering::Relaxed, Ordering::Relaxed, grown).is_ok();
        if fits {
            self.bytes += more;
        }
        fits
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_has_room_once_another_is_dropped() {
        let budget = Budget::new(100);
        let mut first = budget.share();
        let mut second = budget.share();
        assert!(first.try_grow(70) && !second.try_grow(40) && second.try_grow(30));
        drop(first);
        assert!(second.try_grow(500));
    }
}
