//! The log of a command that serves traffic. A reader that stalls costs lines, and never a request.

use std::{io, sync::Mutex};

use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{
    app::telemetry::Exporter,
    types::{ConfigError, lock},
};

const MAX_WAITING_LINES: usize = 4096;

/// Dropping these writes out the lines and the spans that are waiting.
static WRITER: Mutex<Option<WorkerGuard>> = Mutex::new(None);
static EXPORTER: Mutex<Option<Exporter>> = Mutex::new(None);

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
}

pub(super) fn start(level: tracing::Level, format: Format) -> Result<(), ConfigError> {
    let (writer, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(MAX_WAITING_LINES).finish(io::stderr());
    *lock(&WRITER) = Some(guard);
    let lost: ErrorCounter = writer.error_counter();
    let counted = move || {
        metrics::counter!("receipts_log_lines_lost_total").absolute(lost.dropped_lines() as u64);
        writer.clone()
    };
    // Only our own events: those of the HTTP libraries can hold credentials.
    let own_events = |level| Targets::new().with_target("tower_receipts", level);
    let log = match format {
        Format::Text => fmt::layer().with_ansi(false).with_writer(counted).boxed(),
        Format::Json => {
            fmt::layer().json().flatten_event(true).with_span_list(false).with_writer(counted).boxed()
        }
    };
    let exporter = Exporter::from_environment()?;
    lock(&EXPORTER).clone_from(&exporter);
    let export = exporter.map(|exporter| exporter.with_filter(own_events(tracing::Level::INFO)));
    drop(tracing_subscriber::registry().with(log.with_filter(own_events(level))).with(export).try_init());
    Ok(())
}

pub(super) fn finish() {
    lock(&EXPORTER).take().into_iter().for_each(Exporter::finish);
    drop(lock(&WRITER).take());
}
