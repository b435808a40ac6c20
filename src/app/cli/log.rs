//! The log of a command that serves traffic. A reader that stalls costs lines, and never a request.

use std::{io, sync::Mutex};

use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

use crate::types::lock;

const MAX_WAITING_LINES: usize = 4096;

/// Dropping it writes out the lines that are waiting.
static WRITER: Mutex<Option<WorkerGuard>> = Mutex::new(None);

pub(super) fn start(level: tracing::Level) {
    let (writer, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(MAX_WAITING_LINES).finish(io::stderr());
    *lock(&WRITER) = Some(guard);
    let lost: ErrorCounter = writer.error_counter();
    let counted = move || {
        metrics::counter!("receipts_log_lines_lost_total").absolute(lost.dropped_lines() as u64);
        writer.clone()
    };
    // Only our own events: those of the HTTP libraries can hold credentials.
    let log =
        fmt::layer().with_writer(counted).with_filter(Targets::new().with_target("tower_receipts", level));
    drop(tracing_subscriber::registry().with(log).try_init());
}

pub(super) fn finish() {
    drop(lock(&WRITER).take());
}
