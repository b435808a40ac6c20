//! Turns what a user told an agent to do differently into candidate rules.

use std::sync::LazyLock;

use regex::Regex;

use super::{draft, operation::Operation};
use crate::{
    policy::standing::file::Rule,
    redact::Redactor,
    types::{Event, Run, text::clip},
};

const MAX_SENTENCE: usize = 400;

type Pattern = LazyLock<Option<Regex>>;

/// The words that lead up to a correction, such as "No, next time".
static OPENING: Pattern = LazyLock::new(|| {
    ignoring_case(concat!(
        r"^(?:(?:no|nope|wrong|stop|wait|actually|that'?s (?:wrong|not right)|please|next time|from now on",
        r"|in (?:the )?future|remember(?: to)?)\b[\s,:!-]*)+",
    ))
});
static ORDER: Pattern = LazyLock::new(|| {
    ignoring_case(r"^(?:always|never|don'?t|do not|avoid|prefer|make sure|you (?:must|should|need to))\b")
});
static AMENDMENT: Pattern = LazyLock::new(|| {
    ignoring_case(concat!(
        r"\b(?:instead|rather than|next time|from now on|should have)\b",
        r"|^(?:no|nope|wrong|remember)\b.*\b(?:use|run|call|check|ask)\b",
    ))
});
static CONDITIONAL: Pattern = LazyLock::new(|| {
    ignoring_case(r"^(when(?:ever)?|if|before|after)\s+(.{3,}?)(?::|,|\s+->|\s+→)\s+(?:then\s+)?(.{3,})$")
});
/// "When A, B, or C, do Y", whose trigger does not end at the first comma.
static CONDITIONAL_ON_A_LIST: Pattern = LazyLock::new(|| {
    ignoring_case(concat!(
        r"^(when(?:ever)?|if|before|after)\s+([^,:]+(?:, [^,:]{1,24})+?, (?:or|and) [^,:]{1,24}),",
        r"\s+(?:then\s+)?(.{3,})$",
    ))
});
static SPEAKER: Pattern = LazyLock::new(|| {
    ignoring_case(r"^[#*>\s]*(user|human|you|me|assistant|agent|ai|claude|chatgpt)[*\s]*(?::[*\s]*(.*))?$")
});

pub(super) fn ignoring_case(pattern: &str) -> Option<Regex> {
    Regex::new(&format!("(?i){pattern}")).ok()
}

pub(super) fn is_order(sentence: &str) -> bool {
    let is_idiom = ["never mind", "don't worry", "don't know"]
        .iter()
        .any(|idiom| sentence.to_lowercase().starts_with(idiom));
    !is_idiom && ORDER.as_ref().is_some_and(|order| order.is_match(sentence))
}

/// The trigger and the directive of "When X, do Y".
pub(super) fn conditional(sentence: &str) -> Option<(String, String)> {
    let forms = [&*CONDITIONAL_ON_A_LIST, &*CONDITIONAL];
    let (_, [opening, trigger, directive]) =
        forms.into_iter().flatten().find_map(|form| form.captures(sentence))?.extract();
    let trigger = match opening.to_lowercase().as_str() {
        "before" => format!("you are about to start {trigger}"),
        "after" => format!("you have finished {trigger}"),
        _ => trigger.to_owned(),
    };
    Some((trigger, directive.to_owned()))
}

/// A chat that was pasted as text, with a speaker's name before each message.
pub(crate) fn chat(text: &str) -> Option<Run> {
    let speaker = SPEAKER.as_ref()?;
    let mut run = Run::default();
    for line in text.lines() {
        match (speaker.captures(line), run.events.last_mut()) {
            (Some(found), _) => {
                let name = found.get(1)?.as_str().to_lowercase();
                let said = found.get(2).map_or("", |group| group.as_str()).to_owned();
                run.events.push(if ["user", "human", "you", "me"].contains(&name.as_str()) {
                    Event::User(said)
                } else {
                    Event::Assistant(said)
                });
            }
            (None, Some(Event::User(said) | Event::Assistant(said))) => said.extend(["\n", line]),
            (None, _) => {}
        }
    }
    let has_both =
        run.replies().next().is_some() && run.events.iter().any(|event| matches!(event, Event::User(_)));
    has_both.then_some(run)
}

/// The corrections in a run. Only the user's own words count, and only once the agent has done something.
pub(crate) fn corrections(id: &str, run: &Run, redactor: &Redactor) -> Vec<Rule> {
    let mut rules = Vec::new();
    let mut has_acted = false;
    // A correction that names no trigger is about the agent's last operation,
    // or else the user's last request.
    let mut last_operation: Option<Operation> = None;
    let mut last_request = String::new();
    for event in &run.events {
        let text = match event {
            Event::User(text) => redactor.redact(text).replace('’', "'"),
            Event::System(_) => continue,
            other => {
                last_operation =
                    other.as_call().and_then(|call| Operation::of(call).pop()).or(last_operation);
                has_acted = true;
                continue;
            }
        };
        let found: Vec<_> =
            if has_acted { sentences(&text).filter_map(correction_in).collect() } else { Vec::new() };
        if found.is_empty() {
            last_request =
                text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default().to_owned();
            last_operation = None;
        }
        for (trigger, directive) in found {
            let trigger = trigger
                .or_else(|| last_operation.as_ref().map(Operation::as_trigger))
                .unwrap_or_else(|| format!("asked \"{}\"", clip(&last_request, 120)));
            let mut rule = draft(trigger, directive, "correction");
            rule.provenance.source_trajectory = redactor.redact(id).into_owned();
            rules.push(rule);
        }
    }
    rules
}

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .flat_map(|line| line.split_inclusive(". "))
        .flat_map(|part| part.split_inclusive("! "))
        .map(str::trim)
}

/// If `sentence` corrects the agent: the trigger that it states, if any, and its directive.
fn correction_in(sentence: &str) -> Option<(Option<String>, String)> {
    if sentence.len() > MAX_SENTENCE || sentence.ends_with('?') {
        return None;
    }
    let bare = OPENING.as_ref().map_or(sentence.into(), |opening| opening.replace(sentence, ""));
    let bare = bare.trim_end_matches(['.', '!']);
    if !bare.contains(' ') {
        return None;
    }
    let (trigger, directive) = match conditional(bare) {
        Some((trigger, directive)) => (Some(trigger), directive),
        None => (None, bare.to_owned()),
    };
    let is_amendment = AMENDMENT.as_ref().is_some_and(|amendment| amendment.is_match(sentence));
    (is_amendment || is_order(&directive)).then_some((trigger, directive))
}
