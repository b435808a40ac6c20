//! Draws a spec.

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
    let lines = |step: &Step| -> Vec<String> {
        let Step { tool, args, binding, guard, then, otherwise, .. } = step;
        if let Some(guard) = guard {
            let other = (!otherwise.is_empty()).then(|| "else".to_owned());
            return [format!("if {guard}")]
                .into_iter()
                .chain(indented(then))
                .chain(other)
                .chain(indented(otherwise))
                .collect();
        }
        let arguments: Vec<String> =
            args.iter().flatten().map(|(key, value)| format!("{key}: {}", json::as_text(value))).collect();
        let idle = (step.load_bearing == Some(false)).then(|| "not load-bearing".to_owned());
        let notes = limits(step).chain(idle).chain(step.repeatable.then(|| "repeatable".to_owned()));
        let notes: String = notes.map(|note| format!("  [{note}]")).collect();
        vec![format!(
            "{} = {}({}){notes}",
            binding.as_deref().unwrap_or("_"),
            tool.as_deref().unwrap_or_default(),
            arguments.join(", ")
        )]
    };
    steps.iter().flat_map(lines).collect()
}

/// A flowchart of the data flow.
pub(crate) fn mermaid(steps: &[Step]) -> Vec<String> {
    let label = |text: &str| -> String {
        let is_plain = |letter: char| letter.is_alphanumeric() || " ._=-".contains(letter);
        text.chars()
            .map(|letter| if is_plain(letter) { letter.into() } else { format!("#{};", u32::from(letter)) })
            .collect()
    };
    let (all, mut lines) = (flattened(steps), vec!["flowchart TD".to_owned()]);
    let place = |wanted: &Step| all.iter().position(|step| std::ptr::eq(*step, wanted)).unwrap_or_default();
    for (at, step) in all.iter().enumerate() {
        lines.push(match &step.guard {
            Some(guard) => format!("  s{at}{{\"{}\"}}", label(&guard.to_string())),
            None => format!(
                "  s{at}[\"{}\"]",
                label(&step.tool.iter().cloned().chain(limits(step)).collect::<Vec<_>>().join(", "))
            ),
        });
        lines
            .extend((step.load_bearing == Some(false)).then(|| format!("  style s{at} stroke-dasharray: 4")));
        let guarded =
            step.guard.iter().flat_map(|guard| guard.clauses()).map(|clause| clause.feature.as_str());
        let read: std::collections::BTreeSet<_> =
            references(step).chain(guarded).filter_map(|feature| feature.split_once('.')).collect();
        for (binding, field) in read {
            let source = all.iter().position(|step| step.binding.as_deref() == Some(binding));
            lines.extend(source.map(|source| format!("  s{source} -->|\"{}\"| s{at}", label(field))));
        }
        for (branch, answer) in [(&step.then, "yes"), (&step.otherwise, "no")] {
            lines.extend(branch.iter().map(|inner| format!("  s{at} ==>|{answer}| s{}", place(inner))));
        }
    }
    lines
}
