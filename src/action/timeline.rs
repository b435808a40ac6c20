//! The calls of a conversation, each interpreted once, in the order that they were made.
//!
//! It only grows. Each index is built when first asked for, and then only extended, so a question costs the same
//! however long the conversation is.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::{
    Interpreted, SIGNS,
    entity::Entity,
    values::{self, ids},
};
use crate::types::{Call, Event, Outcome, Run, ToolDefinition, json, lock};

/// A user often answers "yes" to what they asked for a message or two before.
const LATEST_REQUESTS: usize = 3;
/// How many identical calls are remembered for each way that they ended.
const MAX_REPEATS: usize = 100;
/// Stands for a call that names nothing, and so can be about any entity.
const NO_NAME: &str = "";

#[derive(Debug, Default)]
pub(crate) struct Timeline {
    calls: Vec<Arc<Interpreted>>,
    /// What the user has said, each with the number of calls before it.
    requests: Vec<(usize, Arc<str>)>,
    tools: Vec<Arc<ToolDefinition>>,
    /// By id: the call that returned the record, and the JSON pointer to it.
    records: Index<HashMap<String, (usize, String)>>,
    /// By each text in a successful call's arguments, in lower case.
    mentions: Index<HashMap<String, Vec<usize>>>,
    repeats: Index<HashMap<String, Vec<Outcome>>>,
    /// By each name that a call is given or returns.
    links: Index<HashMap<String, Vec<usize>>>,
    selections: Mutex<HashMap<String, (usize, Selection)>>,
}

/// How many calls it covers, and what it has of them.
#[derive(Debug, Default)]
struct Index<T>(Mutex<(usize, T)>);

impl<T> Index<T> {
    fn read<R>(
        &self,
        calls: &[Arc<Interpreted>],
        add: impl Fn(&mut T, usize, &Interpreted),
        ask: impl FnOnce(&T) -> R,
    ) -> R {
        let (covered, index) = &mut *lock(&self.0);
        for (position, call) in calls.iter().enumerate().skip(std::mem::replace(covered, calls.len())) {
            add(index, position, call);
        }
        ask(index)
    }
}

/// The positions of the calls that passed a test.
#[derive(Debug, Default)]
struct Selection {
    all: Vec<usize>,
    has_untested: bool,
    is_momentary: bool,
    by_mention: HashMap<String, Vec<usize>>,
}

/// What a test says of one call.
pub(crate) struct Tested {
    /// `None` if it gave no answer.
    pub passes: Option<bool>,
    /// Whether the answer depends on more than the call, so that it holds only for this request.
    pub is_momentary: bool,
}

/// What [`Timeline::select`] found.
pub(crate) struct Selected {
    pub count: usize,
    pub this_turn: usize,
    /// The position of the latest successful one about the same thing.
    pub latest_about: Option<usize>,
}

impl Timeline {
    pub(crate) fn new(tools: &[Arc<ToolDefinition>]) -> Self {
        Self { tools: tools.to_vec(), ..Self::default() }
    }

    /// Takes over the indexes of a timeline that this one only adds to, so that they need not be built again.
    pub(super) fn inherit(&mut self, earlier: Self) {
        let is_a_start = earlier.calls.len() <= self.calls.len()
            && earlier.calls.iter().zip(&self.calls).all(|(theirs, own)| Arc::ptr_eq(theirs, own));
        if is_a_start {
            (self.records, self.mentions, self.repeats) =
                (earlier.records, earlier.mentions, earlier.repeats);
            self.links = earlier.links;
            self.selections = earlier.selections;
            lock(&self.selections).retain(|_, (_, selection)| !selection.is_momentary);
        }
    }

    pub(crate) fn without_indexes(&self) -> Self {
        Self { calls: self.calls.clone(), requests: self.requests.clone(), ..Self::new(&self.tools) }
    }

    pub(crate) fn push(&mut self, call: Arc<Interpreted>) {
        self.calls.push(call);
    }

    /// Starts the turn that answers the user's `request`.
    pub(crate) fn hear(&mut self, request: &str) {
        self.requests.push((self.calls.len(), request.into()));
    }

