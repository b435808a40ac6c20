//! Shell commands: what a line runs, what each command does, and how each ended.

mod command;
mod destruction;
mod outcome;
mod parse;
mod purpose;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub(crate) use self::{command::Command, parse::Script};
pub(super) use self::{
    destruction::is_precious,
    outcome::{Output, settle},
};
use super::{SIGNS, purpose::Purpose};
use crate::{lexicon::Lexicon, types::json};

impl Script {
    /// The commands in the arguments that are named for holding one, or in arguments that are only a text.
    pub(crate) fn in_arguments(arguments: &Value) -> Self {
        let mut script = Self::starting_in(arguments);
        if let Some(text) = arguments.as_str() {
            script.add_text(text);
        }
        let more = SIGNS.arguments.command_arguments.fields(arguments).find(|(name, _)| *name != "argv");
        let more: Vec<&str> = more.map(|(_, words)| json::strings(words)).unwrap_or_default();
        for (name, field) in SIGNS.arguments.command.fields(arguments) {
            let words: Vec<&str> = json::strings(field).into_iter().chain(more.iter().copied()).collect();
            if name == "commands" || words.len() == 1 {
                for (entry, line) in words.into_iter().enumerate() {
                    let earlier = script.commands.len();
                    script.add_text(line);
                    script.commands.iter_mut().skip(earlier).for_each(|command| command.entry = entry);
                }
            } else if words.first().is_some_and(|first| first.contains(' ')) {
                script.add_text(&words.join(" "));
            } else {
                script.add_words(&words.into_iter().map(str::to_owned).collect::<Vec<_>>());
            }
        }
        script
    }

    /// The commands in `text`, which is one of `arguments` or is made from them.
    pub(super) fn in_text(text: &str, arguments: &Value) -> Self {
        let mut script = Self::starting_in(arguments);
        script.add_text(text);
        script
    }

    fn starting_in(arguments: &Value) -> Self {
        let mut script = Self::default();
        script.directory =
            destruction::resolve("", SIGNS.arguments.directory.texts(arguments).next().unwrap_or(""));
        script
    }

    /// What all of its commands do together.
    pub(super) fn purpose(mut self, lexicon: &Lexicon) -> Purpose {
        let kinds = &lexicon.kinds;
        let mut whole = Purpose { scripted: true, is_unreadable: self.is_unreadable, ..Purpose::default() };
        for command in &mut self.commands {
            let mut own = purpose::read(command, lexicon);
            let is_rehearsal = own.is_read(lexicon) && !command.fits("find");
            if own.destroys || !is_rehearsal && destruction::destroys(command) {
                own.kinds |= kinds.named("delete");
                own.destroys = true;
            }
            command.kinds = own.kinds;
            command.kind = kinds.name((own.kinds - kinds.named("read")).or(own.kinds)).to_owned();
            whole.join(own);
        }
        if self.is_unreadable {
            whole.kinds |= kinds.named("run");
        }
        whole.kinds = whole.kinds.or(kinds.named("read"));
        whole.commands = self.commands;
        whole
    }
}
