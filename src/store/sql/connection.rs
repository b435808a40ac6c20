//! The little that differs between the databases.

use tokio::sync::oneshot;

use crate::store::{Entry, StoreError, StoreFuture, StoreResult};

#[derive(Clone, Copy)]
pub(crate) enum Param<'a> {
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

#[derive(Clone)]
pub(crate) enum Cell {
    Text(String),
    Number(Option<i64>),
    Bytes(Vec<u8>),
}

/// Its columns are taken in order. One of the wrong type, which only tampering makes, reads as empty.
pub(crate) struct Row(pub std::vec::IntoIter<Cell>);

impl Row {
    pub(super) fn bytes(&mut self) -> Vec<u8> {
        if let Some(Cell::Bytes(bytes)) = self.0.next() { bytes } else { Vec::new() }
    }

    pub(super) fn text(&mut self) -> String {
        if let Some(Cell::Text(text)) = self.0.next() { text } else { String::new() }
    }

    /// Null reads as zero.
    pub(super) fn number(&mut self) -> i64 {
        if let Some(Cell::Number(Some(number))) = self.0.next() { number } else { 0 }
    }
}

/// Parameters are written `$1`, `$2` and so on, and first appear in that order.
pub(crate) trait Connection {
    async fn script(&mut self, sql: &str) -> StoreResult<()>;

    /// Returns how many rows changed.
    async fn execute(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult<u64>;

    async fn query(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult<Vec<Row>>;

    /// Starts a transaction that writes.
    async fn begin(&mut self) -> StoreResult<()>;

    /// Starts a transaction that reads the store as of one moment.
    #[cfg(feature = "cli")]
    async fn begin_snapshot(&mut self) -> StoreResult<()>;

    /// Keeps other transactions that lock `name` waiting until this one ends.
    async fn lock(&mut self, name: &str) -> StoreResult<()>;

    async fn has_schema(&mut self) -> StoreResult<bool>;

    /// Sets the database up for use, once it is known to be ours.
    async fn configure(&mut self) {}

    /// Notes, somewhere outside the database if there is such a place, that it has this entry.
    fn witness(&self, _: &Entry) {}

    /// Whether the database lacks the entry that was last witnessed.
    async fn has_gone_back(&mut self) -> StoreResult<bool> {
        Ok(false)
    }

    fn forget_witness(&self) {}

    async fn consolidate(&mut self) -> StoreResult<()> {
        Ok(())
    }

    async fn first_row(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult<Option<Row>> {
        Ok(self.query(sql, params).await?.into_iter().next())
    }

    /// Commits if `work` gives `Some`.
    async fn transaction<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut Self) -> StoreResult<Option<T>>,
    ) -> StoreResult<Option<T>> {
        self.begin().await?;
        let done = match work(self).await {
            Ok(Some(done)) => self.script("COMMIT").await.map(|()| Some(done)),
            other => other,
        };
        if !matches!(done, Ok(Some(_))) {
            drop(self.script("ROLLBACK").await);
        }
        done
    }
}

/// What a job does, which decides where it runs and for how long.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Job {
    Read,
    Write,
    /// A migration or a copy, which takes as long as it takes.
    Maintenance,
}

/// Connections, and the threads that use them. The threads end with the pool.
pub(crate) trait Pool: Send + Sync + 'static {
    type Connection: Connection;

    /// Starts `work`. It is tried again only where it is certain to have changed nothing.
    fn run<T: Send + 'static>(
        &self,
        job: Job,
        work: impl AsyncFn(&mut Self::Connection) -> StoreResult<T> + Send + 'static,
    ) -> StoreFuture<T>;
}

/// How many jobs may wait for a connection. Any more fail at once.
pub(super) const MAX_WAITING_JOBS: usize = 4096;

/// The answer of a job, or an error if the job was given up.
pub(super) fn answer_of<T: Send + 'static>(answer: oneshot::Receiver<StoreResult<T>>) -> StoreFuture<T> {
    Box::pin(async {
        answer
            .await
            .unwrap_or_else(|_| Err(StoreError::new("the database is not keeping up with its requests")))
    })
}
