//! An rmcp server behind the finance pack. A small payment runs and gets a receipt, and a large one is held.

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{CallToolRequestParams, CallToolResponse, CallToolResult},
    service::RequestContext,
};
use serde_json::json;
use tower_receipts::{Caller, Gate, Pack, rmcp::GatedServer};

struct Bank;

impl ServerHandler for Bank {
    async fn call_tool(
        &self,
        _: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        Ok(CallToolResult::structured(json!({ "id": "tx_1", "status": "succeeded" })).into())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let calls = Gate::builder().pack(Pack::finance()).memory().build()?.calls();
    calls.set_caller(Caller::new("ann"));

    let (server_end, client_end) = tokio::io::duplex(1 << 16);
    let (server, client) =
        tokio::join!(GatedServer::new(Bank, calls).serve(server_end), ().serve(client_end));
    let (_server, client) = (server?, client?);

    for (amount, is_held) in [(20, false), (5000, true)] {
        let arguments = serde_json::from_value(json!({ "to": "Acme", "amount": amount, "currency": "USD" }))?;
        let result =
            client.call_tool(CallToolRequestParams::new("send_payment").with_arguments(arguments)).await?;
        println!("{}", serde_json::to_string(&result.content)?);
        assert_eq!((result.is_error == Some(true), result.meta.is_none()), (is_held, is_held));
    }
    Ok(())
}
