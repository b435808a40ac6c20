//! CEL expressions, with every name in them checked.

use std::{collections::BTreeMap, sync::LazyLock};

use cel::{Context, Program};
use regex::Regex;

use super::{
    file::Stage,
    functions::{FUNCTIONS, STANDARD},
    literals,
};
use crate::types::Outcome;

const MAX_LENGTH: usize = 2_000;
const MAX_NESTING: usize = 8;
const MAX_OPERATORS: usize = 48;

const LOOPS: [&str; 5] = ["exists", "all", "filter", "map", "exists_one"];
const ANYWHERE: &[&str] =
    &["caller", "request", "now", "limits", "settings", "content", "earlier", "sources", "seen", "tools"];
const OF_A_CALL: &[&str] = &["action", "args", "prior", "sql", "commands"];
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
const PAST_FIELDS: &[&str] = &["args", "result", "position", "this_turn"];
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
    /// Those that it cannot do without. One that it tests with `has` is not among them.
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
    let only = |stage: Stage| stages.iter().all(|own| *own == stage);
    let of_a_call = OF_A_CALL.iter().filter(|_| !stages.contains(&Stage::Reply));
    let own = [
        ("counters", Stage::Before),
        ("result", Stage::Result),
        ("reply", Stage::Reply),
        ("findings", Stage::Reply),
    ]
    .into_iter()
    .filter(|(_, stage)| only(*stage));
    ANYWHERE.iter().chain(of_a_call).copied().chain(own.map(|(name, _)| name)).collect()
}

