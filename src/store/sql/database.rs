//! The contract, on a pool of connections.

use std::sync::Arc;

use jiff::Timestamp;
use pollster::block_on;

use super::{
    connection::{Connection, Job, Pool},
    counters,
    documents::{self, Condition},
    entries, index, records, schema,
    seal::Seal,
};
use crate::{
    policy::{CounterIncrement, CounterValue},
    receipt::Keyring,
    store::{
        Access, Bookmark, Chain, Changes, Document, Entry, Posting, Postings, Record, Scan, Scope, Store,
        StoreError, StoreFuture, StoreResult, Which, Write, kind,
    },
};

pub(crate) struct Database<P> {
    pool: P,
    seal: Arc<Seal>,
}

impl<P: Pool> Database<P> {
    /// To write, it first brings the tables up to date. It blocks while it does.
    pub(crate) fn open(pool: P, keys: &Keyring, access: Access) -> StoreResult<Self> {
        let keys = keys.clone();
        let unlock = pool.run(Job::Maintenance, async move |connection| {
            if access == Access::ReadWrite {
                schema::migrate(connection).await?;
                Seal::prepare(connection, &keys).await?;
                connection.configure().await;
            } else if schema::version(connection).await? == 0 {
                return Err(StoreError::new(
                    "the store has no tables, so no gate has written to it; check its path or URL",
                ));
            }
            let seal = match Seal::unlock(connection, &keys).await {
                Err(_) if access == Access::LedgerOnly => Seal::locked(&keys),
                unlocked => unlocked?,
            };
            if access == Access::ReadWrite && connection.has_gone_back().await? {
                let marker = Document { kind: kind::RESTORED, ..Document::default() };
                documents::write(connection, &seal, &marker, Condition::Always).await?;
                connection.forget_witness();
            }
            Ok(seal)
        });
        // The caller may be on a runtime, whose budget for one task must not stall this wait.
        let seal = Arc::new(block_on(tokio::task::unconstrained(unlock))?);
        Ok(Self { pool, seal })
    }

    fn run<T: Send + 'static>(
        &self,
        job: Job,
        work: impl AsyncFn(&mut P::Connection, &Seal) -> StoreResult<T> + Send + 'static,
    ) -> StoreFuture<T> {
        let seal = Arc::clone(&self.seal);
        self.pool.run(job, async move |connection| work(connection, &seal).await)
    }
}

