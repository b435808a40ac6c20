//! What the mode means. Nothing else in the gate reads it.

use serde::Deserialize;

/// What a layer does about a verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mode {
    /// Answers 422, or ends a stream with an error.
    #[default]
    Enforce,
    /// Keeps the status, and substitutes honest text for the reply.
    Replace,
    /// Records verdicts and changes nothing: no header is added and no call is stopped.
    Shadow,
}

impl Mode {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Replace => "replace",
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

    pub(super) fn mode_name(self) -> &'static str {
        self.mode.as_str()
    }

    /// Whether a verdict has any effect on the traffic.
    pub(super) fn is_on(self) -> bool {
        self.mode != Mode::Shadow
    }

    pub(super) fn replaces_replies(self) -> bool {
        self.mode == Mode::Replace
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
