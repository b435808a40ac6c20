//! The tower adapter.

#[cfg(feature = "axum")]
mod extract;
mod future;
mod receipt_layer;
mod service;
mod tool;

#[cfg(feature = "axum")]
pub use self::extract::MissingLayer;
pub use self::{
    future::ResponseFuture,
    receipt_layer::ReceiptLayer,
    service::ReceiptService,
    tool::{ToolLayer, ToolService},
};
