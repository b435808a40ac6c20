//! CEL expressions, with every name in them checked.

use std::collections::BTreeMap;

use cel::{Context, Program};

use super::{
    file::Stage,
    functions::{FUNCTIONS, STANDARD},
    syntax::{ExpressionAnalysis, Reference},
};
use crate::types::Outcome;

const MAX_LENGTH: usize = 2_000;
const MAX_NESTING: usize = 8;
const MAX_OPERATORS: usize = 48;

const COMMON_VARIABLES: &[&str] =
    &["caller", "request", "now", "limits", "settings", "content", "earlier", "sources", "seen", "tools"];
const CALL_VARIABLES: &[&str] = &["action", "args", "prior", "sql", "commands"];
const ACTION_FIELDS: &[&str] = &[
    "tool",
    "server",
    "kind",
    "writes",
    "pays_out",
    "amount",
    "currency",
    "recipients",
    "subject",
    "resource",
    "ids",
    "paths",
    "count",
    "outcome",
    "repeats",
    "operation",
    "description",
    "kinds",
    "destroys",
    "charged",
    "hosts",
    "subjects",
    "succeeded",
    "stated",
];
/// What an item of `prior` or `earlier` has besides.
const EARLIER_CALL_FIELDS: &[&str] = &["args", "result", "position", "this_turn"];
const COMMAND_FIELDS: &[&str] = &["program", "words", "options", "line", "kind", "outcome"];
const NOW_FIELDS: &[&str] = &["seconds", "date", "time", "hour", "weekday", "zone"];

/// What a pack declares.
#[derive(Clone)]
pub(super) struct Names<'a> {
    pub limits: Vec<&'a str>,
    pub settings: Vec<&'a str>,
    pub counters: Vec<&'a str>,
    pub seen: Vec<&'a str>,
    pub terms: &'a BTreeMap<String, Condition>,
}

impl Names<'_> {
    pub(super) fn is_taken(name: &str) -> bool {
        variables_in(&[]).contains(&name) || FUNCTIONS.contains(&name)
    }

    fn require_fields(&self, reference: &Reference<'_>) -> Result<(), Fault> {
        let [variable, field, rest @ ..] = reference.path.as_slice() else { return Ok(()) };
        let measure = rest.first().unwrap_or(field);
        match (reference.item_of, *variable) {
            (Some("commands"), _) => require("field of a command", field, COMMAND_FIELDS),
            (Some("prior" | "earlier"), _) => {
                require("field of an earlier call", field, &[ACTION_FIELDS, EARLIER_CALL_FIELDS].concat())
            }
            (None, "action") => require("field of `action`", field, ACTION_FIELDS),
            (None, "caller") => require("field of `caller`", field, &["id", "roles", "attributes"]),
            (None, "now") => require("field of `now`", field, NOW_FIELDS),
            (None, "limits") => require("limit", field, &self.limits),
            (None, "settings") => require("setting", field, &self.settings),
            (None, "seen") => {
                require("name under `seen`", field, &self.seen)?;
                require("measure", measure, &["count", "this_turn", "latest"])
            }
            (None, "counters") => {
                require("counter", field, &self.counters)?;
                require("measure", measure, &["count", "sum", "subjects"])
            }
            _ => Ok(()),
        }
    }
}

/// A mistake, with the word to underline.
pub(super) struct Fault {
    pub word: String,
    pub cause: String,
}

impl Fault {
    pub(super) fn unknown(what: &str, name: &str, known: &[&str]) -> Self {
        let expected = if known.is_empty() {
            "the pack declares none".to_owned()
        } else {
            format!("expected one of: {}", known.join(", "))
        };
        Self { word: name.to_owned(), cause: format!("`{name}` is not a known {what}; {expected}") }
    }
}

#[derive(Debug)]
pub(super) struct Condition {
    program: Program,
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only `policy explain` shows it"))]
    pub source: String,
    /// What it reads, directly or through a term.
    pub variables: Vec<String>,
    /// The settings that it requires. One that it tests with `has` is optional, and is not listed.
    pub settings: Vec<String>,
    pub limits: Vec<String>,
    pub counters: Vec<String>,
    pub seen: Vec<String>,
    /// The kinds that it compares a call's with.
    pub kinds: Vec<String>,
    pub reads_amount: bool,
    pub reads_stated: bool,
    /// How many loops over a call's own lists are inside one another.
    pub loops: u32,
}

/// The variables that exist in all of `stages`.
fn variables_in(stages: &[Stage]) -> Vec<&'static str> {
    let is_only = |stage: Stage| stages.iter().all(|other| *other == stage);
    let mut variables = COMMON_VARIABLES.to_vec();
    if !stages.contains(&Stage::Reply) {
        variables.extend(CALL_VARIABLES);
    }
    if is_only(Stage::Before) {
        variables.push("counters");
    }
    if is_only(Stage::Result) {
        variables.push("result");
    }
    if is_only(Stage::Reply) {
        variables.extend(["reply", "findings"]);
    }
    variables
}

