//! The paths that a tool map points with: `args.items[].price`, `result`, `earlier(args.price).unit_amount`.

use serde_json::Value;

use crate::{
    action::Timeline,
    types::json::{self, Fields},
};

#[derive(Clone, Debug, PartialEq)]
enum Root {
    Arguments,
    Result,
    /// The record in an earlier successful result whose id is the value at this path.
    Earlier(Box<Path>),
}

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Path {
    root: Root,
    steps: Vec<String>,
}

/// What a path is followed through.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub arguments: &'a Value,
    pub result: &'a Value,
    pub earlier: &'a Timeline,
}

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let fault =
            || format!("`{text}` is not a path: it must start with `args`, `result` or `earlier(...)`");
        let (root, rest) = match text.strip_prefix("earlier(").and_then(|rest| rest.split_once(')')) {
            Some((key, _)) if key.starts_with("earlier") => return Err(fault()),
            Some((key, rest)) => (Root::Earlier(Box::new(key.to_owned().try_into()?)), rest),
            None => match (text.strip_prefix("args"), text.strip_prefix("result")) {
                (Some(rest), _) => (Root::Arguments, rest),
                (_, Some(rest)) => (Root::Result, rest),
                _ => return Err(fault()),
            },
        };
        if !rest.is_empty() && !rest.starts_with(['.', '[']) {
            return Err(fault());
        }
        let steps =
            rest.replace("[]", ".[]").split('.').filter(|step| !step.is_empty()).map(str::to_owned).collect();
        Ok(Self { root, steps })
    }
}

impl Path {
    /// The name of the field that it ends at.
    #[cfg(feature = "cli")]
    pub(super) fn last_key(&self) -> &str {
        self.steps.iter().rfind(|step| *step != "[]").map_or("", String::as_str)
    }

    /// Every value at the path. One that is missing inside an array is `Null`, so that parallel lists line up.
    pub(super) fn find<'a>(&self, scope: Scope<'a>) -> Vec<&'a Value> {
        let mut found = match &self.root {
            Root::Arguments => vec![scope.arguments],
            Root::Result => vec![scope.result],
            Root::Earlier(key) => {
                let record = |id: &Value| {
                    scope.earlier.record(&json::as_text(id)).map_or(&Value::Null, |(_, record)| record)
                };
                key.find(scope).into_iter().map(record).collect()
            }
        };
        for step in &self.steps {
            let follow = |value: &'a Value| match (step.as_str(), value) {
                ("[]", Value::Array(items)) => items.iter().collect(),
                ("[]", _) => vec![value],
                _ => vec![value.at(step)],
            };
            found = found.into_iter().flat_map(follow).collect();
        }
        found
    }

    pub(super) fn texts(&self, scope: Scope<'_>) -> Vec<String> {
        self.find(scope)
            .into_iter()
            .filter(|value| !value.is_null())
            .map(|value| json::as_text(value).into())
            .collect()
    }
}
