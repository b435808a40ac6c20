//! What a call is for, as far as its name, its request or its code says.

use super::{
    super::{shell::Command, sql::Statement},
    request::Request,
};
use crate::lexicon::{Lexicon, Set, Trait, terms::Term};

/// What is known about a call before it runs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Purpose {
    /// Empty when nothing tells.
    pub kinds: Set,
    /// The words that name the operation, in lower case: the tool's, or those of what a generic tool is asked to do.
    pub name: Vec<String>,
    /// The stems of those words, and of the server's name.
    pub words: Vec<Term>,
    /// The things that those words name.
    pub things: Set,
    /// The actions that those words name, as `list_refunds` names refunds.
    pub deeds: Set,
    /// The files that it writes.
    pub paths: Vec<String>,
    pub commands: Vec<Command>,
    pub statements: Vec<Statement>,
    /// The HTTP requests that it makes.
    pub requests: Vec<Request>,
    /// Whether it runs code, which can do many things in one call.
    pub scripted: bool,
    /// Whether it arranges for something to happen later.
    pub schedules: bool,
    /// Whether it removes infrastructure, or files outside the project.
    pub destroys: bool,
    /// Whether it holds a command line that cannot be read.
    pub is_unreadable: bool,
}

impl Purpose {
    pub(in crate::action) fn of_kind(kinds: Set) -> Self {
        Self { kinds, ..Self::default() }
    }

    /// Adds another step of the same call.
    pub(in crate::action) fn join(&mut self, step: Self) {
        self.kinds |= step.kinds;
        self.name.extend(step.name);
        self.words.extend(step.words);
        self.things |= step.things;
        self.deeds |= step.deeds;
        self.paths.extend(step.paths);
        self.commands.extend(step.commands);
        self.statements.extend(step.statements);
        self.requests.extend(step.requests);
        self.scripted |= step.scripted;
        self.schedules |= step.schedules;
        self.destroys |= step.destroys;
        self.is_unreadable |= step.is_unreadable;
    }

    /// Whether it is known to change something.
    pub(crate) fn writes(&self, lexicon: &Lexicon) -> bool {
        !(self.kinds - lexicon.kinds.with(Trait::Reads)).is_empty()
    }

    /// Whether it is known to change nothing. A tool that cannot be placed is neither this nor a write.
    pub(crate) fn is_read(&self, lexicon: &Lexicon) -> bool {
        self.kinds == lexicon.kinds.with(Trait::Reads)
    }

    /// Whether it has any of the kinds in `names`, which are separated by spaces.
    pub(crate) fn is_any(&self, names: &str, lexicon: &Lexicon) -> bool {
        names.split(' ').any(|name| self.kinds.meets(lexicon.kinds.named(name)))
    }
}
