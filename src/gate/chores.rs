//! What a gate does by itself, on threads that end with it.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use super::{reload::Loader, services::Services};
use crate::types::ConfigError;

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), ConfigError> {
    let thread = std::thread::Builder::new().name(name.to_owned()).spawn(work);
    thread.map(drop).map_err(|error| ConfigError::new(format!("the thread {name}"), error))
}

/// Reloads the policy when its files change.
pub(super) fn watch_files(
    services: &Arc<Services>,
    loader: &Arc<Loader>,
    interval: Duration,
) -> Result<(), ConfigError> {
    let (services, loader): (Weak<Services>, _) = (Arc::downgrade(services), Arc::clone(loader));
    spawn("receipts-reload", move || {
        let mut seen = None;
        let mut tried = None;
        loop {
            std::thread::sleep(interval);
            let Some(services) = services.upgrade() else { return };
            let before = seen.replace(loader.snapshot());
            // A file that is half saved can be valid, so a change must last for two looks.
            if before != seen || tried == seen {
                continue;
            }
            tried.clone_from(&seen);
            if let Err(error) = loader.reload(&services) {
                metrics::counter!("receipts_reload_errors_total").increment(1);
                let cause = services.redactor.redact(&error.to_string()).into_owned();
                tracing::error!(target: "tower_receipts", cause, "the old policy stays in force");
            }
        }
    })
}

/// Sends the webhooks that are due. Now and then it lets the overdue holds expire, which announces them.
#[cfg(feature = "review")]
pub(super) fn deliver_webhooks(services: &Arc<Services>) -> Result<(), ConfigError> {
    use super::hold::{Holds, outbox::Outbox};

    const POLL_TIME: Duration = Duration::from_millis(500);
    const POLLS_PER_SWEEP: u64 = 60;

    if services.settings.webhooks.is_empty() {
        return Ok(());
    }
    let services = Arc::downgrade(services);
    let outbox = Outbox::new()?;
    let deliver = async move {
        for poll in 0_u64.. {
            tokio::time::sleep(POLL_TIME).await;
            let Some(services) = services.upgrade() else { return };
            if poll.is_multiple_of(POLLS_PER_SWEEP) {
                drop(Holds(&services).expire_overdue().await);
            }
            drop(outbox.deliver_due(&services).await);
        }
    };
    spawn("receipts-outbox", || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime.block_on(deliver),
        Err(error) => tracing::error!(target: "tower_receipts", %error, "webhooks cannot be delivered"),
    })
}
