//! What reviewers say of verdicts: a false alarm, a miss, or correct.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use super::access::{Audience, Viewer};
use crate::{
    gate::{Gate, ReviewError, Reviewer},
    ledger::{Basis, Draft, read},
    store::{Document, Which, Write, kind},
    types::{Blame, Finding, Verdict},
};

/// Of each sort, the latest this many are read.
const MAX_MARKS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mark {
    /// It was stopped, or would have been, and was true.
    FalseAlarm,
    /// It was allowed, and was false.
    Miss,
    /// The verdict was right.
    Correct,
}

impl Mark {
    const ALL: [Self; 3] = [Self::FalseAlarm, Self::Miss, Self::Correct];

    /// As routes, forms and commands name it.
    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mark| mark.as_str().replace('_', "-") == name)
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::FalseAlarm => "false_alarm",
            Self::Miss => "miss",
            Self::Correct => "correct",
        }
    }

    pub(super) fn sentence(self) -> &'static str {
        match self {
            Self::FalseAlarm => "Marked as a false alarm",
            Self::Miss => "Marked as a miss",
            Self::Correct => "Marked as correct",
        }
    }

    /// The label of its document in the store.
    fn label(self) -> &'static str {
        match self {
            Self::FalseAlarm => "",
            other => other.as_str(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Marked {
    pub mark: Mark,
    pub blame: Blame,
}

impl Marked {
    /// What the reviewer holds that `verdict` should have been: `allow` or `reject`.
    pub(crate) fn expected(&self, verdict: &Verdict) -> &'static str {
        match self.mark {
            Mark::Correct if is_alarm(verdict) => "reject",
            Mark::Miss => "reject",
            Mark::FalseAlarm | Mark::Correct => "allow",
        }
    }
}

/// Whether it stopped something, or would have if it were enforced.
pub(crate) fn is_alarm(verdict: &Verdict) -> bool {
    verdict.findings.iter().any(Finding::is_alarm)
}

/// Marks a verdict, in place of any earlier mark.
pub(crate) async fn mark(
    gate: &Gate,
    id: &str,
    marked: Marked,
    reviewer: &Reviewer,
) -> Result<(), ReviewError> {
    let verdict = visible_verdict(gate, id, reviewer).await?;
    let refuse = |cause: &str| Err(ReviewError::Forbidden(cause.to_owned()));
    let Some(basis) = Basis::load(&**gate.store(), id).await? else {
        return refuse("the verdict's content has been erased, or was never kept, so it cannot be marked");
    };
    let reply: String = basis.run.judged_texts(basis.from).map(|(_, text)| text).collect();
    let reply = gate.redactor().for_run(&basis.run).redact(&reply).to_lowercase();
    let quoted = marked.blame.claim.as_ref();
    match (marked.mark, is_alarm(&verdict)) {
        (Mark::FalseAlarm, false) => return refuse("the verdict was allowed, so it cannot be a false alarm"),
        (Mark::Miss, true) => return refuse("the verdict was not allowed, so it cannot be a miss"),
        _ if quoted.is_some_and(|claim| !reply.contains(&claim.to_lowercase())) => {
            return refuse("the reply does not have those words; quote the claim as it is written");
        }
        _ => {}
    }
    let document = Document {
        kind: kind::MARK,
        id: id.to_owned(),
        label: marked.mark.label().to_owned(),
        at: gate.now().as_microsecond(),
        body: json!(marked.blame).to_string().into(),
        ..Document::default()
    };
    record(gate, id, marked.mark.as_str(), reviewer, Write::Put(document)).await
}

pub(crate) async fn unmark(gate: &Gate, id: &str, reviewer: &Reviewer) -> Result<(), ReviewError> {
    visible_verdict(gate, id, reviewer).await?;
    of(gate, id).await?.ok_or(ReviewError::NotMarked)?;
    record(gate, id, "unmark", reviewer, Write::Delete(kind::MARK, id.to_owned())).await
}

async fn visible_verdict(gate: &Gate, id: &str, reviewer: &Reviewer) -> Result<Verdict, ReviewError> {
    let (verdict, entry) = read::decision(&**gate.store(), id).await?.ok_or(ReviewError::NotFound)?;
    Audience::of_decision(gate, &entry).require(Viewer::Reviewer(reviewer))?;
    Ok(verdict)
}

pub(super) async fn of(gate: &Gate, id: &str) -> Result<Option<Mark>, ReviewError> {
    let document = gate.store().document(kind::MARK, id).await?;
    Ok(document.and_then(|document| Mark::ALL.into_iter().find(|mark| mark.label() == document.label)))
}

async fn record(
    gate: &Gate,
    id: &str,
    action: &str,
    reviewer: &Reviewer,
    write: Write,
) -> Result<(), ReviewError> {
    let draft = Draft::new("review", id, gate.now(), json!({ "action": action, "reviewer": reviewer.id }));
    gate.append(Draft { writes: vec![write], ..draft }).await?;
    Ok(())
}

/// The marks, by the id of their verdict.
pub(crate) async fn all(gate: &Gate) -> Result<BTreeMap<String, Marked>, ReviewError> {
    let mut marks = BTreeMap::new();
    for mark in Mark::ALL {
        for document in gate.store().documents(kind::MARK, Which::Label(mark.label()), MAX_MARKS).await? {
            let blame = serde_json::from_slice(&document.body).unwrap_or_default();
            marks.insert(document.id, Marked { mark, blame });
        }
    }
    Ok(marks)
}
