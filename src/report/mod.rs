//! Verdicts, scores and audits, rendered for people. Everything passes through the redactor first.

mod documents;
mod results;
pub(crate) mod score;
pub(crate) mod text;

pub(crate) use self::{
    documents::{Document, terminal},
    results::{Bucket, Check, Harm, Readiness, Receipts, Results, Risk, Row, State},
};
