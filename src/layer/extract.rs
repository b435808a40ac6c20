//! [`CallGate`] as an axum extractor.

use axum::{
    extract::FromRequestParts,
    response::{IntoResponse, Response},
};
use http::{StatusCode, request::Parts};

use crate::gate::CallGate;

/// The rejection when a handler asks for a [`CallGate`] on a route that has no layer. It answers 500.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("this route takes a `CallGate`, so it must be under a `ReceiptLayer`")]
#[non_exhaustive]
pub struct MissingLayer;

impl IntoResponse for MissingLayer {
    fn into_response(self) -> Response {
        (StatusCode::INTERNAL_SERVER_ERROR, self.to_string()).into_response()
    }
}

impl<S: Sync> FromRequestParts<S> for CallGate {
    type Rejection = MissingLayer;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, MissingLayer> {
        let calls: &Self = parts.extensions.get().ok_or(MissingLayer)?;
        // Authentication may be mounted inside the layer.
        Ok(calls.extracted(parts.extensions.get(), parts.extensions.get()))
    }
}
