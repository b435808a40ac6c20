//! Progress of long work. It is drawn on stderr, and only if that is a terminal.

use std::{
    io::{self, Write},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};

const TICK: Duration = Duration::from_millis(100);
const SPINNER: &str = "{spinner} {msg} ({elapsed})";
const COUNTER: &str = "{spinner} {msg}: {human_pos} ({elapsed})";
const BAR: &str = "{spinner} {msg} {wide_bar} {pos}/{len} ({elapsed})";

/// One line of progress, which is cleared when it is dropped.
pub(super) struct Progress(ProgressBar);

impl Progress {
    /// For work that cannot be counted.
    pub(super) fn spinner(message: &'static str) -> Self {
        Self::start(ProgressBar::new_spinner(), SPINNER, message)
    }

    /// For work with an unknown number of steps.
    pub(super) fn counter(message: &'static str) -> Self {
        Self::start(ProgressBar::new_spinner(), COUNTER, message)
    }

    pub(super) fn bar(message: &'static str, steps: usize) -> Self {
        Self::start(ProgressBar::new(steps as u64), BAR, message)
    }

    pub(super) fn hidden() -> Self {
        Self(ProgressBar::hidden())
    }

    fn start(bar: ProgressBar, template: &str, message: &'static str) -> Self {
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar = bar.with_style(style).with_message(message);
        // Ticking takes a thread, which a script should not pay for.
        if !bar.is_hidden() {
            bar.enable_steady_tick(TICK);
        }
        Self(bar)
    }

    pub(super) fn advance(&self, steps: usize) {
        self.0.inc(steps as u64);
    }

    pub(super) fn set_message(&self, message: String) {
        self.0.set_message(message);
    }

    /// Hides the line while `print` runs. `print` must not use this progress, which is locked until it returns.
    pub(super) fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.0.suspend(print)
    }

    /// Buffered stdout, for a command that prints while it works.
    pub(super) fn stdout(&self) -> impl Write {
        io::BufWriter::with_capacity(64 << 10, SuspendingStdout(self))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// Shows a spinner for as long as `work` runs.
pub(super) fn with_spinner<T>(message: &'static str, work: impl FnOnce() -> T) -> T {
    let _progress = Progress::spinner(message);
    work()
}

struct SuspendingStdout<'a>(&'a Progress);

impl Write for SuspendingStdout<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.suspend(|| io::stdout().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.suspend(|| io::stdout().flush())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_template_parses() {
        for template in [SPINNER, COUNTER, BAR] {
            assert!(ProgressStyle::with_template(template).is_ok(), "{template}");
        }
    }
}
