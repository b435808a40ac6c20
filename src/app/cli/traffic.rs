//! A deployment's traffic, from files or from the store, for the commands that take either.

use std::{collections::BTreeMap, io, path::PathBuf};

use jiff::Timestamp;
use pollster::block_on;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::{
    Failure, Status,
    flags::{LearnedFlags, PackFlags},
    progress::Progress,
    runs::map_runs,
    selection::time,
    storage::StoreFlags,
    tell,
};
use crate::{
    app::input::Loaded,
    config::Config,
    gate::Gate,
    ledger::{
        Basis, Recorded,
        read::{self, Cursor},
    },
    review::marks::{self, Marked},
    store::Access,
    types::{json::Fields, text::counted},
};

/// How many decisions are read from the store before they are worked on.
const BATCH: usize = 256;

#[derive(clap::Args)]
pub(super) struct TrafficFlags {
    /// Files or folders of recorded runs, `-` for stdin, or a store's `.db` file [default: the store]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The store to read: a SQLite file or a postgres:// URL [default: $RECEIPTS_STORE, `store` in the configuration, or receipts.db]
    #[arg(long, value_name = "PATH|URL", conflicts_with = "paths")]
    store: Option<String>,
    /// The store's key file [default: `keys` in the configuration, or the one beside a SQLite store]
    #[arg(long, value_name = "FILE")]
    keys: Option<PathBuf>,
    /// Read only the store's decisions from this time on: 2027-01-31, 2027-01-31T09:00:00Z, or an age such as 7d
    #[arg(long, value_name = "TIME", value_parser = time, conflicts_with = "paths")]
    since: Option<Timestamp>,
    /// Trust the tool results in requests and responses; give this if the proxy ran with it
    #[arg(long)]
    trust_reported: bool,
    #[command(flatten)]
    packs: PackFlags,
}

impl TrafficFlags {
    /// None if files are to be read.
    fn storage(&self) -> Option<StoreFlags> {
        let store = match self.paths.as_slice() {
            [] => self.store.clone().or_else(|| std::env::var("RECEIPTS_STORE").ok()),
            [path] if path.extension().is_some_and(|extension| extension == "db") => {
                Some(path.display().to_string())
            }
            _ => return None,
        };
        Some(StoreFlags { store, keys: self.keys.clone() })
    }

    pub(super) fn gate(&self, mut config: Config, learned: &LearnedFlags) -> Result<Gate, Failure> {
        config.trust_reported = self.trust_reported.then_some(true).or(config.trust_reported);
        let config = config.without_review();
        let Some(storage) = self.storage() else {
            return Ok(learned.offline_gate(&self.packs, config)?);
        };
        Ok(storage.open(learned.builder(&self.packs, &config)?, &config, Access::ReadOnly)?)
    }

    /// Applies `map` to every run, and gives `each` the results in order. A reviewer's mark becomes the run's `expect`.
    pub(super) fn map_runs<T: Send>(
        &self,
        gate: &Gate,
        map: impl Fn(Loaded) -> T + Sync,
        mut each: impl FnMut(T) -> io::Result<Status>,
    ) -> Result<Status, Failure> {
        if self.storage().is_none() {
            return map_runs(&self.paths, gate, map, each);
        }
        let marks = block_on(marks::all(gate))?;
        let mut cursor = Cursor::new(&**gate.store(), self.since, None, false);
        let progress = Progress::counter("decisions read");
        let mut status = Status::Clean;
        let mut erased = 0;
        let mut has_more = true;
        while has_more {
            let mut batch = Vec::new();
            while has_more && batch.len() < BATCH {
                match block_on(cursor.next())? {
                    Some(entry) if entry.text("kind") != "decision" => {}
                    Some(entry) => match load(gate, &entry, &marks)? {
                        Some(loaded) => batch.push(loaded),
                        None => erased += 1,
                    },
                    None => has_more = false,
                }
            }
            progress.advance(batch.len());
            for mapped in batch.into_par_iter().map(&map).collect::<Vec<_>>() {
                status = status.max(each(mapped)?);
            }
        }
        drop(progress);
        if erased > 0 {
            tell(&format!("note: left out {} whose content is erased", counted(erased, "decision")));
        }
        Ok(status)
    }
}

/// None if the decision's content is gone.
fn load(gate: &Gate, entry: &Value, marks: &BTreeMap<String, Marked>) -> Result<Option<Loaded>, Failure> {
    let id = entry.text("id");
    let Some((verdict, basis)) = read::verdict(entry).zip(block_on(Basis::load(&**gate.store(), id))?) else {
        return Ok(None);
    };
    let labels = match marks.get(id) {
        Some(marked @ Marked { blame, .. }) => {
            json!({ "id": id, "expect": marked.expected(&verdict), "claim": blame.claim, "tool": blame.tool })
        }
        None => json!({ "id": id }),
    };
    let approved = verdict.findings.iter().filter(|finding| finding.is_approved());
    let approved_rules = approved.map(|finding| finding.name().to_owned()).collect();
    let recorded = Recorded { basis, policy_digest: verdict.policy_digest };
    Ok(Some(Loaded { approved_rules, ..Loaded::of_decision(id, &labels, recorded) }))
}
