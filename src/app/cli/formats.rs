//! The values of `--format` that several commands share.

/// For output with one record after another.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(super) enum ListFormat {
    #[default]
    Text,
    Jsonl,
}

/// For output that is one document.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(super) enum SummaryFormat {
    #[default]
    Text,
    Json,
}
