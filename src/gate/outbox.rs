//! Webhooks are stored with the change that they announce, and delivered from there by any process.

use std::{sync::Arc, time::Duration};

use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use serde_json::{Value, json};

use super::{
    Gate,
    hold::{Hold, State},
    queue::MAX_LISTED,
};
use crate::{
    sink::{Webhook, https},
    store::{Document, StoreError, Which, Write, kind},
    types::{ConfigError, json::Fields, text::inert},
};

const POLL_TIME: Duration = Duration::from_millis(500);
/// Expired holds are looked for once in this many polls.
const POLLS_PER_SWEEP: u64 = 60;
const ANSWER_TIME: Duration = Duration::from_secs(10);
/// With waits that double up to an hour, this is about three days.
const MAX_ATTEMPTS: i64 = 84;
const SECOND: i64 = 1_000_000;

type Courier = Client<HttpsConnector<HttpConnector>, String>;

impl Gate {
    fn address(&self, webhook: &Webhook) -> String {
        self.0.store.blind(&webhook.url.to_string())
    }

    pub(super) fn announcements(&self, hold: &Hold) -> Vec<Write> {
        let (settings, is_open) = (&self.0.settings, self.engine().policy.allows_free_text());
        let redact = |text: &str| inert(&self.0.redactor.redact(text));
        let findings = hold
            .findings
            .as_array()
            .into_iter()
            .flatten()
            .filter(|finding| finding.text("severity") == "review");
        let event = json!({
            "format": 1,
            "hold": hold.id,
            "state": hold.state,
            "time": hold.changed,
            "expires_at": hold.expires,
            "summary": redact(if is_open { &hold.summary } else { &hold.outline }),
            "reasons": findings.map(|finding| redact(finding.text("message"))).collect::<Vec<_>>().join("; "),
            "needs": hold.needs,
            "has_run": hold.has_run,
            "url": settings.review_url.as_ref().map(|url| format!("{url}?hold={}", hold.id)),
        });
        let letter = |webhook| Document {
            kind: kind::OUTBOX,
            id: self.new_id("msg"),
            group: self.address(webhook),
            at: self.now().as_microsecond(),
            body: event.to_string().into(),
            ..Document::default()
        };
        settings.webhooks.iter().map(letter).map(Write::Put).collect()
    }

    /// Delivers on a thread that ends with the gate.
    pub(super) fn start_outbox(&self) -> Result<(), ConfigError> {
        let fault = |error: &dyn std::fmt::Display| ConfigError::new("webhooks", error);
        let connector = https::tls().map_err(|error| fault(&error))?.wrap_connector(https::tcp());
        let (shared, courier) = (
            Arc::downgrade(&self.0),
            Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector),
        );
        let deliver = async move {
            for poll in 0_u64.. {
                tokio::time::sleep(POLL_TIME).await;
                let Some(gate) = shared.upgrade().map(Gate) else { return };
                if poll.is_multiple_of(POLLS_PER_SWEEP) {
                    drop(gate.holds(State::Pending, MAX_LISTED).await);
                }
                drop(gate.deliver_due(&courier).await);
            }
        };
        let run = move || {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .map(|runtime| runtime.block_on(deliver))
        };
        std::thread::Builder::new()
            .name("receipts-outbox".to_owned())
            .spawn(run)
            .map(drop)
            .map_err(|error| fault(&error))
    }

    async fn deliver_due(&self, courier: &Courier) -> Result<(), StoreError> {
        let store = &self.0.store;
        for mut letter in store.documents(kind::OUTBOX, Which::Due(self.now().as_microsecond()), 64).await? {
            // Putting it off before the attempt keeps other processes from it, and survives a crash.
            let mut postpone = |seconds: i64| {
                (letter.version, letter.at) =
                    (letter.version + 1, self.now().as_microsecond().saturating_add(seconds * SECOND));
                (letter.clone(), store.commit(vec![Write::Swap(letter.clone())]))
            };
            let (taken, is_ours) = postpone(60);
            if !is_ours.await? {
                continue;
            }
            let attempts = (taken.version + 1) / 2;
            let Err(cause) = self.send(courier, &taken).await else {
                store.commit(vec![Write::Delete(kind::OUTBOX, taken.id)]).await?;
                continue;
            };
            metrics::counter!("receipts_webhook_errors_total").increment(1);
            tracing::warn!(target: "tower_receipts", id = taken.id, attempts, cause, "a webhook was not delivered");
            if attempts < MAX_ATTEMPTS {
                postpone(3600.min(1 << attempts.min(12))).1
            } else {
                store.commit(vec![Write::Delete(kind::OUTBOX, taken.id)])
            }
            .await?;
        }
        Ok(())
    }

    async fn send(&self, courier: &Courier, letter: &Document) -> Result<(), String> {
        let webhook = self
            .0
            .settings
            .webhooks
            .iter()
            .find(|webhook| self.address(webhook) == letter.group)
            .ok_or("its URL is not configured here")?;
        let event: Value = serde_json::from_slice(&letter.body).map_err(|error| error.to_string())?;
        let request =
            webhook.request(&letter.id, &event, self.now().as_second()).map_err(|error| error.to_string())?;
        let response = tokio::time::timeout(ANSWER_TIME, courier.request(request))
            .await
            .map_err(|_| "it did not answer in time")?;
        let status = response.map_err(|error| https::causes(&error))?.status();
        if status.is_success() { Ok(()) } else { Err(format!("it answered {status}")) }
    }
}
