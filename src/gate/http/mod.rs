//! One HTTP request on its way through an adapter.
//!
//! An [`Exchange`] is received and then [`Admitted`], unless the gate answers it itself. Once the service has
//! answered, the response goes by [`whole`] or as a stream to its verdict.

mod exchange;
mod poll;
#[cfg(feature = "cli")]
mod repair;
mod request_body;
mod response_body;
mod whole;

#[cfg(feature = "cli")]
pub(super) use self::exchange::client_of;
pub(crate) use self::exchange::{Admission, Admitted, Exchange, RequestHead};
#[cfg(feature = "cli")]
pub(crate) use self::repair::Repair;
pub use self::{request_body::RequestBody, response_body::ResponseBody};
