//! CEL conditions, checked when they load so that a misspelling cannot switch a rule off.

use std::sync::{Arc, LazyLock};

use cel::{Context, Env, Program};
use serde_json::Value;

const MAX_LENGTH: usize = 2_000;
const MAX_NESTING: usize = 8;
const MAX_OPERATORS: usize = 48;
/// CEL's parser recurses deeply when it is built without optimisation.
const PARSER_STACK: usize = 64 << 20;

const ACTION_FIELDS: &[&str] = &[
    "tool",
    "kind",
    "writes",
    "pays_out",
    "amount",
    "currency",
    "recipients",
    "subject",
    "ids",
    "paths",
    "count",
];
const CALLER_FIELDS: &[&str] = &["id", "roles", "attributes"];
const FUNCTIONS: &[&str] =
    &["size", "contains", "startsWith", "endsWith", "matches", "int", "double", "string", "type"];

static STANDARD: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

#[derive(Debug)]
pub(super) struct Condition(Program);

impl Condition {
    pub(super) fn compile(source: &str, limits: &[&str]) -> Result<Self, String> {
        let code = without_strings(source);
        check_size(source, &code)?;
        let program = std::thread::scope(|scope| {
            let parser = std::thread::Builder::new().stack_size(PARSER_STACK);
            let compile = || STANDARD.compile(source).map_err(|error| error.to_string());
            parser
                .spawn_scoped(scope, compile)
                .map_err(|error| error.to_string())?
                .join()
                .map_err(|_| "it does not parse".to_owned())?
        })?;

        let references = program.references();
        let is_name = |name: &&str| name.starts_with(|c: char| c.is_ascii_alphabetic());
        let is_bound = |name: &str| code.replace(' ', "").contains(&format!("({name},"));
        for variable in references.variables().into_iter().filter(is_name).filter(|name| !is_bound(name)) {
            require("variable", variable, &["action", "args", "caller", "limits"])?;
        }
        references
            .functions()
            .into_iter()
            .filter(is_name)
            .try_for_each(|name| require("function", name, FUNCTIONS))?;
        for chain in code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.') {
            match chain.split('.').collect::<Vec<_>>().as_slice() {
                ["action", field, ..] => require("field of `action`", field, ACTION_FIELDS)?,
                ["caller", field, ..] => require("field of `caller`", field, CALLER_FIELDS)?,
                ["limits", field, ..] => require("limit", field, limits)?,
                _ => {}
            }
        }
        Ok(Self(program))
    }

    /// An error or a result that is not a boolean is `Err`, and the rule then fails closed.
    pub(super) fn holds(&self, variables: &Context<'_, '_>) -> Result<bool, String> {
        match self.0.execute(variables) {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err("its condition is not true or false".to_owned()),
            Err(cel::ExecutionError::NoSuchKey(key)) => Err(format!("`{key}` is unknown for this call")),
            Err(_) => Err("a value has the wrong type".to_owned()),
        }
    }
}

fn require(what: &str, name: &str, known: &[&str]) -> Result<(), String> {
    if known.contains(&name) {
        return Ok(());
    }
    Err(format!("`{name}` is not a known {what}; expected one of: {}", known.join(", ")))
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

pub(super) fn variables<'a>(
    values: impl IntoIterator<Item = (&'a str, &'a Value)>,
) -> Context<'static, 'static> {
    let mut context = Context::with_env(Arc::clone(&STANDARD));
    values.into_iter().for_each(|(name, value)| context.add_variable_from_value(name, convert(value)));
    context
}

/// Whole numbers become CEL ints, which unlike its uints mix with the literals in a rule. Null fields are left out.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or(f64::NAN).into(), Into::into)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => cel::Value::List(Arc::new(items.iter().map(convert).collect())),
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, field)| !field.is_null());
            present
                .map(|(name, field)| (name.clone(), convert(field)))
                .collect::<std::collections::HashMap<_, _>>()
                .into()
        }
    }
}
