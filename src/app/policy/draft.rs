//! Drafts a tool map from recorded calls, for a person to correct.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use serde_json::{Value, json};

use crate::{
    action::Interpreted,
    types::{bare_tool_name, decimal_of, json::as_text},
};

/// What has been seen of one tool.
#[derive(Default)]
struct ObservedTool {
    calls: usize,
    kinds: BTreeSet<String>,
    /// For each field of a map, the paths at which its value was found.
    fields: BTreeMap<&'static str, BTreeSet<String>>,
    /// Whether the arguments of some call could change its kind.
    kind_depends_on_arguments: bool,
    /// The paths at which an amount was in minor units.
    in_minor_units: BTreeSet<String>,
}

fn scalars<'a>(value: &'a Value, path: String, found: &mut Vec<(String, &'a Value)>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| scalars(item, format!("{path}[]"), found)),
        Value::Object(fields) => {
            let is_name = |name: &str| {
                !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
            };
            for (name, field) in fields.iter().filter(|(name, _)| is_name(name)) {
                scalars(field, format!("{path}.{name}"), found);
            }
        }
        scalar => found.push((path, scalar)),
    }
}

impl ObservedTool {
    fn add(&mut self, call: &Interpreted) {
        let action = &call.action;
        let mut found = Vec::new();
        scalars(&call.call.arguments, "args".to_owned(), &mut found);
        for (path, value) in found {
            let text = as_text(value).into_owned();
            let number = decimal_of(value);
            let money = action.amount.as_ref();
            let is_major = money.is_some_and(|money| number == Some(money.amount));
            let is_minor = !is_major
                && money
                    .is_some_and(|money| number.is_some() && number == money.minor_units().map(Into::into));
            if is_minor {
                self.in_minor_units.insert(path.clone());
            }
            let roles = [
                ("value", is_major || is_minor),
                ("currency", money.is_some_and(|money| money.currency.eq_ignore_ascii_case(&text))),
                ("recipient", action.recipients.contains(&text)),
                ("subject", action.subjects.contains(&text)),
                ("paths", action.paths.contains(&text)),
                ("ids", action.ids.contains(&text)),
            ];
            if let Some((field, _)) = roles.into_iter().find(|(_, fits)| *fits) {
                self.fields.entry(field).or_default().insert(path);
            }
        }
        self.calls += 1;
        self.kinds.insert(action.kind.clone());
        self.kind_depends_on_arguments |= !call.has_a_fixed_kind();
    }

    /// Names are written as JSON, which is YAML too and cannot break out of its line.
    fn write(mut self, tool: &str, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "  - tool: {} # calls seen: {}", json!(tool), self.calls)?;
        match self.kinds.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
            ["unknown"] => {
                writeln!(out, "    # kind: fill this in. Until then, a pack holds every call to this tool.")?
            }
            [kind] if !self.kind_depends_on_arguments => writeln!(out, "    kind: {kind}")?,
            kinds => writeln!(out, "    # Its kind is inferred for each call: {}.", kinds.join(", "))?,
        }
        let currency = self
            .fields
            .remove("currency")
            .map(|paths| format!(", currency: {}", json!(paths)))
            .unwrap_or_default();
        // Inference counts every amount and recipient,
        // and these lines would narrow it to the ones that were seen.
        for path in self.fields.remove("value").unwrap_or_default() {
            let units = if self.in_minor_units.contains(&path) { "minor" } else { "major" };
            writeln!(
                out,
                "    # amount: {{ value: {}, units: {units}{currency} }} # check the units",
                json!(path)
            )?;
        }
        for (field, paths) in &self.fields {
            let comment = if *field == "subject" { "" } else { "# " };
            writeln!(out, "    {comment}{field}: {}", json!(paths))?;
        }
        Ok(())
    }
}

/// A tool map in the making.
pub(crate) struct MapDraft {
    /// The only server whose tools it maps.
    server: Option<String>,
    tools: BTreeMap<String, ObservedTool>,
}

impl MapDraft {
    pub(crate) fn new(server: Option<String>) -> Self {
        Self { server, tools: BTreeMap::new() }
    }

    pub(crate) fn add(&mut self, call: &Interpreted) {
        let tool = match &self.server {
            _ if call.is_orphan() => return,
            Some(server) if !server.eq_ignore_ascii_case(call.call.server_name()) => return,
            Some(_) => bare_tool_name(&call.call.tool),
            None => &call.call.tool,
        };
        self.tools.entry(tool.to_owned()).or_default().add(call);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.tools.is_empty()
    }

    pub(crate) fn write(self, out: &mut impl Write) -> io::Result<()> {
        writeln!(
            out,
            "# A draft, inferred from recorded calls. \
             A line that would replace inference is a comment: check it, then use it."
        )?;
        writeln!(out, "format: 1")?;
        if let Some(server) = &self.server {
            writeln!(out, "server: {}", json!(server))?;
        }
        writeln!(out, "tools:")?;
        self.tools.into_iter().try_for_each(|(tool, observed)| observed.write(&tool, out))
    }
}
