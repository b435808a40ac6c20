//! Work that must not stall other requests, and work that must end even if its request does not wait for it.

use std::{
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use tokio::{
    runtime::Handle,
    sync::{Semaphore, watch},
    task::unconstrained,
};

use crate::types::lock;

/// This much takes a few milliseconds to judge.
pub(super) const LONG_INPUT: usize = 64 << 10;

pub(super) type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

#[derive(Clone)]
pub(super) struct BackgroundTasks {
    /// Whatever is under way holds a receiver.
    work: watch::Sender<()>,
    /// One for each long input that may be worked on at a time.
    long_inputs: Arc<Semaphore>,
    /// Where tasks go instead of to a runtime, for a simulation to run in an order of its choice.
    #[cfg(test)]
    pub simulated: Option<Arc<Mutex<Vec<Boxed<()>>>>>,
}

impl Default for BackgroundTasks {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(2, usize::from);
        Self {
            work: watch::Sender::new(()),
            long_inputs: Arc::new(Semaphore::new(cores)),
            #[cfg(test)]
            simulated: None,
        }
    }
}

impl BackgroundTasks {
    /// [`Self::idle`] waits until this is dropped.
    pub(super) fn token(&self) -> watch::Receiver<()> {
        self.work.subscribe()
    }

    pub(super) async fn idle(&self) {
        self.work.closed().await;
    }

    /// Runs `task` to its end: on the runtime, or on this thread if there is none or once it shuts down.
    ///
    /// So `task` must not use the runtime's timers or sockets.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let token = self.token();
        let task: Boxed<()> = Box::pin(async move {
            task.await;
            drop(token);
        });
        #[cfg(test)]
        if let Some(tasks) = &self.simulated {
            return lock(tasks).push(task);
        }
        let task = RunToEnd { future: Some(task), background: None };
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(task);
        }
    }

    /// `future`, except that dropping it moves what is left of it to the background, where its output is dropped.
    pub(super) fn carry<T: 'static>(&self, future: impl Future<Output = T> + Send + 'static) -> RunToEnd<T> {
        RunToEnd { future: Some(Box::pin(future)), background: Some(self.clone()) }
    }

    /// Does `work` on about this many bytes. If that is long, it is done where it holds up no other request.
    pub(super) async fn compute<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        if bytes <= LONG_INPUT {
            return work();
        }
        let _permit = self.long_inputs.acquire().await;
        let Ok(runtime) = Handle::try_current() else { return work() };
        let work = Arc::new(Mutex::new(Some(work)));
        let span = tracing::Span::current();
        let run = move || span.in_scope(|| lock(&work).take().map(|work| work()));
        let done = match runtime.spawn_blocking(run.clone()).await.map_err(|error| error.try_into_panic()) {
            Ok(done) => done,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and never started it.
            Err(Err(_)) => run(),
        };
        match done {
            Some(done) => done,
            None => std::future::pending().await,
        }
    }
}

/// A future that runs to its end even if it is dropped.
pub(super) struct RunToEnd<T: 'static> {
    /// `None` once it has ended or panicked.
    future: Option<Boxed<T>>,
    /// Without one, it ends on the thread that drops it.
    background: Option<BackgroundTasks>,
}

impl<T> Future for RunToEnd<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let Some(mut future) = self.future.take() else { return Poll::Pending };
        let polled = future.as_mut().poll(cx);
        if polled.is_pending() {
            self.future = Some(future);
        }
        polled
    }
}

impl<T> Drop for RunToEnd<T> {
    fn drop(&mut self) {
        match (self.future.take(), &self.background) {
            (Some(rest), Some(background)) => background.spawn(async { drop(rest.await) }),
            (Some(rest), None) => drop(pollster::block_on(unconstrained(rest))),
            (None, _) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn a_task_that_its_runtime_never_polled_ends_when_that_shuts_down() {
        let background = BackgroundTasks::default();
        let (done, results) = channel();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(async {
            let inner = background.clone();
            drop(background.carry(async move { done.send(inner.compute(LONG_INPUT + 1, || 7).await) }));
        });
        drop(runtime);
        assert_eq!(results.try_recv(), Ok(7));
    }
}
