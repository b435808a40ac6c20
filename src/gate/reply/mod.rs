//! Judging a reply, and what its client is told.
//!
//! A [`Decoded`] reply is [`Assessed`], and then [`Recorded`]. Only that makes a [`Delivery`], and one that is dropped
//! before it does gives back what the reply's calls had reserved.

mod approvals;
mod assess;
mod deliver;
mod wording;

pub(super) use self::{
    assess::{Assessed, Decoded},
    deliver::{Delivery, Keep, Recorded, Refused},
    wording::{POLL_PARAMETER, Ticket, Wording},
};
