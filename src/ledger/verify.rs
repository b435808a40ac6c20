//! Checks chains a line at a time, from a store or from an export, in constant memory.

use std::collections::BTreeMap;

use pollster::block_on;
use serde::Deserialize;

use super::{
    chain::{Checkpoint, link},
    erasure::{self, Erased, chained_digest},
    read::PAGE,
};
use crate::{
    receipt::Keyring,
    store::{Entry, Scan, Store, StoreError},
    types::text::counted,
};

pub(crate) enum Line {
    /// Starts a chain, with its signed checkpoint.
    Chain { id: String, checkpoint: Option<String> },
    /// `columns` are the id and the time that a store files it under.
    Entry { seq: i64, hash: String, body: String, columns: Option<(String, i64)> },
    /// An entry that an export's filter left out.
    Omitted { seq: i64, hash: String, digest: String },
}

/// Every line of a store. What a live process adds meanwhile is left for the next time.
pub(crate) fn walk<E: From<StoreError>>(
    store: &dyn Store,
    mut each: impl FnMut(Line) -> Result<(), E>,
) -> Result<(), E> {
    for chain in block_on(store.chains())? {
        let signed =
            chain.checkpoint.as_deref().and_then(|text| serde_json::from_str::<Checkpoint>(text).ok());
        let end = chain.length.max(signed.map_or(0, |signed| signed.seq));
        let mut after = i64::MIN;
        each(Line::Chain { id: chain.id.clone(), checkpoint: chain.checkpoint })?;
        while after < end {
            let page = block_on(store.entries(Scan::Chain(chain.id.clone(), after), PAGE))?;
            after = page.last().map_or(end, |last| last.seq.max(after.saturating_add(1)));
            for Entry { seq, id, at, hash, body, .. } in page.into_iter().take_while(|entry| entry.seq <= end)
            {
                each(Line::Entry { seq, hash, body, columns: Some((id, at)) })?;
            }
        }
    }
    Ok(())
}

#[derive(Deserialize)]
struct StatedLink {
    chain: String,
    seq: i64,
    id: String,
    time: jiff::Timestamp,
    #[serde(default)]
    follows: BTreeMap<String, i64>,
    #[serde(default)]
    lost: u64,
}

#[derive(Default)]
pub(crate) struct Totals {
    pub chains: usize,
    pub entries: u64,
    pub omitted: u64,
    pub erased: u64,
    /// Entries after the latest checkpoint that is kept elsewhere.
    pub uncovered: u64,
    /// Entries that a writer says it could not store.
    pub lost: u64,
}

impl Totals {
    /// What an auditor has to know besides that it verifies.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let remarks = [
            (
                self.uncovered,
                "entry",
                "not yet covered by a checkpoint kept elsewhere, so a rollback to an older copy would not show",
            ),
            (self.omitted, "entry", "left out by the export's filter, with only the hash here"),
            (self.erased, "entry", "with a caller or a text erased; what is left is signed"),
            (self.lost, "more entry", "could not be stored at the time; `gap` entries say when"),
        ];
        let remarks = remarks.into_iter().filter(|(count, ..)| *count > 0);
        remarks.map(|(count, noun, remark)| format!("{} {remark}", counted(count, noun))).collect()
    }
}

struct Current {
    checkpoint: Checkpoint,
    seq: i64,
    hash: String,
    /// The last entry that an outside checkpoint has confirmed.
    confirmed: i64,
}

pub(crate) struct Verifier<'a> {
    keys: &'a Keyring,
    outside: BTreeMap<(String, i64), String>,
    /// How long each chain has to be, going by later chains and outside checkpoints.
    promised: BTreeMap<String, i64>,
    lengths: BTreeMap<String, i64>,
    current: Option<Current>,
    totals: Totals,
}

fn bad(chain: &str, seq: i64, cause: &str) -> String {
    format!("chain {chain}, entry {seq}: {cause}")
}

impl<'a> Verifier<'a> {
    pub(crate) fn new(keys: &'a Keyring, outside: Vec<Checkpoint>) -> Self {
        let outside: BTreeMap<_, _> =
            outside.into_iter().map(|kept| ((kept.chain, kept.seq), kept.hash)).collect();
        Self {
            keys,
            promised: outside.keys().cloned().collect(),
            outside,
            lengths: BTreeMap::new(),
            current: None,
            totals: Totals::default(),
        }
    }

