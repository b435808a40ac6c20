//! The calls whose tools are running in this process.

use foldhash::HashSet;
use tokio::sync::watch;

#[derive(Default)]
pub(super) struct RunningCalls(watch::Sender<HashSet<String>>);

/// The call counts as running until this is dropped.
pub(super) struct Running {
    calls: watch::Sender<HashSet<String>>,
    id: String,
}

impl RunningCalls {
    pub(super) fn start(&self, id: &str) -> Running {
        self.0.send_modify(|calls| _ = calls.insert(id.to_owned()));
        Running { calls: self.0.clone(), id: id.to_owned() }
    }

    pub(super) fn has(&self, id: &str) -> bool {
        self.0.borrow().contains(id)
    }

    /// Waits for those that are running now, and not for any that start later.
    pub(super) async fn ended(&self) {
        let awaited = self.0.borrow().clone();
        drop(self.0.subscribe().wait_for(|calls| calls.is_disjoint(&awaited)).await);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.calls.send_modify(|calls| _ = calls.remove(&self.id));
    }
}
