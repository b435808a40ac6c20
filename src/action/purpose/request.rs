//! An HTTP request that a call makes.

use serde_json::Value;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    /// In capitals.
    pub method: String,
    pub url: String,
    pub body: Value,
}