    /// The error names the first bad entry.
    pub(crate) fn take(&mut self, line: Line) -> Result<(), String> {
        let (seq, hash, digest, entry) = match line {
            Line::Chain { id, checkpoint } => {
                self.end_chain()?;
                let checkpoint = checkpoint
                    .ok_or("the chain is not registered".to_owned())
                    .and_then(|text| Checkpoint::verified(&text, self.keys));
                let checkpoint = checkpoint.and_then(|own| {
                    (own.chain == id)
                        .then_some(own)
                        .ok_or("the checkpoint belongs to another chain".to_owned())
                });
                self.current = Some(Current {
                    checkpoint: checkpoint.map_err(|cause| bad(&id, 1, &cause))?,
                    seq: 0,
                    hash: String::new(),
                    confirmed: 0,
                });
                return Ok(());
            }
            Line::Entry { seq, hash, body, columns } => {
                (seq, hash, chained_digest(&body), Some((body, columns)))
            }
            Line::Omitted { seq, hash, digest } => (seq, hash, digest, None),
        };
        let current = self.current.as_mut().ok_or("an entry comes before any checkpoint")?;
        current.seq += 1;
        let chain = &current.checkpoint.chain;
        let expected = current.seq;
        let fault = |cause: &str| Err(bad(chain, expected, cause));
        if seq != expected {
            return fault(&format!("the entry is missing or out of order; entry {seq} stands in its place"));
        }
        current.hash = link(&current.hash, &digest);
        if current.hash != hash {
            return fault("the entry does not match its hash, so it has been edited or moved");
        }
        let outside = self.outside.get(&(chain.clone(), seq));
        if seq > current.checkpoint.seq {
            return fault("no checkpoint covers the entry, so it was added without the key");
        }
        if outside.is_some_and(|kept| *kept != hash)
            || seq == current.checkpoint.seq && current.checkpoint.hash != hash
        {
            return Err(bad(
                chain,
                current.confirmed + 1,
                &format!(
                    "the chain was rewritten between here and entry {seq}, where it differs from its signed checkpoint"
                ),
            ));
        }
        current.confirmed = outside.map_or(current.confirmed, |_| seq);
        self.totals.entries += 1;
        let Some((body, columns)) = entry else {
            self.totals.omitted += 1;
            return Ok(());
        };
        if let Some(erased) = Erased::read(&body) {
            if !erased.is_signed(self.keys) {
                return fault("the entry has been erased, and no key signed what is left of it");
            }
            self.totals.erased += 1;
        }
        let is_in_place = |stated: &StatedLink| {
            stated.chain == *chain
                && stated.seq == seq
                && columns
                    .as_ref()
                    .is_none_or(|(id, at)| *id == stated.id && *at == stated.time.as_microsecond())
        };
        let Some(stated) = StatedLink::deserialize(erasure::fields(&body)).ok().filter(is_in_place) else {
            return fault("the entry is filed under another id, time or place than it states");
        };
        self.totals.lost = self.totals.lost.saturating_add(stated.lost);
        for (chain, length) in stated.follows {
            let promised = self.promised.entry(chain).or_default();
            *promised = length.max(*promised);
        }
        Ok(())
    }

    fn end_chain(&mut self) -> Result<(), String> {
        let Some(Current { checkpoint, seq, confirmed, .. }) = self.current.take() else { return Ok(()) };
        if seq < checkpoint.seq {
            return Err(bad(
                &checkpoint.chain,
                seq + 1,
                &format!(
                    "the entry is missing; the chain is cut short of its {}",
                    counted(checkpoint.seq, "entry")
                ),
            ));
        }
        self.totals.uncovered += (seq - confirmed).unsigned_abs();
        self.lengths.insert(checkpoint.chain, seq);
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Totals, String> {
        self.end_chain()?;
        for (chain, promised) in &self.promised {
            let length = self.lengths.get(chain).copied().unwrap_or_default();
            if length < *promised {
                return Err(bad(
                    chain,
                    length + 1,
                    &format!(
                        "the entry is missing; a later chain or a checkpoint kept elsewhere shows {}",
                        counted(promised, "entry")
                    ),
                ));
            }
        }
        Ok(Totals { chains: self.lengths.len(), ..self.totals })
    }
}