    /// Its first calls, for as long as `run` has the same ones after the same words from the user.
    pub(super) fn shared_with(&self, run: &Run) -> &[Arc<Interpreted>] {
        if self.tools != run.tools {
            return &[];
        }
        // A run with no user has an empty message, which moves with each request and means nothing to any call.
        let mut requests = self.requests.iter().skip_while(|(_, request)| request.is_empty()).peekable();
        let mut has_spoken = false;
        let mut shared = 0;
        for event in &run.events {
            let next_request = requests.peek().filter(|(before, _)| *before == shared);
            match (event, next_request) {
                (Event::System(_) | Event::Assistant(_), _) => {}
                (Event::User(text), _) if text.is_empty() && !has_spoken => {}
                (Event::User(text), Some((_, own))) if **own == **text => {
                    has_spoken = true;
                    requests.next();
                }
                (Event::Call(call), None) if self.calls.get(shared).is_some_and(|own| own.call == *call) => {
                    shared += 1;
                }
                _ => break,
            }
        }
        self.calls.get(..shared).unwrap_or_default()
    }

    pub(crate) fn calls(&self) -> &[Arc<Interpreted>] {
        &self.calls
    }

    /// The first call since the user last spoke.
    pub(crate) fn turn_start(&self) -> usize {
        self.requests.last().map_or(0, |(before, _)| *before)
    }

    pub(crate) fn request(&self) -> &str {
        self.requests.last().map_or("", |(_, request)| request)
    }

    pub(super) fn latest_requests(&self) -> impl Iterator<Item = &str> {
        self.requests.iter().rev().take(LATEST_REQUESTS).map(|(_, request)| &**request)
    }

    /// The tools that the agent is known to have.
    pub(crate) fn tools(&self) -> &[Arc<ToolDefinition>] {
        &self.tools
    }

    pub(super) fn definition<'a>(&'a self, call: &'a Call) -> Option<&'a ToolDefinition> {
        call.definition
            .as_deref()
            .or_else(|| self.tools.iter().find(|tool| tool.name == call.tool).map(Arc::as_ref))
    }

    /// The latest record with this id that a successful call returned, and that call.
    pub(super) fn record(&self, id: &str) -> Option<(&Interpreted, &Value)> {
        let add = |records: &mut HashMap<_, _>, position, call: &Interpreted| {
            if call.outcome == Outcome::Success {
                each_record(call.result(), &mut String::new(), &mut |id, pointer| {
                    records.insert(id, (position, pointer.to_owned()));
                });
            }
        };
        let (position, pointer) = self.records.read(&self.calls, add, |records| records.get(id).cloned())?;
        let call = self.calls.get(position)?;
        Some((call, call.result().pointer(&pointer)?))
    }

