//! Judging a reply, and what its client is told.
//!
//! A [`Decoded`] reply is [`Assessed`], and then [`Recorded`]. Only that makes a [`Delivery`], and one that is dropped
//! before it does gives back what the reply's calls had reserved.

mod approvals;
mod assess;
mod deliver;
mod partial;
mod repeats;
#[cfg(feature = "cli")]
mod waiting;
mod wording;

pub(super) use self::{
    assess::{Assessed, Decoded},
    deliver::{Allowed, Delivery, KeepForApproval, Recorded, Refused},
    partial::Editable,
    wording::{POLL_PARAMETER, Ticket, Wording},
};
