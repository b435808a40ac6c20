//! What goes into an entry, and what is kept apart from it.

use std::{collections::BTreeSet, io::Write as _, sync::Arc};

use flate2::{Compression, write::DeflateEncoder};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::{
    action::Interpreted,
    engine::Engine,
    policy::{Policy, Stage, Tally},
    redact::Redactor,
    sink::Pending,
    store::{
        Document, Store, Write,
        codec::{StoredCaller, StoredRun},
        kind,
    },
    types::{Caller, Decision, Identity, Run, ToolDefinition, Verdict, json::Fields, text::clip},
};

/// Setting a compressor up costs more than storing this much.
const COMPRESSED_FROM: usize = 8 << 10;
const PLAIN: u8 = b'j';
const DEFLATED: u8 = b'z';

/// Everything that the engine decided from, and so all that a replay needs.
#[derive(Clone, Debug)]
pub(crate) struct Basis {
    pub stage: Stage,
    /// For a call or a result, it ends with that call.
    pub run: Run,
    pub from: usize,
    pub caller: Option<Caller>,
    pub now: Timestamp,
    /// The counters of the call, or of each call that a reply asks for.
    pub tallies: Vec<Vec<Tally>>,
    /// The engine's own, before approvals and faults.
    pub decision: Decision,
}

#[derive(serde::Deserialize, serde::Serialize)]
pub(super) struct StoredBasis {
    stage: Stage,
    run: StoredRun,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Arc<ToolDefinition>>,
    from: usize,
    caller: Option<StoredCaller>,
    now: Timestamp,
    tallies: Vec<Vec<Tally>>,
    decision: Decision,
}

impl From<&Basis> for StoredBasis {
    fn from(basis: &Basis) -> Self {
        let Basis { stage, from, now, decision, .. } = *basis;
        let (run, tools) = ((&basis.run).into(), basis.run.stored_tools());
        let (caller, tallies) = (basis.caller.as_ref().map(Into::into), basis.tallies.clone());
        Self { stage, run, tools, from, caller, now, tallies, decision }
    }
}

impl From<StoredBasis> for Basis {
    fn from(StoredBasis { stage, run, tools, from, caller, now, tallies, decision }: StoredBasis) -> Self {
        let (run, caller) = (Run { tools, ..run.into() }, caller.map(Into::into));
        Self { stage, run, from, caller, now, tallies, decision }
    }
}

impl Basis {
    fn encode(&self) -> String {
        serde_json::to_string(&StoredBasis::from(self)).unwrap_or_default()
    }

    /// Reads a content document's body, and also gives the text that its entry has the hash of.
    pub(crate) fn decode(body: &[u8]) -> Option<(Self, String)> {
        let text = match body.split_first()? {
            (&DEFLATED, rest) => std::io::read_to_string(flate2::read::DeflateDecoder::new(rest)).ok()?,
            (_, rest) => String::from_utf8(rest.to_vec()).ok()?,
        };
        Some((serde_json::from_str::<StoredBasis>(&text).ok()?.into(), text))
    }
}

fn packed(text: &str) -> Vec<u8> {
    let deflate = || {
        let mut encoder = DeflateEncoder::new(vec![DEFLATED], Compression::fast());
        encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).ok()
    };
    (text.len() >= COMPRESSED_FROM)
        .then(deflate)
        .flatten()
        .unwrap_or_else(|| [&[PLAIN], text.as_bytes()].concat())
}

pub(crate) struct Decided {
    pub verdict: Verdict,
    pub basis: Basis,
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
    pub writes: Vec<Write>,
}

/// A verdict as it may leave the process.
pub(crate) fn publishable(verdict: Verdict, policy: &Policy, redactor: &Redactor) -> Verdict {
    let mut verdict = if policy.allows_free_text() { verdict } else { verdict.without_free_text() };
    redactor.redact_verdict(&mut verdict);
    verdict
}

impl Draft {
    pub(crate) fn new(kind: &'static str, id: impl Into<String>, at: Timestamp, fields: Value) -> Self {
        Self {
            kind,
            id: id.into(),
            at,
            identity: Identity::default(),
            fields,
            decided: None,
            writes: Vec::new(),
        }
    }

    /// The entry's fields, and the writes that go with it.
    pub(super) fn finish(self, store: &dyn Store, redactor: &Redactor) -> (Map<String, Value>, Vec<Write>) {
        let (mut fields, mut writes) = (Map::new(), self.writes);
        let mut add = |more: Value| {
            fields.extend(
                more.as_object()
                    .into_iter()
                    .flatten()
                    .filter(|(_, field)| !field.is_null())
                    .map(|(name, field)| (name.clone(), field.clone())),
            )
        };
        let redacted =
            |name| self.fields.at(name).as_str().map(|text| clip(&redactor.redact(text), 2000).into_owned());
        let texts = json!({ "tool": redacted("tool"), "reason": redacted("reason") });
        add(self.fields);
        add(texts);
        let id = clip(&self.id, 200).replace('\0', "");
        add(
            json!({ "format": 1, "kind": self.kind, "id": id, "time": self.at, "caller": self.identity.caller_id(), "conversation": self.identity.conversation_id() }),
        );
        if let Some(Decided { verdict, basis, calls, engine, packet }) = self.decided.map(|decided| *decided)
        {
            let document = |kind, body| {
                Write::Put(Document {
                    kind,
                    id: id.clone(),
                    at: self.at.as_microsecond(),
                    body,
                    ..Document::default()
                })
            };
            if store.is_durable() || !verdict.is_allowed() {
                let text = basis.encode();
                add(
                    json!({ "content_hash": store.blind(&text), "subjects": subjects(&basis, &calls, store) }),
                );
                writes.push(document(kind::CONTENT, packed(&text)));
            }
            writes.extend(
                packet.map(|packet| {
                    document(kind::PACKET, packet.packet(redactor).as_json().to_string().into())
                }),
            );
            add(json!({ "engine_digest": engine.digest }));
            add(json!(publishable(verdict, &engine.policy, redactor)));
        }
        (fields, writes)
    }
}

/// The patients or matters that the content is about, as keyed hashes.
fn subjects(basis: &Basis, calls: &[Arc<Interpreted>], store: &dyn Store) -> BTreeSet<String> {
    let bound = basis
        .caller
        .iter()
        .flat_map(|caller| ["patient", "matter"].map(|name| caller.attributes.get(name).cloned()))
        .flatten();
    calls
        .iter()
        .flat_map(|call| call.action.subjects.iter().cloned())
        .chain(bound)
        .map(|subject| super::chain::subject(store, &subject))
        .collect()
}
