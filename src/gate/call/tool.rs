//! What the host says of a tool when it calls it.

use std::sync::Arc;

use serde_json::Value;

use crate::types::{Action, Call, Outcome, ToolDefinition, Trust, json};

/// A tool's name, and optionally what this call to it does. A `&str` converts into one.
///
/// The gate infers what a call does from its name, arguments and result. For a tool with an unclear name, give its
/// [`description`](Self::description), or state the [`Action`] yourself.
///
/// ```
/// use serde_json::json;
/// use tower_receipts::{Action, Gate, Money, Tool};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let calls = Gate::builder().build()?.calls();
/// let tool = Tool::new("ledger_op_7").action(Action::new("refund").amount(Money::from_minor(2_000, "USD")?));
/// let post = || async { Ok::<_, std::io::Error>(json!({ "id": 8812, "status": "succeeded" })) };
/// calls.run(tool, &json!({ "cents": 2_000 }), post).await?;
///
/// assert!(calls.check("Yes, I refunded $20.").await.is_allowed());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Tool {
    name: String,
    server: Option<String>,
    action: Option<Action>,
    definition: Option<ToolDefinition>,
}

impl Tool {
    /// A tool whose kind and values are inferred, or come from a tool map.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), server: None, action: None, definition: None }
    }

    /// Names the server that the tool belongs to, for tool maps.
    #[must_use]
    pub fn server(mut self, server: impl Into<String>) -> Self {
        self.server = Some(server.into());
        self
    }

    /// Gives the description that the model was given. It settles what a tool with an unclear name does.
    #[must_use]
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.definition.get_or_insert_default().description = description.into();
        self
    }

    /// Gives the JSON Schema of the tool's arguments, which may say that an amount is in cents.
    #[must_use]
    pub fn schema(mut self, schema: Value) -> Self {
        self.definition.get_or_insert_default().schema = schema;
        self
    }

    /// Declares what the call does.
    #[must_use]
    pub fn action(mut self, action: Action) -> Self {
        self.action = Some(action);
        self
    }

    /// A call of it that has yet to run.
    pub(super) fn call(self, id: String, arguments: Value) -> Call {
        Call {
            id,
            definition: self
                .definition
                .map(|own| Arc::new(ToolDefinition { name: self.name.clone(), ..own })),
            tool: self.name,
            server: self.server,
            arguments: json::opened(arguments),
            outcome: Some(Outcome::Unknown),
            declared: self.action,
            trust: Trust::Recorded,
            gated: true,
            ..Call::default()
        }
    }
}

impl<S: Into<String>> From<S> for Tool {
    fn from(name: S) -> Self {
        Self::new(name)
    }
}
