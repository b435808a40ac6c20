//! Where holds are announced. `docs/review.md` describes the requests.

use std::fmt;

use http::{Request, Uri, header::CONTENT_TYPE};
use serde_json::{Value, json};

use crate::{
    receipt::keyed_hash,
    types::{ConfigError, json::Fields},
};

const MIN_SECRET_BYTES: usize = 16;

/// A URL that is told, in redacted and signed JSON, when something is held and when that is decided.
#[derive(Clone)]
pub struct Webhook {
    pub(crate) url: Uri,
    secret: String,
    is_slack: bool,
}

impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The path of a chat service's URL is a credential.
        f.debug_struct("Webhook").field("host", &self.url.host()).finish_non_exhaustive()
    }
}

impl Webhook {
    /// Requests to `url` are signed with `secret`, which has at least 16 bytes.
    pub fn new(url: &str, secret: impl Into<String>) -> Result<Self, ConfigError> {
        let url = url.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.ok_or_else(|| {
            ConfigError::new("webhook", "expected a URL that starts with http:// or https://")
        })?;
        let secret = Some(secret.into()).filter(|secret| secret.len() >= MIN_SECRET_BYTES);
        Ok(Self {
            url,
            secret: secret
                .ok_or_else(|| ConfigError::new("webhook", "its secret needs at least 16 bytes"))?,
            is_slack: false,
        })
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
        let signature = hex::encode(keyed_hash(self.secret.as_bytes(), &format!("{id}.{seconds}.{body}")));
        let request = Request::post(&self.url)
            .header(CONTENT_TYPE, "application/json")
            .header("x-receipts-delivery", id);
        request
            .header("x-receipts-timestamp", seconds)
            .header("x-receipts-signature", format!("v1={signature}"))
            .body(body)
    }
}

fn slack_message(event: &Value) -> Value {
    let escaped =
        |field: &str| event.text(field).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let state = if event.text("state") == "pending" {
        "Needs review".to_owned()
    } else {
        format!("Now {}", escaped("state"))
    };
    let lines =
        [format!("{state}: {}", escaped("summary")), escaped("reasons"), escaped("hold"), escaped("url")];
    let text: Vec<String> = lines.into_iter().filter(|line| !line.is_empty()).collect();
    json!({ "text": text.join("\n"), "mrkdwn": false, "unfurl_links": false })
}
