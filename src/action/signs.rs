//! The data in `signs.toml`.

use std::{
    collections::BTreeMap,
    sync::{LazyLock, OnceLock},
};

use foldhash::{HashMap, HashSet};
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::Value;

/// A set of names, written with spaces between them.
#[derive(Default, Deserialize)]
#[serde(from = "String")]
pub(crate) struct Words(HashSet<String>);

impl From<String> for Words {
    fn from(words: String) -> Self {
        Self(words.split_whitespace().map(str::to_owned).collect())
    }
}

impl Words {
    /// Whether `name` is in the set, whatever its case and separators.
    pub(crate) fn has(&self, name: &str) -> bool {
        if name.bytes().all(|byte| byte.is_ascii_lowercase()) {
            return self.0.contains(name);
        }
        let (mut bare, mut length) = ([0; 32], 0);
        if name.len() > bare.len() {
            return false;
        }
        if !name.is_ascii() {
            return self.0.contains(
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
        std::str::from_utf8(bare.get(..length).unwrap_or_default()).is_ok_and(|bare| self.0.contains(bare))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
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

section!(Arguments of Words: command sql code operation nested url resource amount recipient address path count switch rehearsal search category subject id);
section!(Results of Words: wrapper error ok exit http status message affected rejected approval);
section!(Shell of Words: wrappers runners interpreters databases clients);
section!(Patterns of Pattern: failed relayed confirmed flagged http_failure tests_failed tests_passed committed sql_write
    sql_nothing graphql mutation file_write http_write api_call patched_file);

#[derive(Default, Deserialize)]
pub(crate) struct Signs {
    pub arguments: Arguments,
    pub results: Results,
    pub shell: Shell,
    pub patterns: Patterns,
    commands: BTreeMap<String, String>,
    /// The kinds of each command.
    #[serde(skip)]
    pub kinds_by_command: HashMap<String, Vec<String>>,
    #[serde(skip)]
    programs: HashSet<String>,
}

impl Signs {
    /// Whether `name` is a program with listed subcommands, such as `git`.
    pub(crate) fn is_program(&self, name: &str) -> bool {
        self.programs.contains(name)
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
        assert_eq!(SIGNS.kinds_by_command["git push"], ["push"]);
    }
}
