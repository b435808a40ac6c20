//! The call gate as a layer around a tool.

use std::{
    fmt::Display,
    pin::Pin,
    task::{Context, Poll},
};

use serde::{Serialize, de::DeserializeOwned};
use tower::{Layer, Service};

use crate::gate::{CallError, CallGate, Tool, run_admitted};

/// A tower layer that does what [`CallGate::run`] does, around a tool that is a [`Service`].
///
/// The tool outlives any one request, so each call brings its request's call gate with it: the wrapped service takes
/// `(CallGate, Arguments)`. Its response is the tool's own, and its error is a [`CallError`]. The tool must be
/// `Clone`, and is not called when a rule denies or holds the call.
///
/// # Example
///
/// ```
/// use serde_json::{Value, json};
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_receipts::{Gate, ToolLayer};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let refund = ServiceBuilder::new()
///     .layer(ToolLayer::new("create_refund"))
///     .service_fn(|_: Value| async { Ok::<_, std::io::Error>(json!({ "id": "re_1" })) });
///
/// let calls = Gate::builder().build()?.calls();
/// refund.oneshot((calls.clone(), json!({ "amount": 20 }))).await?;
/// assert_eq!(calls.receipts().len(), 1);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct ToolLayer {
    tool: Tool,
}

impl ToolLayer {
    /// A layer for the tool with this name.
    pub fn new(tool: impl Into<Tool>) -> Self {
        Self { tool: tool.into() }
    }
}

impl<S> Layer<S> for ToolLayer {
    type Service = ToolService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        ToolService { inner, tool: self.tool.clone() }
    }
}

/// The service that [`ToolLayer`] makes.
#[derive(Clone, Debug)]
pub struct ToolService<S> {
    inner: S,
    tool: Tool,
}

impl<S, A> Service<(CallGate, A)> for ToolService<S>
where
    S: Service<A, Response: Serialize + DeserializeOwned + Send, Error: Display + Send, Future: Send>
        + Clone
        + Send
        + 'static,
    A: Serialize + Send + 'static,
{
    type Response = S::Response;
    type Error = CallError<S::Error>;
    type Future = Pin<Box<dyn Future<Output = Result<S::Response, Self::Error>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.inner.poll_ready(cx).map_err(CallError::Tool)
    }

    fn call(&mut self, (calls, arguments): (CallGate, A)) -> Self::Future {
        // Readiness belongs to the instance that was polled, so that one goes into the future.
        let spare = self.inner.clone();
        let mut ready = std::mem::replace(&mut self.inner, spare);
        let opening = calls.begin(self.tool.clone(), &arguments);
        Box::pin(async move { run_admitted(opening.await, || ready.call(arguments)).await.0 })
    }
}
