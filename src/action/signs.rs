//! The data in `signs.toml`.

use std::{
    collections::BTreeMap,
    sync::{LazyLock, OnceLock},
};

use foldhash::{HashMap, HashSet};
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::Value;

use crate::lexicon::{Lexicon, Set, terms};

/// A set of names, written with spaces between them.
#[derive(Default, Deserialize)]
#[serde(from = "String")]
pub(crate) struct Words {
    all: HashSet<String>,
    /// For each first letter, a bit for each last letter. It rules out most names without a look-up.
    ends: [u32; 32],
}

/// A letter's place in the alphabet, in either case. Other bytes share those places.
fn place_of(letter: u8) -> u8 {
    letter % 32
}

impl From<String> for Words {
    fn from(words: String) -> Self {
        let mut ends = [0; 32];
        for word in words.split_whitespace() {
            if let (Some(first), Some(last)) = (word.bytes().next(), word.bytes().next_back())
                && let Some(lasts) = ends.get_mut(usize::from(place_of(first)))
            {
                *lasts |= 1 << place_of(last);
            }
        }
        Self { all: words.split_whitespace().map(str::to_owned).collect(), ends }
    }
}

impl Words {
    /// Whether `name` is in the set, whatever its case and separators.
    pub(crate) fn has(&self, name: &str) -> bool {
        if let [first, .., last] = *name.as_bytes()
            && first.is_ascii_alphabetic()
            && last.is_ascii_alphabetic()
            && self
                .ends
                .get(usize::from(place_of(first)))
                .is_some_and(|lasts| lasts & 1 << place_of(last) == 0)
        {
            return false;
        }
        self.look_up(name)
    }

    fn look_up(&self, name: &str) -> bool {
        if name.bytes().all(|byte| byte.is_ascii_lowercase()) {
            return self.all.contains(name);
        }
        let mut bare = [0; 32];
        let mut length = 0;
        if name.len() > bare.len() {
            return false;
        }
        if !name.is_ascii() {
            return self.all.contains(
                &name
                    .chars()
                    .filter(|c| c.is_alphanumeric())
                    .flat_map(char::to_lowercase)
                    .collect::<String>(),
            );
        }
        for (slot, byte) in bare.iter_mut().zip(name.bytes().filter(u8::is_ascii_alphanumeric)) {
            (*slot, length) = (byte.to_ascii_lowercase(), length + 1);
        }
        std::str::from_utf8(bare.get(..length).unwrap_or_default()).is_ok_and(|bare| self.all.contains(bare))
    }

    /// Whether any word of `name` is in the set, as `amount` is in `totalAmount`.
    pub(crate) fn has_word_of(&self, name: &str) -> bool {
        terms::words(name).any(|word| self.has(word))
    }

    pub(crate) fn has_last_word_of(&self, name: &str) -> bool {
        terms::words(name).last().is_some_and(|word| self.has(word))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(String::as_str)
    }

    /// The fields of `value` whose names are in the set.
    pub(crate) fn fields<'a>(&'a self, value: &'a Value) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let fields = value.as_object().into_iter().flatten();
        fields.filter(|(name, _)| self.has(name)).map(|(name, field)| (name.as_str(), field))
    }

    pub(crate) fn texts<'a>(&'a self, value: &'a Value) -> impl Iterator<Item = &'a str> {
        self.fields(value).filter_map(|(_, field)| field.as_str())
    }
}

/// A regular expression that is compiled when first used.
#[derive(Default, Deserialize)]
#[serde(from = "String")]
pub(crate) struct Pattern(String, OnceLock<Option<Regex>>);

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        Self(source, OnceLock::new())
    }
}

impl Pattern {
    fn regex(&self) -> Option<&Regex> {
        self.1.get_or_init(|| RegexBuilder::new(&self.0).unicode(false).build().ok()).as_ref()
    }

    pub(crate) fn is_in(&self, text: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text.as_bytes()))
    }

    pub(crate) fn start_in(&self, text: &str) -> Option<usize> {
        Some(self.regex()?.find(text.as_bytes())?.start())
    }

    /// For each match, the groups that took part in it.
    pub(crate) fn groups<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Vec<&'a str>> {
        let matches = self.regex().into_iter().flat_map(|regex| regex.captures_iter(text.as_bytes()));
        matches.take(64).map(|groups| {
            groups.iter().skip(1).flatten().filter_map(|group| text.get(group.range())).collect()
        })
    }
}

