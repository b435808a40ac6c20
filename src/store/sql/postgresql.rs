//! PostgreSQL, for replicas.

use std::{collections::HashMap, error::Error, sync::Arc, time::Duration};

use postgres::{
    Client, Config, Statement,
    config::{Host, SslMode},
    error::Severity,
    types::{ToSql, Type},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    Database,
    connection::{Cell, Connect, Connection, Outcome, Param, Pool, Row, fault},
};
use crate::{receipt::Keyring, store::StoreError};

const CONNECTIONS: usize = 8;
const CONNECT_TIME: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(15);
/// A replica that freezes in a transaction must not keep a counter locked for the others.
const SESSION: &str = "SET statement_timeout = '30s'; SET lock_timeout = '10s'; SET idle_in_transaction_session_timeout = '10s'";

struct Postgres {
    client: Client,
    statements: HashMap<&'static str, Statement>,
    is_broken: bool,
}

pub(crate) fn open(url: &str, keys: &Keyring) -> Outcome<Database> {
    let (config, tls) = settings(url)?;
    let connect: Connect = Arc::new(move || {
        let mut client = config.connect(tls.clone()).map_err(|error| explain(&error))?;
        client.batch_execute(SESSION).map_err(|error| explain(&error))?;
        Ok(Box::new(Postgres { client, statements: HashMap::new(), is_broken: false }))
    });
    let pool = Pool::start(CONNECTIONS, &connect)?;
    Database::open(pool.clone(), pool, keys)
}

/// TLS is always verified, and is the default for every host but this machine.
fn settings(url: &str) -> Outcome<(Config, MakeRustlsConnect)> {
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let (ours, theirs): (Vec<&str>, Vec<&str>) = query
        .split('&')
        .filter(|pair| !pair.is_empty())
        .partition(|pair| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert="));
    let given = |name: &str| ours.iter().find_map(|pair| pair.strip_prefix(name));
    let mut config: Config =
        format!("{base}?{}", theirs.join("&")).parse().map_err(|error| explain(&error))?;
    let is_local = |host: &Host| !matches!(host, Host::Tcp(name) if name != "localhost" && !name.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback()));
    let mode = match given("sslmode=") {
        None if config.get_hosts().iter().all(is_local) && given("sslrootcert=").is_none() => {
            SslMode::Disable
        }
        None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some("disable") => SslMode::Disable,
        Some(_) => return Err(fault("`sslmode` must be disable, require, verify-ca or verify-full")),
    };
    config.ssl_mode(mode).tcp_user_timeout(SILENCE).keepalives_idle(SILENCE);
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIME);
    }
    if let Some(password) = std::env::var("PGPASSWORD").ok().filter(|_| config.get_password().is_none()) {
        config.password(password);
    }
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(match given("sslrootcert=").filter(|path| *path != "system") {
        Some(path) => CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|error| fault(format!("{path}: {error}")))?,
        None if mode == SslMode::Disable => Vec::new(),
        None => rustls_native_certs::load_native_certs().certs,
    });
    #[allow(deprecated, reason = "ring needs only a C compiler; it lacks post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(fault)?;
    Ok((config, MakeRustlsConnect::new(tls.with_root_certificates(roots).with_no_client_auth())))
}

fn explain(error: &postgres::Error) -> StoreError {
    let causes = std::iter::successors(Some(error as &dyn Error), |error| (*error).source());
    // The detail of a database's error can quote a row.
    error.as_db_error().map_or_else(
        || fault(causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")),
        |error| fault(error.message()),
    )
}

impl Postgres {
    fn checked<T>(&mut self, done: Result<T, postgres::Error>) -> Outcome<T> {
        done.map_err(|error| {
            self.is_broken |=
                error.as_db_error().is_none_or(|error| error.parsed_severity() != Some(Severity::Error));
            explain(&error)
        })
    }

    fn prepared<T>(
        &mut self,
        sql: &'static str,
        params: &[Param<'_>],
        run: impl FnOnce(&mut Client, &Statement, &[&(dyn ToSql + Sync)]) -> Result<T, postgres::Error>,
    ) -> Outcome<T> {
        let params = params.iter().map(|param| -> &(dyn ToSql + Sync) {
            match param {
                Param::Text(text) => text,
                Param::Number(number) => number,
                Param::Bytes(bytes) => bytes,
            }
        });
        let statement = self.statements.get(sql).cloned().map_or_else(|| self.client.prepare(sql), Ok);
        let done = statement.and_then(|statement| {
            run(
                &mut self.client,
                self.statements.entry(sql).or_insert(statement),
                &params.collect::<Vec<_>>(),
            )
        });
        self.checked(done)
    }
}

impl Connection for Postgres {
    fn script(&mut self, sql: &str) -> Outcome<()> {
        let done = self.client.batch_execute(sql);
        self.checked(done)
    }

    fn execute(&mut self, sql: &'static str, params: &[Param<'_>]) -> Outcome<u64> {
        self.prepared(sql, params, |client, statement, params| client.execute(statement, params))
    }

    fn query(&mut self, sql: &'static str, params: &[Param<'_>]) -> Outcome<Vec<Row>> {
        let read = |row: &postgres::Row| {
            let cells = row.columns().iter().enumerate().map(|(at, column)| match *column.type_() {
                Type::INT8 => Cell::Number(row.try_get(at).unwrap_or_default()),
                Type::BYTEA => Cell::Bytes(row.try_get(at).unwrap_or_default()),
                _ => Cell::Bytes(row.try_get::<_, String>(at).unwrap_or_default().into_bytes()),
            });
            Row(cells.collect::<Vec<_>>().into_iter())
        };
        Ok(self
            .prepared(sql, params, |client, statement, params| client.query(statement, params))?
            .iter()
            .map(read)
            .collect())
    }

    // Each statement must see what was committed while it waited for a lock.
    fn begin(&mut self) -> Outcome<()> {
        self.script("BEGIN ISOLATION LEVEL READ COMMITTED")
    }

    fn lock(&mut self, name: &str) -> Outcome<()> {
        self.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", &[Param::Text(name)]).map(drop)
    }

    fn has_schema(&mut self) -> Outcome<bool> {
        let sql = "SELECT tablename::text FROM pg_tables WHERE tablename = 'receipts_schema' AND schemaname = ANY (current_schemas(false))";
        Ok(!self.query(sql, &[])?.is_empty())
    }

    fn is_broken(&self) -> bool {
        self.is_broken || self.client.is_closed()
    }
}
