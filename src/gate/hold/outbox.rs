//! Webhooks are stored with the change that they announce, and delivered from there by any process.

use std::time::Duration;

use http::{HeaderValue, StatusCode, header::RETRY_AFTER};
use hyper_rustls::HttpsConnector;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use jiff::{Timestamp, fmt::rfc2822};
use serde_json::{Value, json};

use super::state::Hold;
use crate::{
    gate::services::Services,
    sink::{Webhook, https},
    store::{Document, StoreResult, Which, Write, kind},
    types::{ConfigError, Contradiction, json::Fields, text::inert},
};

const FORMAT: u32 = 2;
const ANSWER_TIME: Duration = Duration::from_secs(10);
/// With waits that double up to an hour, this is about three days.
const MAX_ATTEMPTS: i64 = 84;
const MAX_WAIT_SECONDS: i64 = 3600;

fn address(services: &Services, webhook: &Webhook) -> String {
    services.store.keyed_hash(&webhook.url.to_string())
}

pub(super) fn announcements(services: &Services, hold: &Hold) -> Vec<Write> {
    let settings = &services.settings;
    if settings.webhooks.is_empty() {
        return Vec::new();
    }
    let redact = |text: &str| inert(&services.redactor.redact(text));
    let findings = hold.findings.as_array().into_iter().flatten();
    let reasons = findings.filter(|finding| finding.text("severity") == "review");
    let summary = if services.engine().policy.allows_free_text() { &hold.summary } else { &hold.outline };
    let event = json!({
        "format": FORMAT,
        "type": format!("hold.{}", hold.state.as_str()),
        "timestamp": hold.changed,
        "hold": hold.id,
        "state": hold.state,
        "time": hold.changed,
        "expires_at": hold.expires,
        "summary": redact(summary),
        "reasons": reasons.map(|finding| redact(finding.text("message"))).collect::<Vec<_>>().join("; "),
        "needs": hold.needs,
        "has_run": hold.has_run,
        "url": settings.review_url.as_ref().map(|url| format!("{url}?hold={}", hold.id)),
    });
    messages(services, &event)
}

pub(in crate::gate) fn contradiction(services: &Services, contradiction: &Contradiction) -> Vec<Write> {
    let Contradiction { verdict, call, tool, caller, conversation, sentence } = contradiction;
    let event = json!({
        "format": FORMAT,
        "type": "claim.contradicted",
        "timestamp": services.now(),
        "verdict": verdict,
        "call": call,
        "tool": tool,
        "caller": caller,
        "conversation": conversation,
        "sentence": sentence.as_deref().map(inert),
    });
    messages(services, &event)
}

fn messages(services: &Services, event: &Value) -> Vec<Write> {
    let message = |webhook| Document {
        kind: kind::OUTBOX,
        id: services.ids.next("msg"),
        group: address(services, webhook),
        at: services.now().as_microsecond(),
        body: event.to_string().into(),
        ..Document::default()
    };
    services.settings.webhooks.iter().map(message).map(Write::Put).collect()
}

/// Why a message was not delivered, and when to send it again.
struct Undelivered {
    cause: String,
    retry: Retry,
}

#[derive(Debug, PartialEq)]
enum Retry {
    WithBackoff,
    AfterSeconds(i64),
    Never,
}

impl<T: std::fmt::Display> From<T> for Undelivered {
    fn from(cause: T) -> Self {
        Self { cause: cause.to_string(), retry: Retry::WithBackoff }
    }
}

impl Retry {
    fn of(status: StatusCode, retry_after: Option<&HeaderValue>, now: Timestamp) -> Self {
        if status.is_client_error() && !matches!(status.as_u16(), 408 | 409 | 425 | 429) {
            return Self::Never;
        }
        let text = retry_after.and_then(|value| value.to_str().ok()).unwrap_or_default();
        let until_date = || Some(rfc2822::parse(text).ok()?.timestamp().as_second() - now.as_second());
        let seconds = text.parse().ok().or_else(until_date);
        seconds
            .map_or(Self::WithBackoff, |seconds| Self::AfterSeconds(seconds.clamp(1, 24 * MAX_WAIT_SECONDS)))
    }
}

