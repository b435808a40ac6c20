//! Signed requests that announce holds and contradicted claims.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Uri, header::CONTENT_TYPE};
use serde_json::{Value, json};

use crate::{
    receipt::keyed_hash,
    types::{ConfigError, json::Fields},
};

const MIN_SECRET_BYTES: usize = 16;

/// A URL that the gate notifies when a hold changes, or when a claim turns out to be false.
///
/// Give it to [`GateBuilder::webhook`](crate::GateBuilder::webhook). Each request is redacted JSON, signed by
/// the [Standard Webhooks](https://www.standardwebhooks.com) specification. A failed delivery is tried again,
/// so an event may arrive twice with the same `webhook-id`.
/// `docs/reference/webhooks.md` describes the events.
///
/// # Examples
///
/// ```
/// use tower_receipts::{Gate, Webhook};
///
/// let secret = "a secret of at least 16 bytes";
/// let builder = Gate::builder()
///     .webhook(Webhook::new("https://example.com/hooks/receipts", secret)?)
///     .webhook(Webhook::new("https://example.com/hooks/slack", secret)?.slack());
///
/// assert!(Webhook::new("https://example.com/hooks/receipts", "too short").is_err());
/// # Ok::<(), tower_receipts::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct Webhook {
    pub(crate) url: Uri,
    key: Vec<u8>,
    is_slack: bool,
}

impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The path of a chat service's URL is a credential.
        f.debug_struct("Webhook").field("host", &self.url.host()).finish_non_exhaustive()
    }
}

impl Webhook {
    /// Requests to `url` are signed with `secret`: `whsec_` and a key in base64, or any other text as it is.
    ///
    /// # Errors
    ///
    /// Fails if `url` is not an `http://` or `https://` URL, if what follows `whsec_` is not base64, or if
    /// the key has fewer than 16 bytes.
    pub fn new(url: &str, secret: impl Into<String>) -> Result<Self, ConfigError> {
        let url = url.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.ok_or_else(|| {
            ConfigError::new("webhook", "expected a URL that starts with http:// or https://")
        })?;
        let secret = secret.into();
        let key = match secret.strip_prefix("whsec_") {
            Some(encoded) => BASE64_STANDARD.decode(encoded).map_err(|_| {
                ConfigError::new("webhook", "what follows `whsec_` in the secret must be base64")
            })?,
            None => secret.into_bytes(),
        };
        if key.len() < MIN_SECRET_BYTES {
            return Err(ConfigError::new("webhook", "the secret needs at least 16 bytes"));
        }
        Ok(Self { url, key, is_slack: false })
    }

    /// Sends a Slack message instead of the event itself.
    #[must_use]
    pub fn slack(mut self) -> Self {
        self.is_slack = true;
        self
    }

    /// `id` is the same on every attempt, so that a receiver can drop repeats.
    pub(crate) fn request(&self, id: &str, event: &Value, seconds: i64) -> http::Result<Request<String>> {
        let body = if self.is_slack { slack_message(event) } else { event.clone() }.to_string();
        let signature = BASE64_STANDARD.encode(keyed_hash(&self.key, &format!("{id}.{seconds}.{body}")));
        Request::post(&self.url)
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", seconds)
            .header("webhook-signature", format!("v1,{signature}"))
            .body(body)
    }
}

fn slack_message(event: &Value) -> Value {
    let escaped =
        |field: &str| event.text(field).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let lines = if event.text("type") == "claim.contradicted" {
        let heading =
            format!("A call to {} failed after {} was told of it", escaped("tool"), escaped("caller"));
        [heading, escaped("sentence"), escaped("conversation"), escaped("verdict")]
    } else {
        let state = match event.text("state") {
            "pending" => "Needs review".to_owned(),
            _ => format!("Now {}", escaped("state")),
        };
        [format!("{state}: {}", escaped("summary")), escaped("reasons"), escaped("hold"), escaped("url")]
    };
    let text: Vec<String> = lines.into_iter().filter(|line| !line.is_empty()).collect();
    json!({ "text": text.join("\n"), "mrkdwn": false, "unfurl_links": false })
}
