use std::{fmt, sync::Arc};

use http::request::Parts;

use crate::{
    gate::{Gate, Mode},
    types::{Caller, ConversationId},
};

type Lookup<T> = Option<Arc<dyn Fn(&Parts) -> Option<T> + Send + Sync>>;

/// A tower layer that checks every reply of the inner service against the receipts of its calls.
///
/// The layer puts a [`CallGate`](crate::CallGate) in each request's extensions, for the handler to run its tools
/// through. It then reads the response, whole or as a stream. An allowed reply leaves unchanged, unless a rule
/// redacts it. The [`Mode`] decides what the client gets in place of a false one.
///
/// # Where to mount it
///
/// - Mount the layer only on the routes whose responses are an agent's replies.
/// - Mount it inside compression and outside timeouts.
/// - When layers are nested, the one nearest to the handler decides, so a route can have its own mode.
///
/// The layer needs a Tokio runtime with its timers on, and the inner service must be `Clone`.
///
/// # Example
///
/// This agent claims a refund and has called no tool.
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
    /// Creates a layer in the mode that the gate was built with.
    pub fn new(gate: Gate) -> Self {
        Self { mode: gate.mode(), gate, caller: None, conversation: None }
    }

    /// Sets the mode for the routes under this layer.
    ///
    /// ```
    /// use http::{Request, Response, StatusCode};
    /// use tower::{ServiceBuilder, ServiceExt};
    /// use tower_receipts::{Gate, Mode, ReceiptLayer};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let agent = ServiceBuilder::new()
    ///     .layer(ReceiptLayer::new(Gate::builder().build()?).mode(Mode::Shadow))
    ///     .service_fn(|_| async { Ok::<_, http::Error>(Response::new("I've issued your refund.".to_owned())) });
    ///
    /// // The false claim is recorded, and goes out all the same.
    /// let response = agent.oneshot(Request::new("Please refund me.".to_owned())).await?;
    /// assert_eq!(response.status(), StatusCode::OK);
    /// assert!(response.headers().contains_key("x-receipts-verdict"));
    /// # Ok(())
    /// # }
    /// ```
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
