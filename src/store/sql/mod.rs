//! The store on a database. The SQL is the same for SQLite and PostgreSQL.

#[cfg(feature = "cli")]
pub(crate) mod backup;
mod connection;
mod counters;
mod database;
mod documents;
mod entries;
mod index;
#[cfg(feature = "postgres")]
pub(crate) mod postgresql;
mod records;
pub(crate) mod schema;
mod seal;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;

pub(crate) use self::database::Database;
