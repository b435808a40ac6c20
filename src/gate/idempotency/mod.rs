//! A repeated `Idempotency-Key` gets the first response again, and does not run the agent.

mod key;
mod lease;
mod stored;

pub(super) use self::{
    key::{Key, Lookup, credentials},
    lease::{KeyLease, Recording, RequestDigest},
    stored::reused,
};
