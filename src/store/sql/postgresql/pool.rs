//! The connections, on a thread with a runtime of their own, so that the store works with or without the host's.

use std::{error::Error, sync::Arc, time::Duration};

use deadpool_postgres::{Client, Hook, HookError, Manager, PoolError};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot},
    task::{LocalSet, spawn_local},
    time::{Instant, sleep, timeout_at},
};
use tokio_postgres::{
    error::SqlState,
    types::{ToSql, Type},
};

use super::{settings::Settings, tls};
use crate::store::{
    Access, StoreError, StoreFuture, StoreResult,
    sql::connection::{Cell, Connection, Job, MAX_WAITING_JOBS, Param, Pool, Row, answer_of},
};

const CONNECTIONS: usize = 8;
/// For a whole job: waiting for a connection, connecting, and every statement.
const JOB_TIME: Duration = Duration::from_secs(10);
/// How soon a server that had no connection to spare is asked for another.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// A replica that freezes in a transaction must not keep a counter locked for the others.
const SESSION: &str = "SET lock_timeout = '10s'; SET idle_in_transaction_session_timeout = '10s'";

type Task = Box<dyn FnOnce(Connections) + Send>;

#[derive(Clone)]
struct Connections {
    pool: deadpool_postgres::Pool,
    /// One for each connection that the server may be willing to give.
    slots: Arc<Semaphore>,
}

pub(crate) struct PostgresPool {
    tasks: mpsc::UnboundedSender<Task>,
    /// One permit for each job that may be waiting or running.
    room: Arc<Semaphore>,
}

impl PostgresPool {
    pub(crate) fn start(connection_string: &str, access: Access) -> StoreResult<Self> {
        let settings = Settings::read(connection_string, |name| std::env::var(name).ok())?;
        let config = settings.config(access)?;
        let manager = Manager::new(config.clone(), tls::connector(&settings, config.get_ssl_mode())?);
        let set_up = Hook::async_fn(|client, _| {
            Box::pin(async { client.batch_execute(SESSION).await.map_err(HookError::Backend) })
        });
        let pool = deadpool_postgres::Pool::builder(manager).max_size(CONNECTIONS).post_create(set_up);
        let connections = Connections {
            pool: pool.build().map_err(StoreError::new)?,
            slots: Arc::new(Semaphore::new(CONNECTIONS)),
        };
        let (tasks, mut queue) = mpsc::unbounded_channel::<Task>();
        let serve = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let jobs = LocalSet::new();
            jobs.spawn_local(async move {
                while let Some(task) = queue.recv().await {
                    task(connections.clone());
                }
            });
            runtime.block_on(jobs);
            std::io::Result::Ok(())
        };
        std::thread::Builder::new()
            .name("receipts-store".to_owned())
            .spawn(serve)
            .map_err(StoreError::new)?;
        Ok(Self { tasks, room: Arc::new(Semaphore::new(MAX_WAITING_JOBS)) })
    }
}

impl Pool for PostgresPool {
    type Connection = Postgres;

    fn run<T: Send + 'static>(
        &self,
        job: Job,
        work: impl AsyncFn(&mut Postgres) -> StoreResult<T> + Send + 'static,
    ) -> StoreFuture<T> {
        let (reply, answer) = oneshot::channel();
        if let Ok(permit) = Arc::clone(&self.room).try_acquire_owned() {
            drop(self.tasks.send(Box::new(move |connections| {
                spawn_local(async move {
                    drop(reply.send(run_on_the_primary(&connections, job, work).await));
                    drop(permit);
                });
            })));
        }
        answer_of(answer)
    }
}

/// After a failover the pool's connections lead to a server that no longer writes. New ones find the one that does.
async fn run_on_the_primary<T>(
    connections: &Connections,
    job: Job,
    work: impl AsyncFn(&mut Postgres) -> StoreResult<T>,
) -> StoreResult<T> {
    let deadline = Instant::now() + JOB_TIME;
    let too_late = |_| StoreError::new("the database did not answer in time");
    let mut may_retry = true;
    loop {
        let (_slot, client) = timeout_at(deadline, connect(connections)).await.map_err(too_late)??;
        let mut connection = Postgres { client, is_read_only: false };
        let done = match job {
            Job::Maintenance => Ok(work(&mut connection).await),
            Job::Read | Job::Write => timeout_at(deadline, work(&mut connection)).await,
        };
        if done.is_ok() && !connection.is_read_only {
            return done.map_err(too_late)?;
        }
        // Closing the connection also rolls back whatever it had begun.
        drop(Client::take(connection.client));
        connections.pool.retain(|_, _| false);
        if done.is_err() || !std::mem::take(&mut may_retry) {
            return done.map_err(too_late)?;
        }
    }
}

