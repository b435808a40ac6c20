//! The call gate around an [rmcp](https://docs.rs/rmcp) server.
//!
//! ```no_run
//! # async fn run(server: impl rmcp::ServerHandler, gate: tower_receipts::Gate, transport: tokio::io::DuplexStream) {
//! use rmcp::ServiceExt;
//! use tower_receipts::rmcp::GatedServer;
//!
//! let running = GatedServer::new(server, gate.calls()).serve(transport).await;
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

/// The same for one call, inside `ServerHandler::call_tool`. Use it where the caller differs between requests.
///
/// # Errors
///
/// Those of `run`, without what a rule hides.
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
    let (tool, mut arguments) = (&*request.name, Value::from(request.arguments.clone().unwrap_or_default()));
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
