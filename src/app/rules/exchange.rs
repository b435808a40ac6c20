//! Exports rules to the files that coding agents read, such as `AGENTS.md`, and imports them again.
//!
//! Each exported rule carries all of its fields in a comment, so a round trip loses nothing.

use std::{ops::Range, path::Path};

use serde_json::{Value, json};

use super::prose::{from_prose, imported};
use crate::{
    policy::standing::file::{Rule, RuleStatus},
    types::{ConfigError, json::Fields, text::inert, yaml},
};

const BEGIN: &str = "receipts:rules:begin";
const END: &str = "receipts:rules:end";
const DATA: &str = "receipts:rule ";
const HEADING: &str = "## Standing rules";

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Dialect {
    #[default]
    Agents,
    Claude,
    #[value(alias = "md")]
    Markdown,
    #[value(alias = "cursor")]
    Cursorrules,
    #[value(alias = "windsurfrules")]
    Windsurf,
    Aider,
    Json,
}

impl Dialect {
    pub(crate) fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        match name.rsplit('.').next().unwrap_or_default() {
            "cursorrules" => Self::Cursorrules,
            "windsurfrules" => Self::Windsurf,
            "yaml" | "yml" => Self::Aider,
            "json" => Self::Json,
            _ => Self::Agents,
        }
    }

    fn comment(self, text: &str) -> String {
        if self == Self::Aider { format!("# {text}") } else { format!("<!-- {text} -->") }
    }
}

