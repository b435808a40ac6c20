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

/// As long as the model SDKs wait.
pub(crate) const DEFAULT_IDLE_TIME: std::time::Duration = std::time::Duration::from_secs(600);
