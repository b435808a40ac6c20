//! The binary's own parsers, for `fuzz/`. Only `cargo fuzz` compiles this.

use clap::ValueEnum;

use crate::{
    app::{
        input::Piece,
        rules::{
            corrections::{chat, corrections},
            exchange::{Dialect, import},
            labelled_run::LabelledRun,
            lint,
        },
    },
    gate::Gate,
    policy::standing::file::Rule,
};

/// Reads a file of recorded runs, and judges each.
pub fn runs(gate: &Gate, bytes: &[u8]) {
    let mut judge = |loaded: Result<crate::app::input::Loaded, String>| {
        drop(loaded.map(|loaded| LabelledRun::new(loaded.into(), gate)))
    };
    Piece::whole("fuzz".to_owned(), bytes.to_vec()).runs(gate.formats(), &mut judge);
}

/// Gives the MCP gate a client's line, and then the server's lines that follow it.
pub fn mcp(gate: &Gate, text: &str) {
    crate::app::mcp::feed(gate, text);
}

/// Reads a rule's file, an export or a chat, and lints what it finds.
pub fn rules(text: &str) {
    let redactor = crate::redact::Redactor::new();
    let imported =
        Dialect::value_variants().iter().flat_map(|dialect| import("fuzz", text, *dialect)).flatten();
    let corrected = chat(text).map(|run| corrections("fuzz", &run, &redactor)).unwrap_or_default();
    imported
        .chain(corrected)
        .chain(Rule::from_yaml("fuzz", text))
        .for_each(|rule| drop(lint::check_rule(&rule, &redactor)));
}
