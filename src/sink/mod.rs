//! Where failure packets go. Each sink has its own thread and queue, so none can stall a request.

mod directory;
#[cfg(feature = "review")]
pub(crate) mod https;
mod queue;
#[cfg(feature = "review")]
mod webhook;

use std::error::Error;

pub use self::directory::DirectorySink;
pub(crate) use self::queue::{Pending, Queue};
#[cfg(feature = "review")]
pub use self::webhook::Webhook;
use crate::packet::Packet;

/// A destination for failure packets.
///
/// When the gate stops a reply or a call, it writes a [`Packet`]: a redacted record of what was said and why
/// it was stopped. Each sink that is given to [`GateBuilder::sink`](crate::GateBuilder::sink) gets every
/// packet. [`DirectorySink`] writes files, [`TracingSink`] logs, and any `FnMut(&Packet)` is a sink too.
///
/// A sink runs on a thread of its own, so it may block. A packet that it fails on, or that arrives while 256
/// are waiting, is counted in [`Gate::lost_packets`](crate::Gate::lost_packets). Call
/// [`Gate::flush`](crate::Gate::flush) before the program ends, so that none is left waiting.
///
/// # Examples
///
/// ```
/// use std::{error::Error, fs::File, io::Write};
///
/// use tower_receipts::{Gate, Packet, Sink};
///
/// /// Appends each packet to a file, as one line of JSON.
/// struct JsonLines(File);
///
/// impl Sink for JsonLines {
///     fn write(&mut self, packet: &Packet) -> Result<(), Box<dyn Error + Send + Sync>> {
///         writeln!(self.0, "{}", packet.as_json())?;
///         Ok(())
///     }
/// }
///
/// let gate = Gate::builder().memory().sink(JsonLines(tempfile::tempfile()?)).build()?;
/// # Ok::<(), Box<dyn Error>>(())
/// ```
pub trait Sink: Send + 'static {
    /// Stores or sends one packet.
    ///
    /// # Errors
    ///
    /// Return an error if the packet was not delivered. The gate logs it and counts the packet as lost. It
    /// does not try again.
    fn write(&mut self, packet: &Packet) -> Result<(), Box<dyn Error + Send + Sync>>;
}

impl<F: FnMut(&Packet) + Send + 'static> Sink for F {
    fn write(&mut self, packet: &Packet) -> Result<(), Box<dyn Error + Send + Sync>> {
        self(packet);
        Ok(())
    }
}

/// Logs each packet as a `tracing` warning with the target `tower_receipts::packet`.
///
/// A packet holds the conversation, and redaction finds only the secrets that match a known pattern.
/// `receipts ledger prune` cannot erase what is in a log, so prefer a [`DirectorySink`] for personal data.
///
/// # Examples
///
/// ```
/// use tower_receipts::{Gate, TracingSink};
///
/// let gate = Gate::builder().memory().sink(TracingSink::new()).build()?;
/// # Ok::<(), tower_receipts::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct TracingSink;

impl TracingSink {
    /// Creates the sink.
    pub fn new() -> Self {
        Self
    }
}

impl Sink for TracingSink {
    fn write(&mut self, packet: &Packet) -> Result<(), Box<dyn Error + Send + Sync>> {
        tracing::warn!(target: "tower_receipts::packet", id = packet.id(), packet = %packet.as_json(), "failure packet");
        Ok(())
    }
}

/// For a gate that is given no sink: says that there is a packet, and nothing of what is in it.
pub(crate) fn announce(packet: &Packet) {
    tracing::warn!(target: "tower_receipts::packet", id = packet.id(), "failure packet");
}
