//! What the mode means. Nothing else in the gate reads it.

use serde::Deserialize;

/// What a layer does with a reply that its verdict rejects.
///
/// Set it for the whole gate with [`GateBuilder::mode`](crate::GateBuilder::mode), or for some routes with
/// [`ReceiptLayer::mode`](crate::ReceiptLayer::mode). The [crate's guide](crate#modes) compares the modes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mode {
    /// Answers 422, or ends a stream with an error.
    #[default]
    Enforce,
    /// Keeps the status, and substitutes honest text for the reply.
    Replace,
    /// In `receipts proxy`, asks the model again with the verdict's feedback. What cannot be repaired is replaced.
    ///
    /// A layer cannot ask its service twice, so there it is [`Self::Replace`]. Use
    /// [`CallGate::repair`](crate::CallGate::repair) in the handler.
    Repair,
    /// Records verdicts and stops nothing. A response gains only its verdict's id.
    Shadow,
}

impl Mode {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Replace => "replace",
            Self::Repair => "repair",
            Self::Shadow => "shadow",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Enforcement {
    mode: Mode,
    fails_open: bool,
}

impl Enforcement {
    pub(super) fn new(mode: Mode, fails_open: bool) -> Self {
        Self { mode, fails_open }
    }

    #[cfg(feature = "cli")]
    pub(super) fn mode(self) -> Mode {
        self.mode
    }

    pub(super) fn mode_name(self) -> &'static str {
        self.mode.as_str()
    }

    /// Whether a verdict has any effect on the traffic.
    pub(super) fn is_on(self) -> bool {
        self.mode != Mode::Shadow
    }

    pub(super) fn replaces_replies(self) -> bool {
        matches!(self.mode, Mode::Replace | Mode::Repair)
    }

    pub(super) fn repairs_replies(self) -> bool {
        self.mode == Mode::Repair
    }

    /// Whether what cannot be read or loaded is only noted, and stops nothing.
    pub(super) fn excuses_faults(self) -> bool {
        self.fails_open
    }

    /// Whether a fault of the gate's own stops traffic.
    pub(super) fn fails_closed(self) -> bool {
        self.is_on() && !self.fails_open
    }
}
