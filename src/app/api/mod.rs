//! The decision API: the gate over HTTP, for agents in any language. `openapi.yaml` describes it.

mod calls;
mod input;
mod litellm;
mod replies;
mod server;
mod settlements;
mod stripe;

pub(crate) use self::server::{Secrets, run};
