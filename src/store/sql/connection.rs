//! The little that differs between the databases, and the threads that own their connections.

use std::{
    sync::{
        Arc, Mutex,
        mpsc::{SyncSender, sync_channel},
    },
    time::{Duration, Instant},
};

use tokio::sync::oneshot;

use crate::{
    store::{Answer, StoreError, in_time},
    types::lock,
};

const QUEUE_LENGTH: usize = 4096;
/// A job that has waited this long for a connection fails without running.
const QUEUE_TIME: Duration = Duration::from_secs(10);

pub(super) type Outcome<T> = Result<T, StoreError>;

#[derive(Clone, Copy)]
pub(super) enum Param<'a> {
    Text(&'a str),
    Number(Option<i64>),
    Bytes(&'a [u8]),
}

impl<'a> From<&'a String> for Param<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text)
    }
}

impl From<i64> for Param<'_> {
    fn from(number: i64) -> Self {
        Self::Number(Some(number))
    }
}

pub(super) enum Cell {
    Number(Option<i64>),
    Bytes(Vec<u8>),
}

/// Its columns are taken in order. One of the wrong type, which only tampering makes, reads as empty.
pub(super) struct Row(pub std::vec::IntoIter<Cell>);

impl Row {
    pub(super) fn bytes(&mut self) -> Vec<u8> {
        if let Some(Cell::Bytes(bytes)) = self.0.next() { bytes } else { Vec::new() }
    }

    pub(super) fn text(&mut self) -> String {
        String::from_utf8(self.bytes()).unwrap_or_default()
    }

    pub(super) fn number(&mut self) -> Option<i64> {
        if let Some(Cell::Number(number)) = self.0.next() { number } else { None }
    }
}

/// Parameters are written `$1`, `$2` and so on, and first appear in that order.
pub(super) trait Connection {
    fn script(&mut self, sql: &str) -> Outcome<()>;
    /// Returns how many rows changed.
    fn execute(&mut self, sql: &'static str, params: &[Param<'_>]) -> Outcome<u64>;
    fn query(&mut self, sql: &'static str, params: &[Param<'_>]) -> Outcome<Vec<Row>>;
    fn begin(&mut self) -> Outcome<()>;
    /// Keeps other transactions that lock `name` waiting until this one ends.
    fn lock(&mut self, name: &str) -> Outcome<()>;
    fn has_schema(&mut self) -> Outcome<bool>;
    fn is_broken(&self) -> bool;
    fn consolidate(&mut self) -> Outcome<()> {
        Ok(())
    }
}

impl dyn Connection {
    /// Commits if `work` gives `Some`.
    pub(super) fn transaction<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Outcome<Option<T>>,
    ) -> Outcome<Option<T>> {
        self.begin()?;
        let done = work(self)
            .and_then(|done| if done.is_some() { self.script("COMMIT").map(|()| done) } else { Ok(None) });
        if !matches!(done, Ok(Some(_))) {
            drop(self.script("ROLLBACK"));
        }
        done
    }
}

pub(super) type Connect = Arc<dyn Fn() -> Outcome<Box<dyn Connection>> + Send + Sync>;
type Job = Box<dyn FnOnce(&mut Slot) + Send>;

struct Slot {
    connect: Connect,
    open: Option<Box<dyn Connection>>,
}

impl Slot {
    /// A connection that died while it was idle is found out by using it, so the work gets a second try.
    fn run<T>(&mut self, work: &impl Fn(&mut (dyn Connection + 'static)) -> Outcome<T>) -> Outcome<T> {
        if let Some(mut kept) = self.open.take() {
            let done = work(&mut *kept);
            if done.is_ok() || !kept.is_broken() {
                self.open = Some(kept);
                return done;
            }
        }
        work(&mut **self.open.insert((self.connect)()?))
    }
}

/// Threads that each open a connection when they first need one. They end with the pool.
#[derive(Clone)]
pub(super) struct Pool(SyncSender<Job>);

impl Pool {
    pub(super) fn start(threads: usize, connect: &Connect) -> Outcome<Self> {
        let (sender, receiver) = sync_channel::<Job>(QUEUE_LENGTH);
        let receiver = Arc::new(Mutex::new(receiver));
        for _ in 0..threads {
            let (receiver, connect) = (Arc::clone(&receiver), Arc::clone(connect));
            let serve = move || {
                let mut slot = Slot { connect, open: None };
                std::iter::from_fn(|| lock(&receiver).recv().ok()).for_each(|job| job(&mut slot));
            };
            std::thread::Builder::new().name("receipts-store".to_owned()).spawn(serve).map_err(fault)?;
        }
        Ok(Self(sender))
    }

    /// `work` must be safe to repeat: a key or a version has to stop a commit from happening twice.
    pub(super) fn run<T: Send + 'static>(
        &self,
        work: impl Fn(&mut (dyn Connection + 'static)) -> Outcome<T> + Send + 'static,
    ) -> Answer<T> {
        let ((reply, answer), queued) = (oneshot::channel(), Instant::now());
        let job =
            move |slot: &mut Slot| drop((queued.elapsed() < QUEUE_TIME).then(|| reply.send(slot.run(&work))));
        drop(self.0.try_send(Box::new(job)));
        Box::pin(in_time(answer))
    }
}

pub(super) fn fault(cause: impl std::fmt::Display) -> StoreError {
    StoreError(cause.to_string())
}
