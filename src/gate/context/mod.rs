//! What is known during one request.

mod call_log;
mod history;
mod identity;
pub(crate) mod merge;
mod request;

pub(crate) use self::identity::Origin;
pub(super) use self::{
    call_log::GatedCall,
    merge::Combined,
    request::{Context, Past},
};