/// While the server has no connection to spare, it waits for one of those that the pool has.
async fn connect(Connections { pool, slots }: &Connections) -> StoreResult<(OwnedSemaphorePermit, Client)> {
    loop {
        let slot = Arc::clone(slots).acquire_owned().await.map_err(StoreError::new)?;
        match pool.get().await {
            Ok(client) => return Ok((slot, client)),
            // Each refusal costs the server a process, so the slot rests.
            Err(PoolError::Backend(error)) if error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS) => {
                spawn_local(async {
                    sleep(LOOK_AGAIN).await;
                    drop(slot);
                });
            }
            Err(PoolError::Backend(error)) => return Err(explain(&error)),
            Err(error) => return Err(StoreError::new(error)),
        }
    }
}

fn explain(error: &tokio_postgres::Error) -> StoreError {
    // The detail of a database's error can quote a row.
    if let Some(error) = error.as_db_error() {
        return StoreError::new(error.message());
    }
    let causes = std::iter::successors(Some(error as &dyn Error), |error| (*error).source());
    StoreError(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

pub(crate) struct Postgres {
    client: Client,
    /// Whether the server has refused a write because it is a standby.
    is_read_only: bool,
}

impl Postgres {
    fn checked<T>(&mut self, done: Result<T, tokio_postgres::Error>) -> StoreResult<T> {
        done.map_err(|error| {
            self.is_read_only |= error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION);
            explain(&error)
        })
    }

    async fn prepare(&mut self, sql: &str) -> StoreResult<tokio_postgres::Statement> {
        let prepared = self.client.prepare_cached(sql).await;
        self.checked(prepared)
    }
}

fn bound<'a>(params: &'a [Param<'a>]) -> Vec<&'a (dyn ToSql + Sync)> {
    let bound = params.iter().map(|param| -> &(dyn ToSql + Sync) {
        match param {
            Param::Text(text) => text,
            Param::Number(number) => number,
            Param::Bytes(bytes) => bytes,
        }
    });
    bound.collect()
}

fn cells(row: &tokio_postgres::Row) -> Row {
    let cells = row.columns().iter().enumerate().map(|(at, column)| match *column.type_() {
        Type::INT8 => Cell::Number(row.try_get(at).unwrap_or_default()),
        Type::BYTEA => Cell::Bytes(row.try_get(at).unwrap_or_default()),
        _ => Cell::Text(row.try_get(at).unwrap_or_default()),
    });
    Row(cells.collect::<Vec<_>>().into_iter())
}

impl Connection for Postgres {
    async fn script(&mut self, sql: &str) -> StoreResult<()> {
        let done = self.client.batch_execute(sql).await;
        self.checked(done)
    }

    async fn execute(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult<u64> {
        let statement = self.prepare(sql).await?;
        let done = self.client.execute(&statement, &bound(params)).await;
        self.checked(done)
    }

    async fn query(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult<Vec<Row>> {
        let statement = self.prepare(sql).await?;
        let rows = self.client.query(&statement, &bound(params)).await;
        Ok(self.checked(rows)?.iter().map(cells).collect())
    }

    // Each statement must see what was committed while it waited for a lock.
    async fn begin(&mut self) -> StoreResult<()> {
        self.script("BEGIN ISOLATION LEVEL READ COMMITTED").await
    }

    #[cfg(feature = "cli")]
    async fn begin_snapshot(&mut self) -> StoreResult<()> {
        self.script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await
    }

    async fn lock(&mut self, name: &str) -> StoreResult<()> {
        self.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", &[Param::Text(name)])
            .await
            .map(drop)
    }

    async fn has_schema(&mut self) -> StoreResult<bool> {
        let sql = "SELECT tablename::text FROM pg_tables \
            WHERE tablename = 'receipts_schema' AND schemaname = ANY (current_schemas(false))";
        Ok(self.first_row(sql, &[]).await?.is_some())
    }
}
