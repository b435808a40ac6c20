//! Retention and erasure. The chain stays whole.

use std::{collections::BTreeSet, path::PathBuf};

use pollster::block_on;
use serde_json::{Map, Value, json};

use super::{
    filter::Filter,
    legal_hold::LegalHolds,
    outputs::{Output, edit_log, packet_files},
};
use crate::{
    app::failure::Failure,
    gate::{Gate, hold::Hold, interim_group},
    ledger::{
        Draft,
        erasure::{self, Erased},
        history, quotes,
        read::PAGE,
    },
    store::{Document, Entry, Scan, Which, Write, kind},
    types::{ConfigError, json::Fields},
};

/// The label of a content document that has been emptied.
const ERASED: &str = "erased";
const BATCH: usize = 1000;
/// The fields that tell who an entry is about.
const IDENTIFYING_FIELDS: [&str; 7] =
    ["caller", "conversation", "route", "subjects", "scope", "receipt", "trace_id"];
/// These are erased too. With any of them left, the entry's digest could confirm a guess at what was erased.
const HASH_FIELDS: [&str; 5] = ["salt", "content_hash", "arguments_hash", "receipt_hash", quotes::HASH];

pub(crate) struct Prune {
    pub filter: Filter,
    /// Besides those that gates have registered.
    pub packet_folders: Vec<PathBuf>,
    pub decision_logs: Vec<PathBuf>,
    pub is_a_dry_run: bool,
}

#[derive(Default)]
pub(crate) struct Pruned {
    pub decisions: usize,
    /// Under a legal hold, or awaiting review.
    pub kept: usize,
    pub packet_files: usize,
    pub log_lines: usize,
}

struct Pruner<'a> {
    prune: &'a Prune,
    gate: &'a Gate,
    legal_holds: LegalHolds,
    packet_folders: BTreeSet<PathBuf>,
    pruned: Pruned,
    /// What has yet to be committed: its writes, how many decisions those erase, and their conversations.
    writes: Vec<Write>,
    decisions: usize,
    conversations: BTreeSet<String>,
    /// The conversations whose notes for later requests have been deleted.
    interim_groups: BTreeSet<String>,
}

impl Prune {
    pub(crate) fn run(&self, gate: &Gate) -> Result<Pruned, Failure> {
        self.check(gate)?;
        let mut pruner = Pruner {
            prune: self,
            gate,
            legal_holds: LegalHolds::load(gate)?,
            packet_folders: Output::PacketFolder.paths(gate, &self.packet_folders)?,
            pruned: Pruned::default(),
            writes: Vec::new(),
            decisions: 0,
            conversations: BTreeSet::new(),
            interim_groups: BTreeSet::new(),
        };
        pruner.delete_interim(Which::Due(gate.now().as_microsecond()))?;
        let mut cursor = self.filter.cursor(gate)?;
        let is_chosen = self.filter.predicate(gate);
        while let Some(entry) = block_on(cursor.next_as_stored())? {
            let fields = erasure::fields(&entry.body);
            if is_chosen(&fields) || self.is_about_the_caller(&fields) {
                pruner.prune_entry(&entry, &fields)?;
            }
            if pruner.writes.len() >= BATCH {
                pruner.commit()?;
            }
        }
        pruner.commit()?;
        for log in Output::DecisionLog.paths(gate, &self.decision_logs)? {
            pruner.pruned.log_lines += edit_log(&log, self.is_a_dry_run, |line| {
                if is_chosen(line)
                    && !pruner.legal_holds.covers(line)
                    && let Some(fields) = line.as_object_mut()
                {
                    self.strip(fields);
                }
            })?;
        }
        Ok(pruner.pruned)
    }

    fn has_a_scope(&self) -> bool {
        let entry_scope = &self.filter.entry_scope;
        entry_scope.caller.is_some() || entry_scope.conversation.is_some() || entry_scope.subject.is_some()
    }

    fn check(&self, gate: &Gate) -> Result<(), Failure> {
        let until = self.filter.until;
        if until.is_none() && !self.has_a_scope() {
            return Err(Failure::Other(
                "say what to erase, with --before, --caller, --conversation or --subject".to_owned(),
            ));
        }
        if let Some(until) = until.filter(|until| *until > gate.now()) {
            return Err(Failure::Other(format!(
                "`--before` is in the future ({until}); to erase everything so far, give `now`"
            )));
        }
        Ok(())
    }

    /// Whether it is the entry of a legal hold on the caller, or of an earlier erasure of them.
    fn is_about_the_caller(&self, entry: &Value) -> bool {
        self.filter.entry_scope.caller.as_ref().is_some_and(|caller| entry.at("scope").at("caller") == caller)
    }

    /// Takes out the free text, which entries of format 1 have, and if a caller is being erased,
    /// who that was.
    fn strip(&self, fields: &mut Map<String, Value>) {
        quotes::take(fields);
        if self.filter.entry_scope.caller.is_some() {
            fields.retain(|name, _| !IDENTIFYING_FIELDS.contains(&name.as_str()));
        }
    }
}

