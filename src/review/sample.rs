//! A random sample of the replies that were allowed. Without one, nobody would learn of a miss.

use std::collections::BTreeSet;

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{
    marks::{self, Mark},
    stats,
    view::{self, Turn},
};
use crate::{
    gate::{Gate, ReviewError},
    ledger::read,
    types::json::Fields,
};

pub(crate) const USUAL_SIZE: usize = 20;

#[derive(Serialize)]
pub(crate) struct Sampled {
    pub id: String,
    #[serde(flatten)]
    pub turn: Turn,
    pub mark: Option<Mark>,
}

/// `size` replies that nobody has marked, among the marked ones that the same draw gave.
///
/// The draw goes by a hash of the verdict's id, so it is the same for every reviewer and blind to what a reply says.
pub(crate) async fn draw(gate: &Gate, size: usize) -> Result<Vec<Sampled>, ReviewError> {
    let mut drawn = BTreeSet::new();
    stats::each_recent_decision(gate, |entry| {
        let is_kept_reply = entry.text("stage") == "reply" && entry.has("content_hash");
        if is_kept_reply && read::verdict(entry).is_some_and(|verdict| !marks::is_alarm(&verdict)) {
            drawn.insert((Sha256::digest(entry.text("id")).to_vec(), entry.text("id").to_owned()));
        }
    })
    .await?;
    let (marks, mut sample, mut unmarked) = (marks::all(gate).await?, Vec::new(), 0);
    for (_, id) in drawn {
        if unmarked == size {
            break;
        }
        let turn = view::basis(gate, &id).await?.map(|basis| view::turn(gate, &basis));
        let Some(turn) = turn.filter(|turn| !turn.reply.is_empty()) else { continue };
        let mark = marks.get(&id).map(|marked| marked.mark);
        unmarked += usize::from(mark.is_none());
        sample.push(Sampled { id, turn, mark });
    }
    Ok(sample)
}