pub(in crate::gate) struct Outbox(Client<HttpsConnector<https::Connector>, String>);

impl Outbox {
    pub(in crate::gate) fn new() -> Result<Self, ConfigError> {
        let connector = https::tls().map_err(|error| ConfigError::new("webhooks", error))?;
        let mut client = Client::builder(TokioExecutor::new());
        Ok(Self(client.pool_max_idle_per_host(0).build(connector.wrap_connector(https::Connector))))
    }

    pub(in crate::gate) async fn deliver_due(&self, services: &Services) -> StoreResult<()> {
        let due = Which::Due(services.now().as_microsecond());
        for mut message in services.store.documents(kind::OUTBOX, due, 64).await? {
            // Putting it off before the attempt keeps other processes from it, and survives a crash.
            if !services.store.commit(vec![postpone(services, &mut message, 60)]).await? {
                continue;
            }
            let attempts = (message.version + 1) / 2;
            let mut next = Write::Delete(kind::OUTBOX, message.id.clone());
            if let Err(Undelivered { cause, retry }) = self.send(services, &message).await {
                let is_given_up = retry == Retry::Never || attempts >= MAX_ATTEMPTS;
                metrics::counter!("receipts_webhook_errors_total").increment(1);
                tracing::warn!(target: "tower_receipts", id = message.id, attempts, is_given_up, cause, "a webhook was not delivered");
                let backoff = MAX_WAIT_SECONDS.min(1 << attempts.min(12));
                if !is_given_up {
                    let seconds = if let Retry::AfterSeconds(seconds) = retry { seconds } else { backoff };
                    next = postpone(services, &mut message, seconds);
                }
            }
            services.store.commit(vec![next]).await?;
        }
        Ok(())
    }

    async fn send(&self, services: &Services, message: &Document) -> Result<(), Undelivered> {
        let mut webhooks = services.settings.webhooks.iter();
        let webhook = webhooks.find(|webhook| address(services, webhook) == message.group);
        let event: Value = serde_json::from_slice(&message.body)?;
        let mut request = webhook
            .ok_or("the webhook's URL is not in this process's configuration")?
            .request(&message.id, &event, services.now().as_second())?;
        https::add_proxy_credentials(&mut request);
        let response = tokio::time::timeout(ANSWER_TIME, self.0.request(request)).await;
        let response = response
            .map_err(|_| "the webhook's receiver did not answer in time")?
            .map_err(|error| https::causes(&error))?;
        match response.status() {
            status if status.is_success() => Ok(()),
            status => Err(Undelivered {
                cause: format!("the webhook's receiver answered {status}"),
                retry: Retry::of(status, response.headers().get(RETRY_AFTER), services.now()),
            }),
        }
    }
}

/// A message's version counts these, two for each attempt.
fn postpone(services: &Services, message: &mut Document, seconds: i64) -> Write {
    message.version += 1;
    message.at = services.now().as_microsecond().saturating_add(seconds * 1_000_000);
    Write::Swap { document: message.clone(), replaces: message.version - 1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn retry(status: u16, retry_after: Option<&'static str>) -> Retry {
        let header = retry_after.map(HeaderValue::from_static);
        Retry::of(StatusCode::from_u16(status).unwrap(), header.as_ref(), Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn a_refusal_that_will_not_change_is_not_sent_again() {
        assert_eq!([retry(404, None), retry(410, Some("5"))], [Retry::Never, Retry::Never]);
        assert_eq!([retry(429, None), retry(500, Some("soon"))], [Retry::WithBackoff, Retry::WithBackoff]);
    }

    #[test]
    fn retry_after_is_read_as_seconds_or_as_a_date() {
        assert_eq!(retry(429, Some("120")), Retry::AfterSeconds(120));
        assert_eq!(retry(503, Some("Thu, 01 Jan 1970 00:02:00 GMT")), Retry::AfterSeconds(120));
    }
}