impl Pruner<'_> {
    fn prune_entry(&mut self, entry: &Entry, fields: &Value) -> Result<(), Failure> {
        match fields.text("kind") {
            "decision" => self.prune_decision(entry, fields),
            "outcome" if !self.legal_holds.covers(fields) => {
                if !matches!(block_on(self.gate.store().find(&entry.id)), Ok(None)) {
                    self.writes.push(Write::DeleteRecord(entry.id.clone()));
                }
                self.erase_from_the_chain(entry)
            }
            "legal_hold" | "erasure" if !self.legal_holds.covers(fields.at("scope")) => {
                self.erase_from_the_chain(entry)
            }
            // A review goes with its decision.
            _ => Ok(()),
        }
    }

    fn prune_decision(&mut self, entry: &Entry, fields: &Value) -> Result<(), Failure> {
        let store = self.gate.store();
        let id = &entry.id;
        // A row that cannot be read is erased like any other.
        let content = block_on(store.document(kind::CONTENT, id)).ok().flatten();
        let has_content = content.as_ref().is_none_or(|content| content.label != ERASED);
        let hold = if fields.at("hold") == id { block_on(self.gate.holds().get(id))? } else { None };
        if self.legal_holds.covers(fields) || hold.as_ref().is_some_and(|hold| hold.state.is_open()) {
            self.pruned.kept += usize::from(has_content);
            return Ok(());
        }
        for file in packet_files(&self.packet_folders, id) {
            if !self.prune.is_a_dry_run {
                std::fs::remove_file(&file).map_err(|error| ConfigError::new(file.display(), error))?;
            }
            self.pruned.packet_files += 1;
        }
        if has_content {
            self.conversations.extend(content.map(|content| content.group).filter(|group| !group.is_empty()));
            self.erase_content(id, fields, hold.as_ref())?;
        }
        self.erase_from_the_chain(entry)?;
        if fields.has("hold") {
            let others = block_on(store.entries(Scan::Id(id.clone()), PAGE))?;
            let is_review = |other: &&Entry| erasure::fields(&other.body).text("kind") == "review";
            others.iter().filter(is_review).try_for_each(|review| self.erase_from_the_chain(review))?;
        }
        Ok(())
    }

    fn erase_content(&mut self, id: &str, fields: &Value, hold: Option<&Hold>) -> Result<(), Failure> {
        self.writes.extend([kind::PACKET, kind::MARK].map(|kind| Write::Delete(kind, id.to_owned())));
        self.writes.extend(hold.into_iter().flat_map(Hold::deletions));
        self.writes.extend(fields.at("call").as_str().map(|call| Write::DeleteRecord(call.to_owned())));
        let cited = fields.list("claims").iter().flat_map(|claim| claim.list("calls"));
        self.writes.extend(cited.map(|call| Write::Delete(kind::CLAIM, format!("{id}/{}", call.text("id")))));
        if self.prune.has_a_scope() {
            let store = self.gate.store();
            let group =
                interim_group(&**store, fields.at("caller").as_str(), fields.at("conversation").as_str());
            if self.interim_groups.insert(group.clone()) {
                self.delete_interim(Which::Group(group))?;
            }
        }
        // The stored response is emptied but kept, so that a retry with its idempotency key still runs
        // nothing.
        for response in block_on(self.gate.store().documents(kind::RESPONSE, Which::Group(id.to_owned()), 1))?
        {
            self.writes.push(Write::Put(Document { body: Vec::new(), ..response }));
        }
        let id = id.to_owned();
        let label = ERASED.to_owned();
        let at = self.gate.now().as_microsecond();
        self.writes.push(Write::Put(Document { kind: kind::CONTENT, id, label, at, ..Document::default() }));
        self.decisions += 1;
        Ok(())
    }

    fn delete_interim(&mut self, which: Which) -> Result<(), Failure> {
        let store = self.gate.store();
        let is_a_dry_run = self.prune.is_a_dry_run;
        loop {
            let notes = block_on(store.documents(kind::INTERIM, which.clone(), BATCH))?;
            if notes.is_empty() || is_a_dry_run {
                return Ok(());
            }
            block_on(
                store.commit(notes.into_iter().map(|note| Write::Delete(kind::INTERIM, note.id)).collect()),
            )?;
        }
    }

    fn erase_from_the_chain(&mut self, entry: &Entry) -> Result<(), Failure> {
        let Value::Object(whole) = erasure::fields(&entry.body) else { return Ok(()) };
        if let Some(Value::String(id)) = whole.get(quotes::HASH)
            && !matches!(block_on(self.gate.store().document(kind::QUOTES, id)), Ok(None))
        {
            self.writes.push(Write::Delete(kind::QUOTES, id.clone()));
        }
        let mut left = whole.clone();
        self.prune.strip(&mut left);
        if left == whole {
            return Ok(());
        }
        left.retain(|name, _| !HASH_FIELDS.contains(&name.as_str()));
        let body = Erased::sign(&entry.body, &left.into(), self.gate.keys());
        let body = body.ok_or_else(|| {
            Failure::Other("erasing needs a key that can sign, and only public keys were given".to_owned())
        })?;
        self.writes.push(Write::Erase { chain: entry.chain.clone(), seq: entry.seq, body });
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Failure> {
        let gate = self.gate;
        let filter = &self.prune.filter;
        let writes = std::mem::take(&mut self.writes);
        let decisions = std::mem::take(&mut self.decisions);
        self.pruned.decisions += decisions;
        if writes.is_empty() || self.prune.is_a_dry_run {
            return Ok(());
        }
        // The entry must not bring back the name that it erases.
        let mut scope = filter.entry_scope.pattern(gate);
        if let Some(caller) = &filter.entry_scope.caller {
            scope = json!({ "caller_hash": gate.store().keyed_hash(&format!("caller {caller}")) });
        }
        let fields = json!({ "decisions": decisions, "scope": scope, "before": filter.until });
        block_on(
            gate.append(Draft { writes, ..Draft::new("erasure", gate.new_id("era"), gate.now(), fields) }),
        )?;
        for conversation in std::mem::take(&mut self.conversations) {
            let unused = block_on(history::sweep(&**gate.store(), &conversation))?;
            block_on(gate.store().commit(unused))?;
        }
        self.legal_holds = LegalHolds::load(gate)?;
        Ok(())
    }
}