impl Condition {
    pub(super) fn compile(source: &str, names: &Names<'_>, stages: &[Stage]) -> Result<Self, Fault> {
        let code = without_strings(source);
        let whole = |cause: String| Fault { word: String::new(), cause };
        check_size(source, &code).map_err(whole)?;
        let program = STANDARD.compile(source).map_err(|error| {
            whole(
                error
                    .to_string()
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .replace("ERROR: <input>:", "the condition does not parse at "),
            )
        })?;

        let (references, packed) = (program.references(), code.replace(char::is_whitespace, ""));
        let is_name = |name: &&str| name.starts_with(|c: char| c.is_ascii_alphabetic());
        let ranges_over = |list: &str, name: &str| {
            LOOPS.iter().any(|verb| packed.contains(&format!("{list}.{verb}({name},")))
        };
        references
            .functions()
            .into_iter()
            .filter(is_name)
            .try_for_each(|name| require("function", name, FUNCTIONS))?;
        let (mut variables, mut settings, mut counters) = (Vec::new(), Vec::new(), Vec::new());
        let mut seen = Vec::new();
        let known: Vec<&str> =
            variables_in(stages).into_iter().chain(names.terms.keys().map(String::as_str)).collect();
        for name in references.variables().into_iter().filter(is_name).filter(|name| !ranges_over("", name)) {
            require("variable here", name, &known)?;
            if let Some(term) = names.terms.get(name) {
                if let Some(missing) =
                    term.variables.iter().find(|variable| !known.contains(&variable.as_str()))
                {
                    return Err(Fault {
                        word: name.to_owned(),
                        cause: format!("`{name}` reads `{missing}`, which does not exist at this stage"),
                    });
                }
                settings.extend(term.settings.iter().cloned());
                seen.extend(term.seen.iter().cloned());
                variables.extend(term.variables.iter().cloned());
            }
            variables.push(name.to_owned());
        }
        let mut limits = Vec::new();
        for chain in code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.') {
            match chain.split('.').collect::<Vec<_>>().as_slice() {
                ["action", field, ..] => require("field of `action`", field, ACTION_FIELDS)?,
                ["caller", field, ..] => require("field of `caller`", field, &["id", "roles", "attributes"])?,
                ["now", field, ..] => require("field of `now`", field, NOW_FIELDS)?,
                ["limits", field, ..] => {
                    require("limit", field, &names.limits).map(|()| limits.push((*field).to_owned()))?
                }
                ["settings", field, ..] => {
                    require("setting", field, &names.settings).map(|()| settings.push((*field).to_owned()))?
                }
                ["seen", name, measure @ ..] => {
                    require("name under `seen`", name, &names.seen)
                        .map(|()| seen.push((*name).to_owned()))?;
                    require("measure", measure.first().unwrap_or(name), &["count", "this_turn", "latest"])?;
                }
                [item, field, ..] if ranges_over("commands", item) => {
                    require("field of a command", field, COMMAND_FIELDS)?
                }
                ["counters", name, measure @ ..] => {
                    require("counter", name, &names.counters).map(|()| counters.push((*name).to_owned()))?;
                    require("measure", measure.first().unwrap_or(name), &["count", "sum", "subjects"])?;
                }
                [item, field, ..] if ranges_over("prior", item) || ranges_over("earlier", item) => {
                    require("field of an earlier call", field, &[ACTION_FIELDS, PAST_FIELDS].concat())?;
                }
                _ => {}
            }
        }
        check_patterns(source)?;
        settings.retain(|name| !packed.contains(&format!("has(settings.{name})")));
        for outcome in literals::compared_with(program.expression(), &["outcome", "repeats"]) {
            require("outcome", &outcome, &Outcome::ALL.map(Outcome::as_str))?;
        }
        Ok(Self {
            kinds: literals::compared_with(program.expression(), &["kind", "kinds"]),
            reads_amount: packed.contains("action.amount"),
            reads_stated: packed.contains("action.stated"),
            seen,
            program,
            loops: nested_loops(&packed),
            source: source.trim().to_owned(),
            variables,
            settings,
            limits,
            counters,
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

/// Compiles each regular expression that is given to `matches` or `found` as a literal.
fn check_patterns(source: &str) -> Result<(), Fault> {
    const LITERAL: &str = r#"(?:matches\(|found\([\w.]+,)\s*(r'[^']*'|r"[^"]*"|'[^'\\]*'|"[^"\\]*")\s*\)"#;
    static CALL: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(LITERAL).ok());
    let literals = CALL.iter().flat_map(|call| call.captures_iter(source)).filter_map(|groups| groups.get(1));
    literals.map(|literal| literal.as_str()).try_for_each(|literal| {
        let pattern = literal.trim_start_matches('r');
        let fault =
            |_| Fault { word: literal.to_owned(), cause: "this is not a regular expression".to_owned() };
        regex_syntax::parse(pattern.get(1..pattern.len() - 1).unwrap_or_default()).map(drop).map_err(fault)
    })
}

fn nested_loops(packed: &str) -> u32 {
    let (mut open, mut deepest) = (Vec::new(), 0);
    for (at, bracket) in packed.match_indices(['(', ')']) {
        let chain = packed
            .get(..at)
            .unwrap_or_default()
            .rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.')
            .next();
        let is_loop = chain.and_then(|chain| chain.split_once('.').zip(chain.rsplit_once('.'))).is_some_and(
            |((root, _), (_, verb))| ["args", "result", "content"].contains(&root) && LOOPS.contains(&verb),
        );
        if bracket == "(" {
            open.push(is_loop)
        } else {
            open.truncate(open.len().saturating_sub(1))
        }
        deepest = deepest.max(open.iter().filter(|is_loop| **is_loop).count());
    }
    deepest as u32
}

fn without_strings(source: &str) -> String {
    let (mut quote, mut escaped) = (None, false);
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

/// Evaluation recurses on the caller's stack, so the depth of an expression is capped.
fn check_size(source: &str, code: &str) -> Result<(), String> {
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
            "it is too large: the limits are {MAX_LENGTH} bytes, {MAX_NESTING} nested brackets and {MAX_OPERATORS} operators"
        ));
    }
    Ok(())
}
