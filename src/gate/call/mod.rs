//! The call gate: policy before a tool runs, and a receipt after.
//!
//! Each step consumes the one before. [`admit`] takes a `ProposedCall` through `InterpretedCall` and `ReservedCall` to
//! `Permitted`, or stops it. `Permitted` commits its reservation and becomes an [`OpenCall`], which ends as
//! [`Finished`]. A drop before the commit gives everything back, and one after it leaves the outcome unknown.

mod admit;
#[cfg(feature = "cli")]
mod detached;
mod error;
mod gate;
#[cfg(feature = "cli")]
mod headless;
mod open;
pub(crate) mod reply;
pub(super) mod resume;
mod tool;

pub(crate) use self::open::run_admitted;
#[cfg(feature = "cli")]
pub(crate) use self::{
    detached::{Report, ReportError, Reported},
    reply::Answered,
};
pub use self::{
    error::CallError,
    gate::CallGate,
    open::{Finished, OpenCall},
    resume::{Approvals, ApprovedCall},
    tool::Tool,
};
