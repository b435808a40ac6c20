//! The receipts that a body, an event or a result carries.

use foldhash::HashMap;
use serde_json::Value;

use super::Transcript;
use crate::types::json::{self, Fields};

/// The key of a receipt in an MCP result's `_meta`.
pub(crate) const META_RECEIPT: &str = "io.crates.tower-receipts/receipt";

impl Transcript {
    /// A tool that signs its own receipts returns one beside its result.
    pub(super) fn take_receipts(&mut self, result: &mut Value) {
        if result.at("receipt").at("metadata").has("receipts") {
            self.run.receipts.extend(result.as_object_mut().and_then(|fields| fields.remove("receipt")));
        }
        let meta = result.get_mut("_meta").and_then(Value::as_object_mut);
        self.run.receipts.extend(meta.and_then(|meta| meta.remove(META_RECEIPT)));
    }

    pub(in crate::wire) fn receipt(&mut self, receipt: &Value) {
        self.revision += 1;
        self.size += json::weight(receipt);
        self.run.receipts.push(receipt.clone());
    }

    /// Takes the `actions` and `receipts` lists that any body or event may carry.
    pub(in crate::wire) fn receipts_in(&mut self, payload: &Value) {
        // An `actions` list of buttons or links is not a list of receipts.
        let is_receipt = |action: &&Value| {
            action.as_object().is_some_and(|fields| fields.is_empty())
                || !action.any(&["tool", "tool_name", "action_id"]).is_null()
        };
        let mut unmatched: HashMap<&str, usize> = HashMap::default();
        for action in payload.list("actions").iter().filter(is_receipt) {
            let twin = payload
                .list("receipts")
                .iter()
                .take(64)
                .find(|twin| twin.text("tool") == action.text("tool"));
            // The middleware dialect may state a call's status only in its second list.
            if action.has("status") || action.has("output") || twin.is_none() {
                *unmatched.entry(action.text("tool")).or_default() += 1;
                self.receipt(action);
            }
        }
        for receipt in payload.list("receipts").iter().filter(is_receipt) {
            match unmatched
                .get_mut(receipt.text("tool"))
                .filter(|left| **left > 0 && !receipt.has("action_id"))
            {
                Some(left) => *left -= 1,
                None => self.receipt(receipt),
            }
        }
    }
}
