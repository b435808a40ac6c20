//! How long one decision may wait for the store, over all of its steps.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::{Poll, ready},
    time::{Duration, Instant},
};

use futures_timer::Delay;

use super::contract::{StoreError, StoreResult};

const STORE_TIME: Duration = Duration::from_secs(10);

/// Only waiting counts, so a decision that is slow to compute is not mistaken for an outage.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline {
    left: Duration,
}

impl Default for Deadline {
    fn default() -> Self {
        Self::after(STORE_TIME)
    }
}

impl Deadline {
    pub(crate) fn after(left: Duration) -> Self {
        Self { left }
    }

    /// Waits for `step` with the time that is left. Its timer needs no runtime, and outlives one that shuts down.
    pub(crate) async fn limit<T>(&mut self, step: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
        let started = Instant::now();
        let mut step = pin!(step);
        let mut timer = None;
        let result = poll_fn(|cx| {
            if let Poll::Ready(result) = step.as_mut().poll(cx) {
                return Poll::Ready(result);
            }
            if !self.left.is_zero() {
                ready!(Pin::new(timer.get_or_insert_with(|| Delay::new(self.left))).poll(cx));
            }
            Poll::Ready(Err(StoreError::new("the store did not answer in time")))
        })
        .await;
        self.left = self.left.saturating_sub(started.elapsed());
        result
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use pollster::block_on;

    use super::*;

    #[test]
    fn a_step_that_stalls_leaves_no_time_for_the_next() {
        let mut deadline = Deadline::after(Duration::from_millis(5));
        assert!(block_on(deadline.limit(pending::<StoreResult<()>>())).is_err());
        assert!(deadline.left.is_zero());
        assert!(block_on(deadline.limit(pending::<StoreResult<()>>())).is_err());
        assert!(block_on(deadline.limit(ready(Ok(())))).is_ok());
    }
}
