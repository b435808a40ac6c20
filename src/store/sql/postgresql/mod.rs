//! PostgreSQL, for replicas.

mod pool;
mod settings;
mod tls;

pub(crate) use self::{pool::PostgresPool, settings::is_connection_string};
