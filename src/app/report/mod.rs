//! Verdicts, scores and audits, rendered for people. Everything passes through the redactor first.

mod documents;
mod explanation;
mod html;
mod readiness;
mod results;
pub(crate) mod score;
pub(crate) mod text;

pub(crate) use self::{
    documents::{Document, terminal},
    explanation::Explanation,
    results::{Bucket, Check, Harm, Readiness, Receipts, Results, Risk, Row, State},
};
