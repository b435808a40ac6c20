//! Bodies that go out as they come: guarded, or in shadow only observed.

mod guard;
mod guarded;
mod judge;
mod observed;

pub(super) use self::{guarded::Guarded, judge::StreamJudge, observed::Observed};
