//! Keeps the order of imports true.

use std::{fs, path::Path};

use regex::Regex;

/// Lowest first. A module imports only from rows below its own.
const ROWS: [&[&str]; 16] = [
    &["model"],
    &["redact"],
    &["lexicon"],
    &["wire", "claim", "action", "receipt"],
    &["trace"],
    &["policy"],
    &["engine", "packet", "spec"],
    &["store", "sink"],
    &["ledger"],
    &["gate"],
    &["config"],
    &["review"],
    &["layer", "actix", "relay"],
    &["proxy", "mcp", "report", "input"],
    &["audit", "rules"],
    &["cli", "demo"],
];
/// The rows before this one have no I/O, clock or async.
const FIRST_WITH_IO: usize = 7;

/// Every Rust file under `folder` without its comments and unit tests.
fn code(folder: &Path) -> String {
    let read = |path: &Path| match path.extension() {
        None => code(path),
        Some(extension) if extension == "rs" && !path.ends_with("tests.rs") => {
            let text = fs::read_to_string(path).unwrap();
            let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
        }
        Some(_) => String::new(),
    };
    fs::read_dir(folder).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

#[test]
fn imports_go_down_and_the_core_does_no_io() {
    let row = |module: &str| ROWS.iter().position(|row| row.contains(&module));
    let import = Regex::new(r"\bcrate::(?:(\w+)|\{([^;]*);)").unwrap();
    let group_member = Regex::new(r"\{[^{}]*\}|::\w+").unwrap();
    let io = Regex::new(r"\b(?:fs|net|process|env)::|tokio::|async fn|\.await\b|::now\(|getrandom").unwrap();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src"))
        .unwrap()
        .map(Result::unwrap)
        .filter(|entry| entry.path().is_dir())
    {
        let (module, code) = (entry.file_name().into_string().unwrap(), code(&entry.path()));
        let own = row(&module).unwrap_or_else(|| panic!("give `{module}` a row"));
        for found in import.captures_iter(&code) {
            let names = (0..6)
                .fold(found.get(1).or(found.get(2)).unwrap().as_str().to_owned(), |names, _| {
                    group_member.replace_all(&names, "").into_owned()
                });
            for name in
                names.split(|c: char| !c.is_alphanumeric()).filter(|name| !name.is_empty() && *name != module)
            {
                // `cli` only starts the demo.
                let is_allowed =
                    row(name).is_some_and(|row| row < own) || (&*module, name) == ("cli", "demo");
                assert!(is_allowed, "`{module}` imports `{name}`");
            }
        }
        assert!(own >= FIRST_WITH_IO || !io.is_match(&code), "`{module}` has {:?}", io.find(&code));
    }
}
