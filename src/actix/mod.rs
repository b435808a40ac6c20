//! Middleware for [actix-web](https://docs.rs/actix-web).
//!
//! [`ReceiptMiddleware`] runs the same checks as the tower [`ReceiptLayer`](crate::ReceiptLayer), and a handler under
//! it takes a [`CallGate`] as an extractor. With the `review` feature, `review_scope` serves the review pages.
//!
//! - Build the [`Gate`](crate::Gate) outside `HttpServer::new`, so that all workers share it.
//! - Call `.wrap` with this middleware before you call it with `Compress`, so that the gate sees the reply before it
//!   is compressed.
//! - Take the caller from your authentication, with [`ReceiptMiddleware::caller`] or a [`Caller`](crate::Caller) in
//!   the request's extensions.
//!
//! # Example
//!
//! ```
//! use actix_web::{App, http::StatusCode, test, web};
//! use serde_json::json;
//! use tower_receipts::{CallGate, Gate, actix::ReceiptMiddleware};
//!
//! async fn honest(calls: CallGate) -> &'static str {
//!     let refund = || async { Ok::<_, std::io::Error>(json!({ "id": "re_1" })) };
//!     match calls.run("create_refund", &json!({ "amount": 20 }), refund).await {
//!         Ok(_) => "I've refunded $20.",
//!         Err(_) => "I could not refund it.",
//!     }
//! }
//!
//! # #[actix_web::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let app = App::new()
//!     .route("/honest", web::post().to(honest))
//!     .route("/careless", web::post().to(|| async { "I've refunded $20." }))
//!     .wrap(ReceiptMiddleware::new(Gate::builder().build()?));
//! let app = test::init_service(app).await;
//!
//! for (path, status) in [("/honest", StatusCode::OK), ("/careless", StatusCode::UNPROCESSABLE_ENTITY)] {
//!     let response = test::call_service(&app, test::TestRequest::post().uri(path).to_request()).await;
//!     assert_eq!(response.status(), status);
//! }
//! # Ok(())
//! # }
//! ```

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
