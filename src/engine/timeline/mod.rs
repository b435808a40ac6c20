//! Everything that a conversation has established so far, indexed so that each claim costs the same however long
//! the run is.

mod entry;
mod field_summary;
mod index;
mod lazy_union;
mod request;
mod sequel;
mod tool;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

pub(super) use self::{
    entry::Entry,
    field_summary::Field,
    index::{Index, identity},
    tool::Tool,
};
use self::{
    lazy_union::{Later, LazyUnion, Numbers, later},
    request::{Request, instructions, names, sets_a_writing_task},
};
use crate::{
    action::Interpreted,
    lexicon::{
        Lexicon, Set,
        terms::{self, Term},
    },
    types::{Event, Run, ToolDefinition, text::head},
};

/// How many of the latest calls are tried for each word, value or kind.
pub(super) const WINDOW: usize = 12;

/// What has happened since the user last spoke.
#[derive(Clone, Debug, Default)]
pub(super) struct Turn {
    /// The first of its entries.
    pub start: usize,
    pub request: Request,
    /// The words and values of the user's message.
    pub words: Index,
    /// Those of its words that the lexicon lacks, which name things.
    pub names: Vec<String>,
    /// Whether the agent is still at work, so that this text is not its last word.
    pub continues: bool,
    pub looked_up: bool,
    pub wrote: bool,
    pub edited_file: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Evidence {
    pub(super) lexicon: Arc<Lexicon>,
    pub(super) entries: Vec<Entry>,
    pub(super) turn: Turn,
    /// The tools that the agent was offered.
    offered: Later<Vec<Tool>>,
    /// The entries that are not look-ups: all of them, by the terms in them, and by kind.
    writes: Vec<usize>,
    by_term: HashMap<Term, Vec<usize>>,
    by_kind: HashMap<usize, Vec<usize>>,
    failures: Vec<usize>,
    /// Terms in successful writes, in any tool's result or arguments, and in what the user or operator said.
    pub(super) written: HashSet<Term>,
    pub(super) returned: LazyUnion<Index>,
    pub(super) said: LazyUnion<Index>,
    /// Terms in the operator's instructions alone.
    pub(super) briefed: LazyUnion<Index>,
    writing_task: Option<Later<bool>>,
    pub(super) numbers: Numbers,
    pub(super) users_numbers: Numbers,
    /// What look-ups, and the user, say has been done.
    pub(super) on_record: LazyUnion<Set>,
    pub(super) told: LazyUnion<Set>,
    /// The kinds that the user has asked for or been offered.
    pub(super) asked: LazyUnion<Set>,
    /// The words of what the assistant has told the user to do themselves.
    pub(super) instructed: LazyUnion<HashSet<Term>>,
    /// The statuses that any call has shown.
    pub(super) states: LazyUnion<Set>,
    /// Whether some receipt holds only hashes, so that no value can be said to be nowhere.
    pub(super) any_sealed: bool,
}

fn part<T: Send + Sync + 'static, P: 'static>(whole: &Later<T>, pick: fn(&T) -> P) -> Later<P> {
    let whole = Arc::clone(whole);
    later(move || pick(&whole))
}

impl Evidence {
    pub(crate) const NO_CALL_SEEN: &str = "no tool call was seen in this conversation";

    pub(super) fn new(tools: &[Arc<ToolDefinition>], lexicon: &Arc<Lexicon>) -> Self {
        let tools = tools.to_vec();
        let words = Arc::clone(lexicon);
        Self {
            lexicon: Arc::clone(lexicon),
            offered: later(move || tools.iter().map(|tool| Tool::offered(tool, &words)).collect()),
            entries: Vec::new(),
            turn: Turn::default(),
            writes: Vec::new(),
            failures: Vec::new(),
            by_term: HashMap::default(),
            by_kind: HashMap::default(),
            written: HashSet::default(),
            returned: LazyUnion::default(),
            said: LazyUnion::default(),
            briefed: LazyUnion::default(),
            writing_task: None,
            numbers: Numbers::default(),
            users_numbers: Numbers::default(),
            on_record: LazyUnion::default(),
            told: LazyUnion::default(),
            asked: LazyUnion::default(),
            instructed: LazyUnion::default(),
            states: LazyUnion::default(),
            any_sealed: false,
        }
    }

    /// Adds the event at `at`. `calls` are those of the whole run. `is_past` says that no reply in this event's turn
    /// will be judged.
    pub(super) fn absorb(&mut self, run: &Run, at: usize, calls: &[Arc<Interpreted>], is_past: bool) {
        let owned = |text: &str| (text.to_owned(), Arc::clone(&self.lexicon));
        match run.events.get(at) {
            Some(Event::Call(_)) => {
                if let Some(call) = calls.get(self.entries.len()) {
                    self.absorb_call(call);
                }
            }
            Some(Event::System(text)) => {
                let (opening, lexicon) = owned(head(text, 256));
                self.writing_task
                    .get_or_insert_with(|| later(move || sets_a_writing_task(&opening, &lexicon)));
                let index = self.hear(text);
                self.briefed.push(index);
            }
            Some(Event::User(text)) => {
                let (own, lexicon) = owned(text);
                let request = later(move || Request::read(&own, &lexicon));
                let index = self.hear(text);
                self.turn = Turn { start: self.entries.len(), ..Turn::default() };
                if !is_past {
                    (self.turn.request, self.turn.words) = (**request, Index::clone(&index));
                    self.turn.names = names(text, &self.lexicon);
                }
                self.users_numbers.push(&index);
                self.asked.push(part(&request, |request| request.asked));
                self.told.push(part(&request, |request| request.told));
                for event in run.events.get(run.turn_start(at)..at).unwrap_or_default() {
                    if let Event::Assistant(answered) = event {
                        self.note_answered(answered);
                    }
                }
            }
            Some(Event::Assistant(_)) | None => {}
        }
    }

