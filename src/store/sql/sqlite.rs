//! SQLite, for one machine. Several processes may share the file.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    time::{Duration, Instant},
};

use pollster::block_on;
use rusqlite::{OpenFlags, ToSql, params_from_iter, types::ValueRef};
use serde_json::json;
use tokio::sync::oneshot;

use super::connection::{Cell, Connection, Job, MAX_WAITING_JOBS, Param, Pool, Row, answer_of};
use crate::{
    files::{Readers, create_private, identity, replace_file},
    store::{Access, Entry, StoreError, StoreFuture, StoreResult},
    types::lock,
};

/// How long a job waits for its connection, and then for another process's transaction.
const BUSY_TIME: Duration = Duration::from_secs(10);
const READERS: usize = 2;

pub(crate) struct Sqlite {
    connection: rusqlite::Connection,
    path: PathBuf,
    /// Of the file that it was opened on.
    identity: Option<(u64, u64)>,
}

impl Sqlite {
    pub(super) fn connect(path: &Path, access: Access) -> StoreResult<Self> {
        let path = std::path::absolute(path).map_err(StoreError::new)?;
        let connection = match (open(&path, ""), access) {
            // Readers share a `-shm` file, which cannot be made in a read-only folder. Without a `-wal`, nobody writes.
            (Err(_), Access::ReadOnly | Access::LedgerOnly) if !sibling(&path, "-wal").exists() => {
                open(&path, "?immutable=1")
            }
            (opened, _) => opened,
        };
        Ok(Self { connection: connection.map_err(StoreError::new)?, identity: identity(&path), path })
    }

    /// Names the latest change to a hold. It is outside the database, so putting an old copy back leaves it alone.
    fn witness_file(&self) -> PathBuf {
        self.path.with_added_extension("latest")
    }
}

