//! Verdicts, scores and audits, rendered for people. Everything passes through the redactor first.

mod check;
mod codes;
mod documents;
mod explanation;
mod html;
mod readiness;
mod results;
mod row;
pub(crate) mod score;
pub(crate) mod text;

pub(crate) use self::{
    check::{Bucket, Check, Impact, Risk, State},
    codes::{FindingCodes, code_named, describe_code},
    documents::{ReportFormat, terminal},
    explanation::Explanation,
    results::{Readiness, Results},
    row::{Receipts, Row},
};
