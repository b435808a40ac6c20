//! What a call sets out to do, from its name, its description and its arguments.

mod description;
pub(super) mod generic;
pub(super) mod http;
pub(super) mod name;
pub(super) mod payment;
mod request;
pub(super) mod script;
pub(super) mod statements;
mod summary;

pub(super) use self::generic::read;
pub(crate) use self::summary::Purpose;