impl Condition {
    pub(super) fn compile(source: &str, names: &Names<'_>, stages: &[Stage]) -> Result<Self, Fault> {
        let whole = |cause: String| Fault { word: String::new(), cause };
        check_size(source).map_err(whole)?;
        let program = STANDARD.compile(source).map_err(|error| {
            let error = error.to_string();
            let first_line = error.lines().next().unwrap_or_default();
            whole(first_line.replace("ERROR: <input>:", "the condition does not parse at "))
        })?;

        let is_name = |name: &&str| name.starts_with(|c: char| c.is_ascii_alphabetic());
        for name in program.references().functions().into_iter().filter(is_name) {
            require("function", name, FUNCTIONS)?;
        }
        let analysis = ExpressionAnalysis::of(program.expression());
        let known: Vec<&str> =
            variables_in(stages).into_iter().chain(names.terms.keys().map(String::as_str)).collect();
        let outer = || analysis.references.iter().filter(|reference| reference.item_of.is_none());
        let mut variables: Vec<String> = outer()
            .filter_map(|reference| reference.path.first().copied())
            .filter(is_name)
            .map(str::to_owned)
            .collect();
        variables.sort();
        variables.dedup();
        let under = |variable: &str| -> Vec<String> {
            let references = outer().filter(|reference| reference.path.first() == Some(&variable));
            references.filter_map(|reference| Some((*reference.path.get(1)?).to_owned())).collect()
        };
        let mut settings = under("settings");
        let mut seen = under("seen");
        for name in variables.clone() {
            require("variable here", &name, &known)?;
            let Some(term) = names.terms.get(&name) else { continue };
            if let Some(missing) = term.variables.iter().find(|variable| !known.contains(&variable.as_str()))
            {
                let cause = format!("`{name}` reads `{missing}`, which does not exist at this stage");
                return Err(Fault { word: name, cause });
            }
            settings.extend_from_slice(&term.settings);
            seen.extend_from_slice(&term.seen);
            variables.extend_from_slice(&term.variables);
        }
        settings.retain(|name| {
            !outer().any(|reference| reference.is_tested && reference.path == ["settings", name])
        });
        analysis.references.iter().try_for_each(|reference| names.require_fields(reference))?;
        if let Some(pattern) = analysis.patterns.iter().find(|pattern| regex_syntax::parse(pattern).is_err())
        {
            return Err(Fault {
                word: (*pattern).to_owned(),
                cause: "the pattern is not a regular expression".to_owned(),
            });
        }
        for outcome in analysis.compared_with(&["outcome", "repeats"]) {
            require("outcome", &outcome, &Outcome::ALL.map(Outcome::as_str))?;
        }
        Ok(Self {
            kinds: analysis.compared_with(&["kind", "kinds"]),
            reads_amount: analysis.reads(&["action", "amount"]),
            reads_stated: analysis.reads(&["action", "stated"]),
            loops: analysis.nested_loops,
            limits: under("limits"),
            counters: under("counters"),
            source: source.trim().to_owned(),
            variables,
            settings,
            seen,
            program,
        })
    }

    /// An error says why, and quotes no value.
    pub(super) fn evaluate(&self, variables: &Context<'_, '_>) -> Result<cel::Value, String> {
        self.program.execute(variables).map_err(|error| match error {
            cel::ExecutionError::NoSuchKey(key) => {
                format!("`{}` is unknown here", crate::types::text::clip(&key, 40))
            }
            cel::ExecutionError::UndeclaredReference(term) => format!("`{term}` is unknown here"),
            cel::ExecutionError::FunctionError { function, .. } => {
                format!("`{function}` cannot use its argument")
            }
            _ => "a value has the wrong type".to_owned(),
        })
    }
}

fn require(what: &str, name: &str, known: &[&str]) -> Result<(), Fault> {
    if known.contains(&name) { Ok(()) } else { Err(Fault::unknown(what, name, known)) }
}

fn without_strings(source: &str) -> String {
    let mut quote = None;
    let mut escaped = false;
    let outside = |c: &char| {
        let was_outside = quote.is_none();
        match quote {
            Some(open) if *c == open && !escaped => quote = None,
            None if matches!(c, '"' | '\'') => quote = Some(*c),
            _ => {}
        }
        escaped = *c == '\\' && !escaped;
        was_outside && quote.is_none()
    };
    source.chars().filter(outside).collect()
}

/// Parsing and evaluation recurse on the caller's stack,
/// so the depth of an expression is capped before either.
fn check_size(source: &str) -> Result<(), String> {
    let code = without_strings(source);
    let depths = code.chars().scan(0_usize, |depth, c| {
        *depth = match c {
            '(' | '[' | '{' => *depth + 1,
            ')' | ']' | '}' => depth.saturating_sub(1),
            _ => *depth,
        };
        Some(*depth)
    });
    let operators = code.matches(['+', '-', '*', '/', '%', '?', '!', '<', '>', '[', '(']).count()
        + code.matches("==").count();
    if source.len() > MAX_LENGTH || depths.max() > Some(MAX_NESTING) || operators > MAX_OPERATORS {
        return Err(format!(
            "the condition is too large: the limits are {MAX_LENGTH} bytes, {MAX_NESTING} nested brackets \
             and {MAX_OPERATORS} operators; move part of it into `terms`"
        ));
    }
    Ok(())
}