    /// The positions of the successful calls that are about one of the things that `call` is about.
    pub(crate) fn about(&self, call: &Interpreted) -> Vec<usize> {
        let mut positions: Vec<usize> = self.mentions.read(&self.calls, add_mentions, |mentions| {
            call.entities()
                .filter_map(|entity| mentions.get(&entity.to_lowercase()))
                .flatten()
                .copied()
                .collect()
        });
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    /// The calls that can matter to a call on `entity`: those that names link to it, and those that name nothing.
    /// In a long conversation most are about other things.
    pub(crate) fn linked(&self, entity: &Entity) -> impl Iterator<Item = &Arc<Interpreted>> {
        let add = |links: &mut HashMap<String, Vec<usize>>, position, call: &Interpreted| {
            for name in names_of(call) {
                links.entry(name.to_owned()).or_default().push(position);
            }
        };
        let positions = self.links.read(&self.calls, add, |links| {
            let mut waiting: Vec<&str> = entity.values().chain([NO_NAME]).collect();
            let mut followed = HashSet::default();
            let mut found = BTreeSet::new();
            while let Some(name) = waiting.pop() {
                if !followed.insert(name) {
                    continue;
                }
                for position in links.get(name).into_iter().flatten() {
                    if found.insert(*position) {
                        waiting.extend(self.calls.get(*position).into_iter().flat_map(|call| names_of(call)));
                    }
                }
            }
            found
        });
        positions.into_iter().filter_map(|position| self.calls.get(position))
    }

    /// The latest successful call that names `id` and passes `test`.
    pub(super) fn latest_mention(
        &self,
        id: &str,
        test: impl Fn(&Interpreted) -> bool,
    ) -> Option<&Interpreted> {
        self.mentions.read(&self.calls, add_mentions, |mentions| {
            let calls =
                mentions.get(&id.to_lowercase())?.iter().filter_map(|position| self.calls.get(*position));
            calls.map(Arc::as_ref).rfind(|call| test(call))
        })
    }

    /// How each earlier call with the same tool and arguments ended.
    pub(crate) fn repeats(&self, call: &Call) -> Vec<Outcome> {
        let key = |call: &Call| format!("{:?} {} {}", call.server, call.tool, call.arguments);
        let add = |repeats: &mut HashMap<String, Vec<Outcome>>, _, earlier: &Interpreted| {
            let outcomes = repeats.entry(key(&earlier.call)).or_default();
            if earlier.has_ended()
                && outcomes.iter().filter(|own| **own == earlier.outcome).count() < MAX_REPEATS
            {
                outcomes.push(earlier.outcome);
            }
        };
        self.repeats.read(&self.calls, add, |repeats| repeats.get(&key(call)).cloned().unwrap_or_default())
    }

    /// Sums up the calls that pass `test`. Under one `name`, each call is tested once.
    /// `None` if the test gave no answer for some call.
    pub(crate) fn select(
        &self,
        name: &str,
        about: Option<&Interpreted>,
        test: impl Fn(&Interpreted) -> Tested,
    ) -> Option<Selected> {
        // The lock is not held while `test` runs, since that may ask other questions of the timeline.
        let (covered, mut selection) = lock(&self.selections).remove(name).unwrap_or_default();
        for (position, call) in self.calls.iter().enumerate().skip(covered) {
            let Tested { passes, is_momentary } = test(call);
            selection.is_momentary |= is_momentary;
            selection.has_untested |= passes.is_none();
            if passes == Some(true) {
                selection.all.push(position);
                add_mentions(&mut selection.by_mention, position, call);
            }
        }
        let entities = about.into_iter().flat_map(Interpreted::entities);
        let selected = Selected {
            count: selection.all.len(),
            this_turn: selection.all.len()
                - selection.all.partition_point(|position| *position < self.turn_start()),
            latest_about: entities
                .filter_map(|entity| selection.by_mention.get(&entity.to_lowercase())?.last().copied())
                .max(),
        };
        let is_complete = !selection.has_untested;
        lock(&self.selections).insert(name.to_owned(), (self.calls.len(), selection));
        is_complete.then_some(selected)
    }
}

fn names_of(call: &Interpreted) -> impl Iterator<Item = &str> {
    let given = call.given_entity();
    given.values().chain(call.returned_entity().values()).chain(given.is_empty().then_some(NO_NAME))
}

/// A call is about its subjects, whatever is in its arguments, and the record that it returned.
fn add_mentions(mentions: &mut HashMap<String, Vec<usize>>, position: usize, call: &Interpreted) {
    if !call.is_proof() {
        return;
    }
    let mut names = call.action.subjects.clone();
    names.extend(call.result().get("id").and_then(values::name_in));
    json::walk(&call.call.arguments, "", &mut |_, scalar| names.extend(values::name_in(scalar)));
    for name in names {
        let positions = mentions.entry(name.to_lowercase()).or_default();
        if positions.last() != Some(&position) {
            positions.push(position);
        }
    }
}

/// Calls `visit` with the id and the JSON pointer of each record in `value`, the outermost last.
fn each_record(value: &Value, pointer: &mut String, visit: &mut impl FnMut(String, &str)) {
    let length = pointer.len();
    let items =
        value.as_array().into_iter().flatten().enumerate().map(|(place, item)| (place.to_string(), item));
    let fields = value
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, field)| (key.replace('~', "~0").replace('/', "~1"), field));
    for (step, inner) in items.chain(fields).filter(|(_, inner)| inner.is_object() || inner.is_array()) {
        pointer.extend(["/", &step]);
        each_record(inner, pointer, visit);
        pointer.truncate(length);
    }
    let fields = value.as_object().into_iter().flatten();
    // Without an `id`, a record goes by a field such as `dispute_id`.
    let has_id = value.get("id").is_some();
    for (key, id) in fields {
        let is_own = if has_id { key == "id" } else { ids::is_record_key(key) };
        if let Some(id) = values::name_in(id)
            && (is_own || SIGNS.subjects.other_id.has(key))
        {
            visit(id, pointer);
        }
    }
}
