//! The actix-web adapter. It runs the same code as the tower layer, with heads and bodies converted.

mod convert;
mod middleware;
#[cfg(feature = "review")]
mod review;

use std::future::{Ready, ready};

use actix_web::{FromRequest, HttpMessage, HttpRequest, dev::Payload, error::ErrorInternalServerError};

pub use self::middleware::{ReceiptMiddleware, ReceiptMiddlewareService};
#[cfg(feature = "review")]
pub use self::review::review_scope;
use crate::gate::CallGate;

impl FromRequest for CallGate {
    type Error = actix_web::Error;
    type Future = Ready<Result<Self, Self::Error>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let extensions = request.extensions();
        // Authentication may be mounted inside the middleware.
        let calls = extensions.get::<Self>().map(|calls| calls.extracted(extensions.get(), extensions.get()));
        let missing = || {
            ErrorInternalServerError(
                "this route takes a `CallGate`, so it must be under a `ReceiptMiddleware`",
            )
        };
        ready(calls.ok_or_else(missing))
    }
}
