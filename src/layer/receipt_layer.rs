use std::{fmt, sync::Arc};

use http::request::Parts;

use crate::{
    gate::{Gate, Mode},
    types::{Caller, ConversationId},
};

type Lookup<T> = Option<Arc<dyn Fn(&Parts) -> Option<T> + Send + Sync>>;

/// Checks every reply that the inner service sends.
///
/// Mount it inside compression and outside timeouts. When layers are nested, the one nearest to the handler
/// decides, so a route can have its own mode.
///
/// ```
/// use http::{Request, Response, StatusCode};
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_receipts::{Gate, ReceiptLayer};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let agent = ServiceBuilder::new()
///     .layer(ReceiptLayer::new(Gate::builder().build()?))
///     .service_fn(|_| async { Ok::<_, http::Error>(Response::new("I've issued your refund.".to_owned())) });
///
/// let response = agent.oneshot(Request::new("Please refund me.".to_owned())).await?;
/// assert_eq!(response.status(), StatusCode::UNPROCESSABLE_ENTITY);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct ReceiptLayer {
    pub(super) gate: Gate,
    pub(super) mode: Mode,
    pub(super) caller: Lookup<Caller>,
    pub(super) conversation: Lookup<ConversationId>,
}

impl ReceiptLayer {
    /// A layer in the gate's mode.
    pub fn new(gate: Gate) -> Self {
        Self { mode: gate.mode(), gate, caller: None, conversation: None }
    }

    /// Sets the mode for the routes under this layer.
    #[must_use]
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = mode;
        self
    }

    /// Finds the caller when the request has no [`Caller`] extension. Use only what you have authenticated.
    #[must_use]
    pub fn caller(mut self, find: impl Fn(&Parts) -> Option<Caller> + Send + Sync + 'static) -> Self {
        self.caller = Some(Arc::new(find));
        self
    }

    /// Finds the conversation when the request has no [`ConversationId`] extension.
    #[must_use]
    pub fn conversation(
        mut self,
        find: impl Fn(&Parts) -> Option<ConversationId> + Send + Sync + 'static,
    ) -> Self {
        self.conversation = Some(Arc::new(find));
        self
    }
}

impl fmt::Debug for ReceiptLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReceiptLayer")
            .field("gate", &self.gate)
            .field("mode", &self.mode)
            .finish_non_exhaustive()
    }
}
