//! What an entry quotes from a conversation. The chain is permanent, so that is kept beside it, encrypted.

use serde_json::{Map, Value};

#[cfg(feature = "review")]
use crate::types::json::Fields;

/// The field in which an entry has the keyed hash of its quotes, which is also the id of their document.
pub(crate) const HASH: &str = "quotes_hash";

/// Takes every free text out of an entry's fields, and returns each field that had some, as it was.
pub(crate) fn take(fields: &mut Map<String, Value>) -> Map<String, Value> {
    let mut quotes = Map::new();
    quotes.extend(fields.remove_entry("reason"));
    for (name, strip) in [("findings", strip_finding as fn(&mut _)), ("claims", strip_claim)] {
        let Some(list) = fields.get_mut(name) else { continue };
        let whole = list.clone();
        list.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut).for_each(strip);
        if *list != whole {
            quotes.insert(name.to_owned(), whole);
        }
    }
    quotes
}

fn strip_finding(finding: &mut Map<String, Value>) {
    let code = finding.get("code").and_then(Value::as_str).unwrap_or_default().replace('_', " ");
    finding.remove("claim");
    finding.insert("message".to_owned(), code.into());
    finding.insert("evidence".to_owned(), Value::Array(Vec::new()));
    finding.insert("hint".to_owned(), "".into());
}

fn strip_claim(claim: &mut Map<String, Value>) {
    claim.remove("fix");
}

/// Puts an entry's quotes back into it, unless they have been erased.
#[cfg(feature = "review")]
pub(super) async fn restore(store: &(dyn crate::store::Store + 'static), entry: &mut Value) {
    if !entry.has(HASH) {
        return;
    }
    // An entry is worth showing even if its quotes have been damaged.
    let document = store.document(crate::store::kind::QUOTES, entry.text(HASH)).await.ok().flatten();
    let quotes = document.and_then(|document| serde_json::from_slice::<Map<_, _>>(&document.body).ok());
    if let Some(fields) = entry.as_object_mut() {
        fields.extend(quotes.unwrap_or_default());
    }
}
