//! What goes into an entry, and what is kept apart from it.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{
    basis::Basis,
    chain,
    history::{Histories, Shared},
    quotes,
};
use crate::{
    action::Interpreted,
    engine::Engine,
    policy::Policy,
    redact::Redactor,
    sink::Pending,
    store::{Document, Store, Write, kind, random},
    types::{Event, Identity, Run, Verdict, text::clip},
};

const FORMAT: u32 = 2;
/// About what an entry's own fields take in memory.
const ENTRY_BYTES: usize = 2 << 10;

pub(crate) struct Decided {
    pub verdict: Verdict,
    pub basis: Basis,
    /// About the size of the basis.
    pub bytes: usize,
    /// The calls of the basis.
    pub calls: Vec<Arc<Interpreted>>,
    pub engine: Arc<Engine>,
    pub packet: Option<Arc<Pending>>,
}

/// An entry that has not been redacted, hashed or numbered.
pub(crate) struct Draft {
    pub kind: &'static str,
    pub id: String,
    pub at: Timestamp,
    pub identity: Identity,
    /// An object. Its `tool` and `reason` are redacted, and nothing else in it may need to be.
    pub fields: Value,
    pub decided: Option<Box<Decided>>,
    /// What is committed together with it.
    pub writes: Vec<Write>,
}

/// An entry that lacks only its place in the chain.
pub(super) struct Finished {
    pub id: String,
    pub at: Timestamp,
    pub fields: Map<String, Value>,
    /// The engine that made the decision.
    pub engine: Option<Arc<Engine>>,
    /// A piece of history among its writes: its conversation, and the events up to its end.
    pub new_piece: Option<(String, Shared, Vec<Event>)>,
}

/// A verdict on `run` as it may leave the process.
pub(crate) fn publishable(verdict: Verdict, run: &Run, policy: &Policy, redactor: &Redactor) -> Verdict {
    let mut verdict = if policy.allows_free_text() { verdict } else { verdict.without_free_text() };
    if verdict.may_quote_its_run() {
        redactor.for_run(run).redact_verdict(&mut verdict);
    } else {
        redactor.redact_verdict(&mut verdict);
    }
    verdict
}

impl Draft {
    pub(crate) fn new(kind: &'static str, id: impl Into<String>, at: Timestamp, fields: Value) -> Self {
        let identity = Identity::default();
        Self { kind, id: id.into(), at, identity, fields, decided: None, writes: Vec::new() }
    }

    pub(super) fn size(&self) -> usize {
        ENTRY_BYTES + self.decided.as_ref().map_or(0, |decided| decided.bytes)
    }

    /// The entry, and the documents that go with it.
    pub(super) fn finish(
        self,
        store: &(dyn Store + 'static),
        redactor: &Redactor,
        histories: &mut Histories,
    ) -> (Finished, Vec<Write>) {
        let id = clip(&self.id, 200).replace('\0', "");
        let mut entry = Finished { id, at: self.at, fields: Map::new(), engine: None, new_piece: None };
        entry.add(self.fields);
        for name in ["tool", "reason"] {
            if let Some(Value::String(text)) = entry.fields.get_mut(name) {
                *text = clip(&redactor.redact(text), 2000).into_owned();
            }
        }
        // Once the salt is erased with the rest, the entry's digest confirms no guess at what it said.
        let salt = random::<16>().map(hex::encode).unwrap_or_default();
        entry.add(json!({
            "format": FORMAT,
            "kind": self.kind,
            "id": entry.id,
            "time": self.at,
            "caller": self.identity.caller_id(),
            "conversation": self.identity.conversation_id(),
            "salt": salt,
        }));
        let mut documents = Vec::new();
        if let Some(decided) = self.decided {
            if store.is_durable() || !decided.verdict.is_allowed() {
                documents = entry.keep_content(&decided, &self.identity, store, histories);
            }
            if let Some(packet) = &decided.packet {
                let body = packet.packet(redactor).as_json().to_string().into();
                documents.push(Write::Put(entry.document(kind::PACKET, body)));
            }
            let Decided { verdict, basis, engine, .. } = *decided;
            let is_private = (!engine.policy.allows_free_text()).then_some(true);
            let readers = Some(engine.policy.readers()).filter(|roles| !roles.is_empty());
            entry.add(json!({ "engine_digest": engine.digest, "private": is_private, "readers": readers }));
            entry.add(json!(publishable(verdict, &basis.run, &engine.policy, redactor)));
            entry.engine = Some(engine);
        }
        let quotes = quotes::take(&mut entry.fields);
        if !quotes.is_empty() {
            let text = Value::Object(quotes).to_string();
            let id = store.keyed_hash(&[salt.as_str(), &text].concat());
            entry.fields.insert(quotes::HASH.to_owned(), id.as_str().into());
            documents.push(Write::Put(Document { id, ..entry.document(kind::QUOTES, text.into()) }));
        }
        (entry, documents)
    }
}

impl Finished {
    /// Adds the fields of an object, apart from those that are null.
    fn add(&mut self, object: Value) {
        if let Value::Object(fields) = object {
            self.fields.extend(fields.into_iter().filter(|(_, field)| !field.is_null()));
        }
    }

    fn document(&self, kind: &'static str, body: Vec<u8>) -> Document {
        Document { kind, id: self.id.clone(), at: self.at.as_microsecond(), body, ..Document::default() }
    }

    fn keep_content(
        &mut self,
        Decided { basis, bytes, calls, .. }: &Decided,
        identity: &Identity,
        store: &(dyn Store + 'static),
        histories: &mut Histories,
    ) -> Vec<Write> {
        // The memory store might evict a piece that is still needed.
        let sharing =
            if store.is_durable() { histories.share(store, identity, &basis.run, *bytes) } else { None };
        let (body, hash) = basis.encode(sharing.as_ref().and_then(|sharing| sharing.shared.as_ref()), store);
        self.add(json!({ "content_hash": hash, "subjects": subjects(basis, calls, store) }));
        let mut content = self.document(kind::CONTENT, body);
        let mut writes = Vec::new();
        if let Some(sharing) = sharing {
            content.group.clone_from(&sharing.group);
            if let Some((write, shared)) = sharing.write.zip(sharing.shared) {
                let start = basis.run.events.iter().take(shared.events).cloned().collect();
                self.new_piece = Some((sharing.group, shared, start));
                writes.push(write);
            }
        }
        writes.push(Write::Put(content));
        writes
    }
}

/// The patients or matters that the content is about, as keyed hashes.
fn subjects(basis: &Basis, calls: &[Arc<Interpreted>], store: &dyn Store) -> BTreeSet<String> {
    let attributes =
        basis.caller.iter().flat_map(|caller| ["patient", "matter"].map(|name| caller.attributes.get(name)));
    let subjects: BTreeSet<&String> =
        calls.iter().flat_map(|call| &call.action.subjects).chain(attributes.flatten()).collect();
    subjects.into_iter().map(|subject| chain::subject(store, subject)).collect()
}