/// Returns whether every write could be made.
async fn write_all(connection: &mut impl Connection, seal: &Seal, writes: &[Write]) -> StoreResult<bool> {
    seal.refresh(connection).await?;
    let serials = records::advance(connection, seal, writes).await?;
    for write in writes {
        let mut has_won = true;
        match write {
            Write::Record(record) => _ = records::write(connection, seal, &serials, record, None).await?,
            Write::Restate { record, replaces } => {
                has_won = records::write(connection, seal, &serials, record, Some(*replaces)).await?;
            }
            Write::Put(document) => {
                _ = documents::write(connection, seal, document, Condition::Always).await?
            }
            Write::Swap { document, replaces } => {
                has_won = documents::write(connection, seal, document, Condition::Version(*replaces)).await?;
            }
            Write::Create(document) => {
                has_won = documents::write(connection, seal, document, Condition::Absent).await?;
            }
            Write::Delete(kind, id) => documents::delete(connection, kind, id).await?,
            Write::Index { hold, ranks } => index::replace(connection, hold, ranks).await?,
            Write::DeleteRecord(id) => records::delete(connection, id).await?,
            Write::Release(call) => counters::release(connection, call).await?,
            Write::Entry(entry) => entries::insert(connection, entry).await?,
            Write::Erase { chain, seq, body } => entries::erase(connection, chain, *seq, body).await?,
            Write::Checkpoint { chain, signed } => entries::checkpoint(connection, chain, signed).await?,
        }
        if !has_won {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The entry that records a change to a hold, if the writes make one.
fn change_of_a_hold(writes: &[Write]) -> Option<&Entry> {
    let changes_a_hold =
        |write: &Write| matches!(write, Write::Swap { document, .. } if document.kind == kind::HOLD);
    writes.iter().skip_while(|write| !changes_a_hold(write)).find_map(|write| match write {
        Write::Entry(entry) => Some(entry),
        _ => None,
    })
}

impl<P: Pool> Store for Database<P> {
    fn is_durable(&self) -> bool {
        true
    }

    #[cfg(feature = "cli")]
    fn is_locked(&self) -> bool {
        self.seal.is_locked()
    }

    fn keyed_hash(&self, text: &str) -> String {
        self.seal.keyed_hash(text)
    }

    fn commit(&self, writes: Vec<Write>) -> StoreFuture<bool> {
        self.run(Job::Write, async move |connection, seal| {
            let committed = connection.transaction(async |connection| {
                Ok(write_all(connection, seal, &writes).await?.then_some(()))
            });
            let is_committed = committed.await?.is_some();
            if is_committed && let Some(entry) = change_of_a_hold(&writes) {
                connection.witness(entry);
            }
            Ok(is_committed)
        })
    }

    fn conversation(&self, scope: &Scope, since: Bookmark) -> StoreFuture<Changes> {
        let scope = scope.clone();
        self.run(Job::Read, async move |connection, seal| {
            records::conversation(connection, seal, &scope, since).await
        })
    }

    fn find(&self, id: &str) -> StoreFuture<Option<Arc<Record>>> {
        let id = id.to_owned();
        self.run(Job::Read, async move |connection, seal| records::find(connection, seal, &id).await)
    }

    fn reserve(
        &self,
        call: &str,
        increments: &[CounterIncrement],
        now: Timestamp,
    ) -> StoreFuture<Vec<CounterValue>> {
        let hashed = |increment: &CounterIncrement| CounterIncrement {
            key: self.keyed_hash(&increment.key),
            subject: increment.subject.as_ref().map(|subject| self.keyed_hash(subject)),
            ..increment.clone()
        };
        let call = call.to_owned();
        let increments = increments.iter().map(hashed).collect::<Vec<_>>();
        let job = if increments.iter().any(|increment| increment.adds) { Job::Write } else { Job::Read };
        self.pool
            .run(job, async move |connection| counters::reserve(connection, &call, &increments, now).await)
    }

    fn documents(&self, kind: &'static str, which: Which, limit: usize) -> StoreFuture<Vec<Document>> {
        self.run(Job::Read, async move |connection, seal| {
            documents::select(connection, seal, kind, &which, limit).await
        })
    }

    fn postings(&self, which: Postings, limit: usize) -> StoreFuture<Vec<Posting>> {
        self.pool.run(Job::Read, async move |connection| index::select(connection, which, limit).await)
    }

    fn entries(&self, scan: Scan, limit: usize) -> StoreFuture<Vec<Entry>> {
        self.pool.run(Job::Read, async move |connection| entries::select(connection, &scan, limit).await)
    }

    fn chains(&self) -> StoreFuture<Vec<Chain>> {
        self.pool.run(Job::Read, async |connection| entries::chains(connection).await)
    }

    fn consolidate(&self) -> StoreFuture<()> {
        self.pool.run(Job::Write, async |connection| connection.consolidate().await)
    }

    #[cfg(feature = "cli")]
    fn change_data_key(&self) -> StoreFuture<()> {
        self.run(Job::Write, async |connection, seal| seal.add_secret(connection).await)
    }

    #[cfg(feature = "cli")]
    fn back_up(&self, file: &std::path::Path) -> StoreFuture<()> {
        let file = file.to_owned();
        self.run(Job::Maintenance, async move |connection, seal| {
            super::backup::back_up(connection, seal, &file).await
        })
    }
}
