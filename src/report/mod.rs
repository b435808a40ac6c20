//! Verdicts and scores, rendered for people. Everything passes through the redactor first.

pub(crate) mod score;
pub(crate) mod text;