macro_rules! section {
    ($name:ident of $type:ty: $($field:ident)*) => {
        #[derive(Default, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(crate) struct $name { $(pub $field: $type),* }
    };
}

section!(Names of Words: looks_up asks answers dispatches shell database payment valuable releases released settles paperwork
    collects undoes whole_record);
section!(Arguments of Words: command command_arguments directory sql code operation mode http_method url body
    resource path file_content count search category choice rehearsal id passing purchase scheduled);
section!(Money of Words: amount maybe_amount extra not_moved per_item quantity currency maybe_currency minor major);
section!(Parties of Words: recipient payee address account identifier nickname sender payer);
section!(Subjects of Words: subject id other_id personal);
section!(Results of Words: wrapper error error_start error_detail no_error ok done job polled work exit http status status_suffix code message bookkeeping affected
    rejected approval preview timed_out echo money_record money_moved);
section!(Statuses of Words: succeeded failed unsettled received preview);
section!(Shell of Words: wrappers shells runners interpreters databases clients rehearses answers_by_exit
    infrastructure lasting destroys wipes build_folders);
section!(Patterns of Pattern: failed exit_code still_running cut_off refused_in_time previewed relayed
    confirmed flagged http_status acknowledgement exception refused not_done not_yet begun underway previewed_output labelled_line tests_failed tests_passed committed
    pushed git_failure sql_nothing sql_done sql_in_code subject_in_query subject_in_schema gives_money_back graphql mutation file_write cmdlet tree_removal http_write api_call
    patched_file minor_unit major_unit stripe_id wallet in_currency stated_money);

#[derive(Default, Deserialize)]
pub(crate) struct Signs {
    pub names: Names,
    pub arguments: Arguments,
    pub money: Money,
    pub parties: Parties,
    pub subjects: Subjects,
    pub results: Results,
    pub statuses: Statuses,
    pub shell: Shell,
    pub patterns: Patterns,
    commands: BTreeMap<String, String>,
    /// The kinds of each command.
    #[serde(skip)]
    kinds_by_command: HashMap<String, Vec<String>>,
    #[serde(skip)]
    programs: HashSet<String>,
}

impl Signs {
    /// The kinds of the longest listed command that `words` start with.
    pub(super) fn kinds_of_command(&self, words: &[&str], lexicon: &Lexicon) -> Set {
        let mut starts = (1..=words.len().min(3)).rev().filter_map(|length| words.get(..length));
        let listed = starts.find_map(|start| self.kinds_by_command.get(&start.join(" ")));
        listed.into_iter().flatten().map(|kind| lexicon.kinds.named(kind)).collect()
    }

    /// Whether `name` is a program with subcommands, such as `git`.
    pub(crate) fn is_program(&self, name: &str) -> bool {
        self.programs.contains(name) || matches!(name, "aws" | "gcloud" | "az")
    }
}

// A test loads the file and compiles every pattern, so the fallbacks are never taken.
pub(crate) static SIGNS: LazyLock<Signs> = LazyLock::new(|| {
    let mut signs: Signs = toml::from_str(include_str!("signs.toml")).unwrap_or_default();
    for (kind, commands) in &signs.commands {
        for command in commands.split(',') {
            signs.programs.extend(command.trim().split_once(' ').map(|(program, _)| program.to_owned()));
            signs.kinds_by_command.entry(command.trim().to_owned()).or_default().push(kind.clone());
        }
    }
    signs
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_data_loads_and_every_pattern_compiles() {
        let file: toml::Table = toml::from_str(include_str!("signs.toml")).unwrap();
        for (name, source) in file["patterns"].as_table().unwrap() {
            assert!(Pattern::from(source.as_str().unwrap().to_owned()).regex().is_some(), "{name}");
        }
        toml::from_str::<Signs>(include_str!("signs.toml")).unwrap();
        assert_eq!(SIGNS.kinds_by_command["git push"], ["push"]);
    }
}