fn sibling(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn open(path: &Path, options: &str) -> rusqlite::Result<rusqlite::Connection> {
    let name = if options.is_empty() {
        path.to_owned()
    } else {
        let escaped = path.to_string_lossy().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
        format!("file:{escaped}{options}").into()
    };
    let connection =
        rusqlite::Connection::open_with_flags(name, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
    connection.busy_timeout(BUSY_TIME)?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")?;
    Ok(connection)
}

fn bound<'a>(params: &'a [Param<'a>]) -> impl rusqlite::Params + 'a {
    params_from_iter(params.iter().map(|param| -> &dyn ToSql {
        match param {
            Param::Text(text) => text,
            Param::Number(number) => number,
            Param::Bytes(bytes) => bytes,
        }
    }))
}

impl Connection for Sqlite {
    async fn script(&mut self, sql: &str) -> StoreResult<()> {
        self.connection.execute_batch(sql).map_err(StoreError::new)
    }

    async fn execute(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult<u64> {
        let mut statement = self.connection.prepare_cached(sql).map_err(StoreError::new)?;
        statement.execute(bound(params)).map(|rows| rows as u64).map_err(StoreError::new)
    }

    async fn query(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult<Vec<Row>> {
        let mut statement = self.connection.prepare_cached(sql).map_err(StoreError::new)?;
        let columns = statement.column_count();
        let cell = |value: ValueRef<'_>| match value {
            ValueRef::Text(bytes) => Cell::Text(String::from_utf8_lossy(bytes).into_owned()),
            ValueRef::Blob(bytes) => Cell::Bytes(bytes.to_vec()),
            other => Cell::Number(other.as_i64().ok()),
        };
        let read = |row: &rusqlite::Row<'_>| {
            (0..columns).map(|column| row.get_ref(column).map(cell)).collect::<Result<Vec<_>, _>>()
        };
        let rows = statement.query_map(bound(params), read).map_err(StoreError::new)?;
        rows.map(|cells| Ok(Row(cells.map_err(StoreError::new)?.into_iter()))).collect()
    }

    async fn begin(&mut self) -> StoreResult<()> {
        // SQLite would go on writing into a file that nobody can open again.
        if identity(&self.path) != self.identity {
            let cause =
                "the store's file has been deleted or replaced; restart to open the one that is there now";
            return Err(StoreError::new(cause));
        }
        self.script("BEGIN IMMEDIATE").await
    }

    #[cfg(feature = "cli")]
    async fn begin_snapshot(&mut self) -> StoreResult<()> {
        self.script("BEGIN").await
    }

    // A transaction has the whole file already.
    async fn lock(&mut self, _: &str) -> StoreResult<()> {
        Ok(())
    }

    async fn has_schema(&mut self) -> StoreResult<bool> {
        Ok(self
            .first_row("SELECT name FROM sqlite_master WHERE name = 'receipts_schema'", &[])
            .await?
            .is_some())
    }

    // It fails if another process is doing the same.
    async fn configure(&mut self) {
        drop(self.script("PRAGMA journal_mode = WAL").await);
    }

    async fn consolidate(&mut self) -> StoreResult<()> {
        let row = self.first_row("PRAGMA wal_checkpoint(TRUNCATE)", &[]).await?;
        let is_busy = row.is_some_and(|mut row| row.number() != 0);
        if is_busy {
            Err(StoreError::new("another process keeps the store's `-wal` file in use"))
        } else {
            Ok(())
        }
    }

    fn witness(&self, entry: &Entry) {
        if let Err(error) =
            replace_file(&self.witness_file(), &json!([entry.chain, entry.seq]).to_string(), Readers::Owner)
        {
            tracing::warn!(target: "tower_receipts", %error, "the store's `.latest` file cannot be written");
        }
    }

    async fn has_gone_back(&mut self) -> StoreResult<bool> {
        let Ok(witnessed) = std::fs::read(self.witness_file()) else { return Ok(false) };
        let Ok((chain, seq)) = serde_json::from_slice::<(String, i64)>(&witnessed) else { return Ok(false) };
        let sql = "SELECT seq FROM receipts_ledger WHERE chain = $1 AND seq = $2";
        Ok(self.first_row(sql, &[(&chain).into(), seq.into()]).await?.is_none())
    }

    fn forget_witness(&self) {
        drop(std::fs::remove_file(self.witness_file()));
    }
}

type Task = Box<dyn FnOnce(&mut Sqlite) + Send>;

/// One thread that writes and a few that read, each with a connection.
pub(crate) struct SqlitePool {
    writer: SyncSender<Task>,
    readers: SyncSender<Task>,
}

impl SqlitePool {
    pub(crate) fn start(path: &Path, access: Access) -> StoreResult<Self> {
        // Closing any handle to the file drops the process's locks on it, so one that exists is left alone.
        if access == Access::ReadWrite {
            drop(create_private(path));
        }
        let threads = |count| {
            let (sender, receiver) = sync_channel(MAX_WAITING_JOBS);
            let receiver = Arc::new(Mutex::new(receiver));
            for _ in 0..count {
                let connection = Sqlite::connect(path, access)?;
                let receiver = Arc::clone(&receiver);
                let thread = std::thread::Builder::new().name("receipts-store".to_owned());
                thread.spawn(move || serve(connection, &receiver)).map_err(StoreError::new)?;
            }
            StoreResult::Ok(sender)
        };
        Ok(Self { writer: threads(1)?, readers: threads(READERS)? })
    }
}

fn serve(mut connection: Sqlite, tasks: &Mutex<Receiver<Task>>) {
    let next = || lock(tasks).recv().ok();
    while let Some(task) = next() {
        task(&mut connection);
    }
}

impl Pool for SqlitePool {
    type Connection = Sqlite;

    fn run<T: Send + 'static>(
        &self,
        job: Job,
        work: impl AsyncFn(&mut Sqlite) -> StoreResult<T> + Send + 'static,
    ) -> StoreFuture<T> {
        let (reply, answer) = oneshot::channel();
        let queued = Instant::now();
        let task = move |connection: &mut Sqlite| {
            if queued.elapsed() < BUSY_TIME {
                drop(reply.send(block_on(work(connection))));
            }
        };
        drop(if job == Job::Read { &self.readers } else { &self.writer }.try_send(Box::new(task)));
        answer_of(answer)
    }
}
