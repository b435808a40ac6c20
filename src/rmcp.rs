//! The call gate around an MCP server that is built with [rmcp](https://docs.rs/rmcp).
//!
//! [`GatedServer`] wraps a whole server for one session. Where the caller differs between requests, use [`call_tool`]
//! inside your own handler instead. Both apply the policy before a tool runs, and put the call's signed receipt in
//! the result's `_meta`.
//!
//! An MCP server never sees the agent's reply, so this module checks no claims. To check them, put the agent behind a
//! [`ReceiptLayer`](crate::ReceiptLayer) with the same keys, caller and conversation.
//!
//! # Example
//!
//! Under the finance pack, a small payment runs and a large one is held.
//!
//! ```
//! use rmcp::{
//!     ErrorData, RoleServer, ServerHandler, ServiceExt,
//!     model::{CallToolRequestParams, CallToolResponse, CallToolResult},
//!     service::RequestContext,
//! };
//! use serde_json::json;
//! use tower_receipts::{Caller, Gate, Pack, rmcp::GatedServer};
//!
//! struct Bank;
//!
//! impl ServerHandler for Bank {
//!     async fn call_tool(
//!         &self,
//!         _: CallToolRequestParams,
//!         _: RequestContext<RoleServer>,
//!     ) -> Result<CallToolResponse, ErrorData> {
//!         Ok(CallToolResult::structured(json!({ "id": "tx_1", "status": "succeeded" })).into())
//!     }
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let calls = Gate::builder().pack(Pack::finance()).memory().build()?.calls();
//! calls.set_caller(Caller::new("support-agent-4"));
//!
//! let (server_end, client_end) = tokio::io::duplex(1 << 16);
//! let (server, client) = tokio::join!(GatedServer::new(Bank, calls).serve(server_end), ().serve(client_end));
//! let (_server, client) = (server?, client?);
//!
//! for (amount, is_held) in [(20, false), (5000, true)] {
//!     let arguments = serde_json::from_value(json!({ "to": "Acme", "amount": amount, "currency": "USD" }))?;
//!     let result = client.call_tool(CallToolRequestParams::new("send_payment").with_arguments(arguments)).await?;
//!     assert_eq!(result.is_error == Some(true), is_held);
//! }
//! # Ok(())
//! # }
//! ```

use std::borrow::Cow;

use rmcp::{
    ErrorData, RoleServer, Service,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ClientNotification, ClientRequest,
        ContentBlock, ProtocolVersion, ServerResult,
    },
    service::{NotificationContext, RequestContext, ServiceRole},
};
use serde_json::Value;

use crate::{
    gate::{CallGate, Finished, OpenCall},
    types::Outcome,
    wire::META_RECEIPT,
};

/// A server whose tool calls pass the call gate. Everything else reaches it untouched.
///
/// A call that is denied or held gets an error result with the reason, and one that ran gets its receipt in `_meta`.
#[derive(Debug)]
pub struct GatedServer<S> {
    server: S,
    calls: CallGate,
}

impl<S> GatedServer<S> {
    /// Wraps `server` for one session. Set the caller and the conversation on `calls` first.
    pub fn new(server: S, calls: CallGate) -> Self {
        Self { server, calls }
    }
}

impl<S: Service<RoleServer>> Service<RoleServer> for GatedServer<S> {
    async fn handle_request(
        &self,
        request: ClientRequest,
        context: RequestContext<RoleServer>,
    ) -> Result<ServerResult, ErrorData> {
        let ClientRequest::CallToolRequest(mut request) = request else {
            return self.server.handle_request(request, context).await;
        };
        let open = match begin(&self.calls, &mut request.params).await {
            Ok(open) => open,
            Err(refusal) => return Ok(ServerResult::CallToolResult(refusal)),
        };
        match self.server.handle_request(ClientRequest::CallToolRequest(request), context).await {
            Ok(ServerResult::CallToolResult(result)) => {
                Ok(ServerResult::CallToolResult(finish(open, result).await))
            }
            Ok(task @ ServerResult::CreateTaskResult(_)) => {
                open.finish_as(Outcome::Pending, &task).await;
                Ok(task)
            }
            Ok(question) => {
                open.not_started("it needs more input").await;
                Ok(question)
            }
            Err(error) => Err(fail(open, error).await),
        }
    }

    async fn handle_notification(
        &self,
        notification: ClientNotification,
        context: NotificationContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.server.handle_notification(notification, context).await
    }

    fn get_info(&self) -> <RoleServer as ServiceRole>::Info {
        self.server.get_info()
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        self.server.supported_protocol_versions()
    }
}

/// Does what [`GatedServer`] does for one call, inside `ServerHandler::call_tool`. Use it where the caller differs
/// between requests.
///
/// # Errors
///
/// Returns the error of `run`, without whatever a rule hides. A call that is denied or held is not an `Err`: it gets
/// an error result, which the model can read.
pub async fn call_tool<F>(
    calls: &CallGate,
    mut request: CallToolRequestParams,
    run: impl FnOnce(CallToolRequestParams) -> F,
) -> Result<CallToolResponse, ErrorData>
where
    F: Future<Output = Result<CallToolResult, ErrorData>>,
{
    let open = match begin(calls, &mut request).await {
        Ok(open) => open,
        Err(refusal) => return Ok(refusal.into()),
    };
    match run(request).await {
        Ok(result) => Ok(finish(open, result).await.into()),
        Err(error) => Err(fail(open, error).await),
    }
}

async fn begin(calls: &CallGate, request: &mut CallToolRequestParams) -> Result<OpenCall, CallToolResult> {
    let tool = &*request.name;
    let mut arguments = Value::from(request.arguments.clone().unwrap_or_default());
    if let Some(held) = calls.held_arguments(tool, &arguments).await {
        (request.arguments, arguments) = (held.as_object().cloned(), held);
    }
    calls.begin(tool, &arguments).await.map_err(|stopped| refusal(stopped.for_the_model()))
}

async fn finish(open: OpenCall, result: CallToolResult) -> CallToolResult {
    let Finished { receipt, for_model, is_redacted, .. } = open.finish(&result).await;
    let mut shown = match for_model {
        Ok(_) if !is_redacted => result,
        Ok(shown) => serde_json::from_value(shown)
            .unwrap_or_else(|_| refusal("the call ran, but its result is withheld".to_owned())),
        Err(withheld) => refusal(withheld.to_string()),
    };
    shown.meta.get_or_insert_default().insert(META_RECEIPT.to_owned(), receipt.as_json().clone());
    shown
}

async fn fail(open: OpenCall, error: ErrorData) -> ErrorData {
    let finished = open.fail(&error).await;
    match finished.for_model {
        Ok(_) if !finished.is_redacted => error,
        Ok(shown) => ErrorData::new(error.code, shown.as_str().unwrap_or_default().to_owned(), None),
        Err(withheld) => ErrorData::new(error.code, withheld.to_string(), None),
    }
}

fn refusal(reason: String) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(reason)])
}
