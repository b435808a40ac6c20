//! HTTP for the binary: serving, forwarding, posting, and identity from headers.

mod forward;
mod identity;
mod idle;
mod poster;
mod serve;

pub(crate) use self::{
    forward::Upstream,
    identity::TrustedHeaders,
    poster::Poster,
    serve::{announce, bind, is_local_origin, serve, shutdown_signal},
};
