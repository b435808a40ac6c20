//! A random sample of the replies that were allowed. Without one, nobody would learn of a miss.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use super::{
    access::{Audience, Viewer},
    conversation::Step,
    decisions::Detail,
    marks, stats,
};
use crate::{
    gate::{Gate, ReviewError},
    types::json::Fields,
};

pub(crate) const USUAL_SIZE: usize = 20;

/// `size` replies that nobody has marked, among the marked ones that the same draw gave.
///
/// The draw goes by a hash of the verdict's id, so it is the same for every reviewer and blind to what a
/// reply says.
pub(crate) async fn draw(gate: &Gate, size: usize, viewer: Viewer<'_>) -> Result<Vec<Detail>, ReviewError> {
    let mut drawn = BTreeSet::new();
    stats::each_recent_decision(gate, |entry, verdict| {
        let is_kept_reply = entry.text("stage") == "reply" && entry.has("content_hash");
        if is_kept_reply
            && !marks::is_alarm(&verdict)
            && Audience::of_decision(gate, entry).may_read_all(viewer)
        {
            drawn.insert((Sha256::digest(&verdict.id).to_vec(), verdict.id));
        }
    })
    .await?;
    let mut sample = Vec::new();
    let mut unmarked = 0;
    for (_, id) in drawn {
        if unmarked == size {
            break;
        }
        let detail = Detail::load(gate, &id, viewer).await?;
        let has_a_reply =
            |detail: &Detail| detail.steps.0.iter().any(|step| matches!(step, Step::Assistant { .. }));
        if let Some(detail) = detail.filter(has_a_reply).filter(|detail| !detail.is_withheld) {
            unmarked += usize::from(!detail.is_marked());
            sample.push(detail);
        }
    }
    viewer
        .record_many(gate, "sample", sample.iter().map(|detail| detail.verdict.id.as_str()).collect())
        .await?;
    Ok(sample)
}