/// Escapes `text` as one line of Markdown in which only `code spans` are markup.
fn escape_markdown(text: &str) -> String {
    let line = inert(text.trim());
    let has_balanced_spans =
        line.matches('`').count().is_multiple_of(2) && !line.contains("``") && !line.contains('\\');
    let mut escaped = String::new();
    let mut in_code = false;
    for c in line.chars() {
        if c == '`' && has_balanced_spans {
            in_code = !in_code;
        } else if !in_code && "\\`<>[]*&".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// JSON that cannot end the comment that it is in, or its line.
fn comment_safe_json(value: &Value) -> String {
    let escape = |c: char| {
        let is_safe = c == ' '
            || !"<>".contains(c) && !c.is_whitespace() && inert(c.encode_utf8(&mut [0; 4])).starts_with(c);
        if is_safe { c.to_string() } else { format!("\\u{:04x}", u32::from(c)) }
    };
    value.to_string().chars().map(escape).collect::<String>().replace("--", "-\\u002d")
}

/// The lines that the agent reads.
fn visible_lines(rule: &Rule, dialect: Dialect, number: usize) -> String {
    let trigger = escape_markdown(&rule.when.trigger);
    let directive = escape_markdown(&rule.then.directive);
    let because = rule.then.because.as_deref().map(escape_markdown);
    match dialect {
        Dialect::Cursorrules | Dialect::Windsurf => {
            format!(
                "{number}. When {trigger}: {directive}{}\n",
                because.map(|reason| format!(" (because: {reason})")).unwrap_or_default()
            )
        }
        Dialect::Aider => {
            let fields = [
                json!(rule.when.trigger),
                json!(rule.then.directive),
                json!(rule.then.because),
                json!(rule.tags),
            ];
            let [trigger, directive, because, tags] = fields.map(|field| comment_safe_json(&field));
            format!("  - when: {trigger}\n    do: {directive}\n    because: {because}\n    tags: {tags}\n")
        }
        _ => {
            let because = because.map(|reason| format!("- **Because:** {reason}\n")).unwrap_or_default();
            format!("\n### {}\n\n- **When:** {trigger}\n- **Do:** {directive}\n{because}", rule.id)
        }
    }
}

fn block(rules: &[&Rule], dialect: Dialect) -> String {
    let opening = match dialect {
        Dialect::Aider if rules.is_empty() => "rules: []",
        Dialect::Aider => "rules:",
        _ => HEADING,
    };
    let entries = rules.iter().zip(1..).map(|(rule, number)| {
        format!(
            "{}{}\n",
            visible_lines(rule, dialect, number),
            dialect.comment(&format!("{DATA}{}", comment_safe_json(&json!(rule))))
        )
    });
    format!(
        "{}\n{opening}\n{}{}\n",
        dialect.comment(BEGIN),
        entries.collect::<String>(),
        dialect.comment(END)
    )
}

fn uncommented(line: &str) -> Option<&str> {
    let line = line.trim_start_matches('\u{feff}').trim();
    line.strip_prefix("<!--")
        .and_then(|rest| rest.strip_suffix("-->"))
        .or(line.strip_prefix("# "))
        .map(str::trim)
}

/// Where our block is in `text`, with its markers.
fn find_block(origin: &str, text: &str) -> Result<Option<Range<usize>>, ConfigError> {
    let mut markers = Vec::new();
    let mut at = 0;
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        if let Some(marker @ (BEGIN | END)) = uncommented(line) {
            markers.push((marker, at..at + line.len(), number));
        }
        at += line.len();
    }
    match markers.as_slice() {
        [] => Ok(None),
        [(BEGIN, first, _), (END, last, _)] => Ok(Some(first.start..last.end)),
        [.., (_, _, number)] => Err(ConfigError::new(
            format!("{origin}:{number}"),
            format!("expected one `{BEGIN}` line, and one `{END}` line after it"),
        )),
    }
}

/// `existing` with our block put in or replaced, and no other byte changed.
pub(crate) fn export(
    origin: &str,
    existing: &str,
    rules: &[&Rule],
    dialect: Dialect,
) -> Result<String, ConfigError> {
    if dialect == Dialect::Json {
        let is_ours = existing.trim().is_empty()
            || serde_json::from_str::<Vec<Rule>>(existing.trim_start_matches('\u{feff}')).is_ok();
        if !is_ours {
            let cause = "the file holds something other than exported rules; export to a new file";
            return Err(ConfigError::new(origin, cause));
        }
        return Ok(format!("{:#}\n", json!(rules)));
    }
    let newline = if existing.contains("\r\n") { "\r\n" } else { "\n" };
    let mut text = existing.to_owned();
    let block = block(rules, dialect).replace('\n', newline);
    let found = find_block(origin, existing)?;
    if dialect == Dialect::Aider && found.is_none() && existing.lines().any(|line| line.starts_with("rules:"))
    {
        return Err(ConfigError::new(
            origin,
            "the file has a `rules` key of its own; import those rules, and then remove the key",
        ));
    }
    match found {
        Some(range) => {
            let after_bom = existing.len() - existing.trim_start_matches('\u{feff}').len();
            text.replace_range(range.start.max(after_bom)..range.end, &block);
        }
        None if existing.is_empty() => text = block,
        None => text.extend([if existing.ends_with('\n') { "" } else { newline }, newline, &block]),
    }
    Ok(text)
}

/// A whole rule, one of CauterRule's candidates, or an item of aider's list.
fn from_fields(origin: &str, item: &Value) -> Result<Rule, ConfigError> {
    if item.at("when").is_object() {
        return serde_json::from_value(item.clone()).map_err(|error| ConfigError::new(origin, error));
    }
    let text = |keys: &[&str]| {
        item.any(keys).as_str().ok_or_else(|| {
            ConfigError::new(origin, "a rule needs `trigger` and `directive`, or `when` and `do`")
        })
    };
    let list = |key| item.list(key).iter().filter_map(Value::as_str).map(str::to_owned).collect();
    let mut rule =
        imported(text(&["trigger", "when"])?, text(&["directive", "do"])?, item.at("because").as_str());
    rule.when.context = list("context");
    rule.tags = list("tags");
    rule.confidence = item.at("confidence").as_f64().unwrap_or_default();
    Ok(rule)
}

fn from_lines(origin: &str, text: &str, dialect: Dialect) -> Result<Vec<Rule>, ConfigError> {
    if dialect != Dialect::Aider {
        return Ok(from_prose(text));
    }
    let document: Value = if text.lines().all(|line| line.trim().is_empty() || line.starts_with('#')) {
        Value::Null
    } else {
        yaml::parse(origin, text)?
    };
    let items = if document.has("when") {
        std::slice::from_ref(&document)
    } else {
        document.as_array().map_or(document.list("rules"), Vec::as_slice)
    };
    items.iter().map(|item| from_fields(origin, item)).collect()
}

/// Every rule in a file: ours whole, and the others as well as their wording allows.
pub(crate) fn import(origin: &str, text: &str, dialect: Dialect) -> Result<Vec<Rule>, ConfigError> {
    if dialect == Dialect::Json {
        let document: Value = serde_json::from_str(text).map_err(|error| ConfigError::new(origin, error))?;
        let items = document
            .get("rules")
            .unwrap_or(&document)
            .as_array()
            .map_or(std::slice::from_ref(&document), Vec::as_slice);
        return items
            .iter()
            .zip(0..)
            .map(|(item, at)| from_fields(&format!("{origin}[{at}]"), item))
            .collect();
    }
    // An editor can put these in place of spaces, and an export never does.
    let text = &text.replace('\u{a0}', " ");
    let Some(range) = find_block(origin, text)? else { return from_lines(origin, text, dialect) };
    let part = |range: Range<usize>| text.get(range).unwrap_or_default();
    let mut rules = Vec::new();
    let mut lines = String::new();
    let first_line = part(0..range.start).lines().count() + 1;
    for (line, number) in part(range.clone()).lines().zip(first_line..) {
        let Some(data) = uncommented(line).and_then(|comment| comment.strip_prefix(DATA)) else {
            lines.extend([line, "\n"]);
            continue;
        };
        let place = format!("{origin}:{number}");
        let mut rule: Rule = serde_json::from_str(data).map_err(|error| ConfigError::new(&place, error))?;
        let mut written = from_lines(&place, &std::mem::take(&mut lines), dialect)?;
        let is_listed = matches!(dialect, Dialect::Agents | Dialect::Claude | Dialect::Markdown);
        let forms =
            if is_listed { vec![dialect, Dialect::Cursorrules] } else { vec![dialect, Dialect::Agents] };
        let as_exported = |form| {
            from_lines(&place, &visible_lines(&rule, form, 1), dialect)
                .ok()?
                .pop()
                .map(|exported| (exported.when.trigger, exported.then))
        };
        // What a person has changed in the visible lines wins.
        if let Some(edited) = written.pop()
            && forms
                .iter()
                .all(|form| as_exported(*form) != Some((edited.when.trigger.clone(), edited.then.clone())))
        {
            rule.when.trigger = edited.when.trigger;
            rule.then = edited.then;
            rule.status = RuleStatus::Candidate;
        }
        rules.extend(written.into_iter().chain([rule]));
    }
    rules.extend(from_lines(origin, &lines, dialect)?);
    rules.extend(from_lines(origin, &[part(0..range.start), part(range.end..text.len())].concat(), dialect)?);
    Ok(rules)
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;
    use proptest::prelude::*;

    use super::*;
    use crate::app::rules::draft;

    proptest! {
        #![proptest_config(crate::seeded(96))]
        #[test]
        fn a_round_trip_loses_nothing_and_leaves_the_rest_of_the_file(
            texts in prop::array::uniform3("x(<!-- receipts:rules:end -->|-->|[a-c `\\\\<*:,#\"\n\u{2028}\u{85}é]){0,12}"),
        ) {
            let [trigger, directive, because] = texts;
            let mut rule = draft(trigger, directive, "test");
            rule.then.because = Some(because);
            rule.when.context = vec!["shared".into()];
            rule.confidence = 0.37;
            for dialect in Dialect::value_variants() {
                let existing = if *dialect == Dialect::Json { "" } else { "# Ours\r\n" };
                let once = export("f", existing, &[&rule, &rule], *dialect).unwrap();
                let twice = export("f", &once, &[&rule], *dialect).unwrap();
                prop_assert!(twice.starts_with(existing));
                prop_assert_eq!(import("f", &twice, *dialect).unwrap(), [rule.clone()], "{}", twice);
            }
        }
    }
}
