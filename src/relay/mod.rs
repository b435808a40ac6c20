//! What the proxy and the MCP gate share: serving, forwarding, and identity from headers.

mod forward;
mod identity;
mod serve;

pub(crate) use self::{
    forward::{Unreached, Upstream, problem},
    identity::TrustedHeaders,
    serve::{announce, bind, serve, shutdown_signal},
};
