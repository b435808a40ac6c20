//! Keeps the order of imports true: between modules, and between the files of each.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use regex::Regex;

/// Lowest first. A module imports only from rows below its own.
const ROWS: [&[&str]; 14] = [
    &["types"],
    &["redact"],
    &["lexicon"],
    &["wire", "claim", "action", "receipt"],
    &["policy"],
    &["engine", "packet"],
    &["files"],
    &["store", "sink"],
    &["ledger"],
    &["gate"],
    &["config"],
    &["review"],
    &["layer", "actix", "rig", "rmcp"],
    &["app"],
];
/// The rows before this one have no I/O, clock or async.
const FIRST_WITH_IO: usize = 6;

/// A path from the crate's root, such as `["gate", "hold"]`.
type Name = Vec<String>;

/// Every file's code, without its comments and its tests.
struct Sources(BTreeMap<Name, String>);

impl Sources {
    fn read(folder: &Path, name: &Name, files: &mut BTreeMap<Name, String>) {
        let noise = Regex::new(r"(?m)^\s*//.*|\(in crate[\w:]*\)").unwrap();
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let stem = path.file_stem().unwrap().to_str().unwrap();
            let own =
                if stem == "mod" { name.clone() } else { [name.clone(), vec![stem.to_owned()]].concat() };
            if ["tests", "testing", "simulation", "lib", "main"].contains(&stem) {
                continue;
            } else if path.is_dir() {
                Self::read(&path, &own, files);
            } else if path.extension().unwrap() == "rs" {
                let text = fs::read_to_string(&path).unwrap();
                files.insert(
                    own,
                    noise.replace_all(text.split("#[cfg(test)]\nmod tests {").next().unwrap(), "").into(),
                );
            }
        }
    }

    fn of_the_crate() -> Self {
        let mut files = BTreeMap::new();
        Self::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Vec::new(), &mut files);
        Self(files)
    }

    /// The files that each file takes something from. A name that is only passed on counts for whoever uses it.
    fn imports(&self) -> BTreeMap<&Name, BTreeSet<Name>> {
        let [any_use, private_use, inline] =
            [r"(?m)^\s*(?:pub\S* )?use ([^;]+);", r"(?m)^\s*use ([^;]+);", r"\b\w+(?:::\w+)+"]
                .map(|pattern| Regex::new(pattern).unwrap());
        let paths = |pattern: &Regex, file: &Name| -> Vec<Name> {
            let trees = pattern.captures_iter(&self.0[file]).flat_map(|found| flatten(&found[1]));
            trees.filter_map(|path| self.absolute(file, &path)).collect()
        };
        let in_scope = self.0.keys().map(|file| (file, paths(&any_use, file))).collect();
        let imports = self.0.iter().map(|(file, code)| {
            let code = any_use.replace_all(code, "");
            let written_out = inline.find_iter(&code).filter_map(|path| self.absolute(file, path.as_str()));
            let owners = paths(&private_use, file)
                .into_iter()
                .chain(written_out)
                .map(|path| self.owner(&path, &in_scope));
            (file, owners.filter(|owner| owner != file && !owner.is_empty()).collect())
        });
        imports.collect()
    }

    /// `None` for a path into another crate.
    fn absolute(&self, file: &Name, path: &str) -> Option<Name> {
        let mut name = file.clone();
        for (place, step) in path.split("::").enumerate() {
            match step {
                "crate" => name.clear(),
                "super" => drop(name.pop()),
                "self" => {}
                _ => name.push(step.to_owned()),
            }
            if place == 0 && !name.is_empty() && !self.0.contains_key(&name) {
                return None;
            }
        }
        Some(name)
    }

    /// The file that defines what `path` names.
    fn owner(&self, path: &Name, in_scope: &BTreeMap<&Name, Vec<Name>>) -> Name {
        let Some(length) = (1..=path.len()).rfind(|length| self.0.contains_key(&path[..*length])) else {
            return Vec::new();
        };
        let (file, item) = (path[..length].to_vec(), path.get(length));
        match in_scope[&file]
            .iter()
            .find(|used| item.is_some() && used.last() == item && **used != path[..=length])
        {
            Some(original) => self.owner(original, in_scope),
            None => file,
        }
    }
}

/// `a::{b, c::{d, e as f}}` as `a::b`, `a::c::d` and `a::c::e`.
fn flatten(tree: &str) -> Vec<String> {
    let (mut prefixes, mut paths) = (vec![String::new()], Vec::new());
    for piece in format!("{tree},").split_inclusive(['{', '}', ',']) {
        let (text, mark) = piece.split_at(piece.len() - 1);
        let text = text.split_whitespace().next().unwrap_or_default();
        let path = format!("{}{text}", prefixes.last().unwrap());
        match mark {
            "{" => prefixes.push(path),
            _ if !text.is_empty() => paths.push(path),
            _ => {}
        }
        if mark == "}" {
            prefixes.pop();
        }
    }
    paths
}

/// The files that are in a circle, or that import one.
fn tangled(mut imports: BTreeMap<&Name, BTreeSet<Name>>) -> Vec<String> {
    loop {
        let left: BTreeSet<&Name> = imports.keys().copied().collect();
        let imported: BTreeSet<Name> = imports.values().flatten().cloned().collect();
        imports.retain(|file, others| {
            imported.contains(*file) && others.iter().any(|other| left.contains(other))
        });
        if imports.len() == left.len() {
            return left.iter().map(|file| file.join("/")).collect();
        }
    }
}

#[test]
fn modules_import_only_from_rows_below_and_the_core_does_no_io() {
    let sources = Sources::of_the_crate();
    let row = |file: &Name| ROWS.iter().position(|row| row.contains(&file[0].as_str())).unwrap();
    let io = Regex::new(r"\b(?:fs|net|process|env)::|tokio::|async fn|\.await\b|::now\(|getrandom").unwrap();
    for (file, others) in sources.imports() {
        for other in others.iter().filter(|other| other[0] != file[0]) {
            assert!(row(other) < row(file), "{file:?} imports {other:?}");
        }
        let found = io.find(&sources.0[file]);
        assert!(row(file) >= FIRST_WITH_IO || found.is_none(), "{file:?} has {found:?}");
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_eq!(tangled(Sources::of_the_crate().imports()), [""; 0]);
}

#[test]
fn a_circle_is_found_even_through_a_name_that_is_passed_on() {
    let files =
        [("a", "pub use self::b::B;"), ("a/b", "use super::{c::C};"), ("a/c", "fn c(_: crate::a::B) {}")];
    let sources = Sources(
        files.map(|(name, code)| (name.split('/').map(str::to_owned).collect(), code.to_owned())).into(),
    );
    assert_eq!(tangled(sources.imports()), ["a/b", "a/c"]);
}
