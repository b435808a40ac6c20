//! What is known during one request.

mod call_log;
mod history;
mod identity;
pub(crate) mod merge;
mod request;
mod trace;

pub(super) use self::{
    call_log::GatedCall,
    merge::Combined,
    request::{Context, EarlierEvidence},
};
pub(crate) use self::{identity::Origin, trace::Trace};
