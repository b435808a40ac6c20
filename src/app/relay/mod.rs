//! HTTP for the binary: serving, forwarding, posting, and identity from headers.

pub(crate) mod admin;
mod forward;
mod identity;
mod idle;
mod limits;
mod poster;
pub(crate) mod redirect;
mod serve;
pub(crate) mod sigv4;

pub(crate) use self::{
    forward::Upstream,
    identity::TrustedHeaders,
    limits::Limits,
    poster::Poster,
    serve::{DRAIN_TIME, announce, bind, finish, is_local_origin, serve, shutdown_signal},
};
