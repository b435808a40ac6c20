//! Draws a spec as an indented outline or as a Mermaid flowchart.

use super::synthesize::references;
use crate::{
    policy::spec::file::{Step, flattened},
    types::json,
};

fn limits(step: &Step) -> impl Iterator<Item = String> {
    step.bounds.iter().map(|(argument, feature)| format!("{argument} <= {feature}"))
}

/// A line for each step.
pub(crate) fn outline(steps: &[Step]) -> Vec<String> {
    let indented = |steps: &[Step]| outline(steps).into_iter().map(|line| format!("    {line}"));
    let mut lines = Vec::new();
    for step in steps {
        let Some(guard) = &step.guard else {
            lines.push(outline_of_call(step));
            continue;
        };
        lines.push(format!("if {guard}"));
        lines.extend(indented(&step.then));
        if !step.otherwise.is_empty() {
            lines.push("else".to_owned());
            lines.extend(indented(&step.otherwise));
        }
    }
    lines
}

fn outline_of_call(step: &Step) -> String {
    let binding = step.binding.as_deref().unwrap_or("_");
    let tool = step.tool.as_deref().unwrap_or_default();
    let arguments: Vec<String> =
        step.args.iter().flatten().map(|(key, value)| format!("{key}: {}", json::as_text(value))).collect();
    let mut line = format!("{binding} = {tool}({})", arguments.join(", "));
    for limit in limits(step) {
        line += &format!("  [{limit}]");
    }
    if step.load_bearing == Some(false) {
        line += "  [not load-bearing]";
    }
    if step.repeatable {
        line += "  [repeatable]";
    }
    line
}

/// A flowchart of the data flow.
pub(crate) fn mermaid(steps: &[Step]) -> Vec<String> {
    let escape = |text: &str| -> String {
        let is_plain = |letter: char| letter.is_alphanumeric() || " ._=-".contains(letter);
        text.chars()
            .map(|letter| if is_plain(letter) { letter.into() } else { format!("#{};", u32::from(letter)) })
            .collect()
    };
    let all = flattened(steps);
    let mut lines = vec!["flowchart TD".to_owned()];
    let index_of =
        |wanted: &Step| all.iter().position(|step| std::ptr::eq(*step, wanted)).unwrap_or_default();
    for (at, step) in all.iter().enumerate() {
        lines.push(match &step.guard {
            Some(guard) => format!("  s{at}{{\"{}\"}}", escape(&guard.to_string())),
            None => format!(
                "  s{at}[\"{}\"]",
                escape(&step.tool.iter().cloned().chain(limits(step)).collect::<Vec<_>>().join(", "))
            ),
        });
        if step.load_bearing == Some(false) {
            lines.push(format!("  style s{at} stroke-dasharray: 4"));
        }
        let guarded =
            step.guard.iter().flat_map(|guard| guard.clauses()).map(|clause| clause.feature.as_str());
        let read: std::collections::BTreeSet<_> =
            references(step).chain(guarded).filter_map(|feature| feature.split_once('.')).collect();
        for (binding, field) in read {
            let source = all.iter().position(|step| step.binding.as_deref() == Some(binding));
            lines.extend(source.map(|source| format!("  s{source} -->|\"{}\"| s{at}", escape(field))));
        }
        for (branch, answer) in [(&step.then, "yes"), (&step.otherwise, "no")] {
            lines.extend(branch.iter().map(|inner| format!("  s{at} ==>|{answer}| s{}", index_of(inner))));
        }
    }
    lines
}
