//! The call gate: policy before a tool runs, and a receipt after.
//!
//! Each step consumes the one before. [`admit`] takes a `ProposedCall` through `InterpretedCall` and `ReservedCall` to
//! `Permitted`, or stops it. `Permitted` commits its reservation and becomes an [`OpenCall`], which ends as
//! [`Finished`]. A drop before the commit gives everything back, and one after it leaves the outcome unknown.

mod admit;
mod error;
mod gate;
mod open;
pub(super) mod resume;
pub(super) mod settle;
mod tool;

pub(crate) use self::open::run_admitted;
pub use self::{
    error::CallError,
    gate::CallGate,
    open::{Finished, OpenCall},
    resume::{Approvals, ApprovedCall},
    settle::SettleError,
    tool::Tool,
};
