//! Each decision rests on the whole conversation before it. Storing that each time would take room in the square
//! of its length, so what two decisions have in common is stored once, as a piece that names the piece before it.

use std::io::Write as _;

use flate2::{Compression, read::DeflateDecoder, write::DeflateEncoder};
use pollster::block_on;
use quick_cache::{Weighter, unsync::Cache};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    store::{Document, Store, StoreError, StoreResult, Write, codec::StoredRun, kind},
    types::{Event, Identity, Run},
};

/// Less than this is cheaper to repeat than to share.
const MIN_PIECE_BYTES: usize = 4 << 10;
/// How much of the conversations in progress the writer remembers.
const REMEMBERED_BYTES: u64 = 64 << 20;
/// Setting a compressor up costs more than storing this much.
const COMPRESSED_FROM: usize = 8 << 10;
const PLAIN: u8 = b'j';
const DEFLATED: u8 = b'z';

#[derive(Deserialize, Serialize)]
struct Piece {
    after: Option<String>,
    run: StoredRun,
}

/// The start of a run, as it is in the store.
#[derive(Clone, Debug)]
pub(super) struct Shared {
    /// The id of its last piece, which is the keyed hash of that piece.
    pub piece: String,
    pub events: usize,
}

/// How one decision's run is stored.
pub(super) struct Sharing {
    /// The conversation, by which pruning finds its pieces.
    pub group: String,
    pub shared: Option<Shared>,
    /// The last piece, if the store does not have it yet.
    pub write: Option<Write>,
}

#[derive(Clone, Default)]
struct Conversation {
    /// The run of its latest decision.
    events: Vec<Event>,
    bytes: usize,
    /// Each start of that run that the store has, the shortest first.
    stored: Vec<Shared>,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<String, Conversation> for ByBytes {
    fn weight(&self, _: &String, conversation: &Conversation) -> u64 {
        conversation.bytes as u64
    }
}

/// What the ledger's writer remembers of recent conversations.
pub(super) struct Histories(Cache<String, Conversation, ByBytes>);

impl Default for Histories {
    fn default() -> Self {
        Self(Cache::with_weighter(REMEMBERED_BYTES, ByBytes))
    }
}

impl Histories {
    /// `bytes` is about the size of `run`. A run that is short is stored whole.
    pub(super) fn share(
        &mut self,
        store: &(dyn Store + 'static),
        identity: &Identity,
        run: &Run,
        bytes: usize,
    ) -> Option<Sharing> {
        if bytes < MIN_PIECE_BYTES {
            return None;
        }
        let group = group(store, identity, run);
        let previous = self.0.remove(&group).map(|(_, previous)| previous).unwrap_or_default();
        let common = previous.events.iter().zip(&run.events).take_while(|(old, new)| old == new).count();
        let mut stored = previous.stored;
        stored.retain(|shared| shared.events <= common);
        // Another process may have pruned it.
        if let Some(last) = stored.last() {
            match block_on(store.document(kind::HISTORY, &last.piece)) {
                Ok(Some(_)) => {}
                Ok(None) => stored.clear(),
                Err(_) => {
                    self.0.clear();
                    return None;
                }
            }
        }
        let mut sharing = Sharing { group: group.clone(), shared: stored.last().cloned(), write: None };
        let unshared =
            run.events.get(stored.last().map_or(0, |last| last.events)..common).unwrap_or_default();
        if unshared.iter().map(Event::size).sum::<usize>() >= MIN_PIECE_BYTES {
            let piece =
                Piece { after: sharing.shared.take().map(|shared| shared.piece), run: unshared.into() };
            let text = serde_json::to_string(&piece).unwrap_or_default();
            let id = piece_id(store, &group, &text);
            let document = Document {
                kind: kind::HISTORY,
                id: id.clone(),
                group: group.clone(),
                body: pack(&text),
                ..Document::default()
            };
            sharing.write = Some(Write::Put(document));
            sharing.shared = Some(Shared { piece: id, events: common });
        }
        self.0.insert(group, Conversation { events: run.events.clone(), bytes, stored });
        Some(sharing)
    }

    /// Lets later decisions build on a piece, now that the store has it.
    pub(super) fn confirm(&mut self, group: &str, shared: &Shared, start: &[Event]) {
        if let Some(mut conversation) = self.0.get_mut(group)
            && conversation.stored.last().is_none_or(|last| last.events < shared.events)
            && conversation.events.starts_with(start)
        {
            conversation.stored.push(shared.clone());
        }
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }
}

/// A conversation with no id goes by how it opens.
fn group(store: &dyn Store, identity: &Identity, run: &Run) -> String {
    let opening = run.events.iter().find_map(|event| match event {
        Event::User(text) => Some(text),
        Event::Call(call) => Some(&call.id),
        Event::System(_) | Event::Assistant(_) => None,
    });
    let conversation = identity.conversation_id().or(opening.map(String::as_str));
    store.keyed_hash(&json!(["history", identity.caller_id(), conversation]).to_string())
}

fn piece_id(store: &dyn Store, group: &str, text: &str) -> String {
    store.keyed_hash(&[group, text].concat())
}

/// The events up to the end of this piece.
pub(super) async fn load(store: &(dyn Store + 'static), mut next: Option<String>) -> StoreResult<Vec<Event>> {
    let mut pieces = Vec::new();
    while let Some(id) = next {
        let document = store.document(kind::HISTORY, &id).await?;
        let piece = document.and_then(|document| {
            let text = unpack(&document.body).filter(|text| piece_id(store, &document.group, text) == id)?;
            serde_json::from_str::<Piece>(&text).ok()
        });
        let piece =
            piece.ok_or_else(|| StoreError::new("the start of the conversation is missing or altered"))?;
        next = piece.after;
        pieces.push(Run::from(piece.run).events);
    }
    Ok(pieces.into_iter().rev().flatten().collect())
}

/// Deletes the pieces of a conversation that no content rests on any more.
#[cfg(feature = "cli")]
pub(crate) async fn sweep(store: &dyn Store, group: &str) -> StoreResult<Vec<Write>> {
    #[derive(Deserialize)]
    struct Link {
        after: Option<String>,
    }
    let after = |document: &Document| serde_json::from_str::<Link>(&unpack(&document.body)?).ok()?.after;
    let of_the_group = |kind| store.documents(kind, crate::store::Which::Group(group.to_owned()), usize::MAX);
    // In this order, a piece that is added meanwhile is not taken for unused.
    let pieces = of_the_group(kind::HISTORY).await?;
    let mut unused: foldhash::HashMap<_, _> =
        pieces.iter().map(|piece| (piece.id.clone(), after(piece))).collect();
    for content in of_the_group(kind::CONTENT).await? {
        let mut next = after(&content);
        while let Some(id) = next {
            next = unused.remove(&id).flatten();
        }
    }
    Ok(unused.into_keys().map(|id| Write::Delete(kind::HISTORY, id)).collect())
}

pub(super) fn pack(text: &str) -> Vec<u8> {
    if text.len() >= COMPRESSED_FROM {
        let mut encoder = DeflateEncoder::new(vec![DEFLATED], Compression::fast());
        if let Ok(deflated) = encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()) {
            return deflated;
        }
    }
    [&[PLAIN], text.as_bytes()].concat()
}

pub(super) fn unpack(body: &[u8]) -> Option<String> {
    match body.split_first()? {
        (&DEFLATED, rest) => std::io::read_to_string(DeflateDecoder::new(rest)).ok(),
        (_, rest) => String::from_utf8(rest.to_vec()).ok(),
    }
}