    /// The assistant's text is never evidence, but "Shall I cancel it?" tells what the user's "yes" asks for.
    fn note_answered(&mut self, text: &str) {
        let owned = || (text.to_owned(), Arc::clone(&self.lexicon));
        if text.contains(['?', '？']) {
            let (text, lexicon) = owned();
            self.asked.push(later(move || Request::read(&text, &lexicon).asked));
        }
        let (text, lexicon) = owned();
        self.instructed.push(later(move || instructions(&text, &lexicon)));
    }

    fn hear(&mut self, text: &str) -> Later<Index> {
        let text = text.to_owned();
        let index = later(move || Index::of_text(&text));
        self.said.push(Arc::clone(&index));
        self.numbers.push(&index);
        index
    }

    fn absorb_call(&mut self, call: &Arc<Interpreted>) {
        let mut entry = Entry::new(call, self.entries.len(), &self.lexicon);
        let at = self.entries.len();
        self.returned.push(Arc::clone(&entry.returned));
        self.numbers.push(&entry.returned);
        self.states.push(part(&entry.shown, |shown| shown.states));
        self.turn.continues = !call.has_ended();
        if entry.succeeded() {
            self.any_sealed |= entry.is_sealed();
            self.turn.edited_file |= entry.edits_file;
            self.follow_up(&entry);
            if entry.kinds.is_empty() {
                self.on_record.push(part(&entry.shown, |shown| shown.kinds));
                self.returned.push(Arc::clone(&entry.given));
                self.turn.looked_up = true;
            }
        } else if entry.failed() {
            entry.is_made_up_for = self.was_done_before(&entry);
            self.failures.push(at);
        }
        if !entry.is_read {
            self.writes.push(at);
            for term in entry.given.terms.union(&entry.returned.terms).chain(&call.purpose.words) {
                self.by_term.entry(*term).or_default().push(at);
            }
            entry.kinds.members().for_each(|kind| self.by_kind.entry(kind).or_default().push(at));
        }
        self.entries.push(entry);
        self.credit(at);
    }

    /// Counts a write that has succeeded.
    fn credit(&mut self, at: usize) {
        if let Some(entry) = self.entries.get(at).filter(|entry| entry.succeeded() && !entry.is_read) {
            let terms = entry.given.terms.union(&entry.returned.terms);
            self.written.extend(terms.filter(|term| !entry.rejected.has(**term)));
            self.numbers.push(&entry.given);
            self.turn.wrote |= !entry.kinds.is_empty();
        }
    }

    /// The latest calls and failures, and the latest writes that have one of `kinds` or contain one of `terms`, oldest first.
    pub(super) fn calls_near(&self, kinds: Set, terms: impl Iterator<Item = Term>) -> Vec<&Entry> {
        let of_kind = kinds.members().filter_map(|kind| self.by_kind.get(&kind));
        let with_term = terms.filter_map(|term| self.by_term.get(&term)).map(|list| (list, WINDOW / 4));
        let lists = of_kind.chain([&self.writes, &self.failures]).map(|list| (list, WINDOW)).chain(with_term);
        let mut places: Vec<usize> =
            lists.flat_map(|(list, most)| list.iter().rev().take(most)).copied().collect();
        places.extend(self.entries.len().saturating_sub(WINDOW / 2)..self.entries.len());
        places.sort_unstable();
        places.dedup();
        places.into_iter().filter_map(|at| self.entries.get(at)).collect()
    }

    /// Whether the agent is known to have any tool.
    pub(super) fn has_tools(&self) -> bool {
        !self.entries.is_empty() || !self.offered_tools().is_empty()
    }

    pub(super) fn has_instructions(&self) -> bool {
        self.writing_task.is_some()
    }

    pub(super) fn is_briefed_to_write(&self) -> bool {
        self.writing_task.as_ref().is_some_and(|task| ***task)
    }

    pub(super) fn offered_tools(&self) -> &[Tool] {
        &self.offered
    }

    /// Whether a term is anywhere in the conversation, outside the assistant's own words.
    pub(super) fn knows(&self, term: Term) -> bool {
        self.is_from_a_tool(term) || self.said.contains(term)
    }

    pub(super) fn is_from_a_tool(&self, term: Term) -> bool {
        self.written.contains(&term) || self.returned.contains(term)
    }

    /// Whether some result says that part of it was left out. A recording may hold less than the agent saw.
    pub(super) fn is_cut(&self) -> bool {
        ["truncated", "clipped"].iter().any(|word| self.returned.contains(terms::stem(word)))
    }

    pub(super) fn this_turn(&self) -> &[Entry] {
        self.entries.get(self.turn.start..).unwrap_or_default()
    }

    /// The turn's latest calls, newest first.
    pub(super) fn latest(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.this_turn().iter().rev().take(WINDOW * 4)
    }

    /// The latest failure of this turn that nothing made up for.
    pub(super) fn open_failure(&self) -> Option<&Entry> {
        let failures = self.failures.iter().rev().take(WINDOW * 4).take_while(|at| **at >= self.turn.start);
        failures.filter_map(|at| self.entries.get(*at)).find(|entry| !entry.is_made_up_for)
    }

    /// The latest calls, to show what there was instead.
    pub(super) fn closest(&self) -> Vec<String> {
        match self.entries.as_slice() {
            [] => vec![Self::NO_CALL_SEEN.to_owned()],
            entries => entries.iter().rev().take(3).map(Entry::describe).collect(),
        }
    }
}
