//! What a user told an agent to do differently, as candidates.

use std::sync::LazyLock;

use regex::Regex;

use super::{draft, operation::Operation};
use crate::{
    policy::standing::file::Rule,
    redact::Redactor,
    types::{Event, Run, text::clip},
};

const MAX_SENTENCE: usize = 400;
const OPENING: &str = r"^(?:(?:no|nope|wrong|stop|wait|actually|that'?s (?:wrong|not right)|please|next time|from now on|in (?:the )?future|remember(?: to)?)\b[\s,:!-]*)+";
const ORDER: &str = r"^(?:always|never|don'?t|do not|avoid|prefer|make sure|you (?:must|should|need to))\b";
const AMENDMENT: &str = r"\b(?:instead|rather than|next time|from now on|should have)\b|^(?:no|nope|wrong|remember)\b.*\b(?:use|run|call|check|ask)\b";
const CONDITIONAL: &str =
    r"^(when(?:ever)?|if|before|after)\s+(.{3,}?)(?::|,|\s+->|\s+→)\s+(?:then\s+)?(.{3,})$";
const CONDITIONAL_ON_A_LIST: &str = r"^(when(?:ever)?|if|before|after)\s+([^,:]+(?:, [^,:]{1,24})+?, (?:or|and) [^,:]{1,24}),\s+(?:then\s+)?(.{3,})$";
const SPEAKER: &str =
    r"^[#*>\s]*(user|human|you|me|assistant|agent|ai|claude|chatgpt)[*\s]*(?::[*\s]*(.*))?$";

static PATTERNS: LazyLock<[Option<Regex>; 6]> = LazyLock::new(|| {
    [OPENING, ORDER, AMENDMENT, CONDITIONAL_ON_A_LIST, CONDITIONAL, SPEAKER]
        .map(|pattern| Regex::new(&format!("(?i){pattern}")).ok())
});

pub(super) fn is_order(sentence: &str) -> bool {
    let [_, order, ..] = &*PATTERNS;
    let is_idiom = ["never mind", "don't worry", "don't know"]
        .iter()
        .any(|idiom| sentence.to_lowercase().starts_with(idiom));
    !is_idiom && order.as_ref().is_some_and(|order| order.is_match(sentence))
}

/// The trigger and the directive of "When X, do Y".
pub(super) fn conditional(sentence: &str) -> Option<(String, String)> {
    let [_, _, _, forms @ .., _] = &*PATTERNS;
    let (_, [opening, trigger, directive]) =
        forms.iter().flatten().find_map(|form| form.captures(sentence))?.extract();
    let trigger = match opening.to_lowercase().as_str() {
        "before" => format!("you are about to start {trigger}"),
        "after" => format!("you have finished {trigger}"),
        _ => trigger.to_owned(),
    };
    Some((trigger, directive.to_owned()))
}

/// A chat that was pasted as text, with a speaker's name before each message.
pub(crate) fn chat(text: &str) -> Option<Run> {
    let [.., speaker] = &*PATTERNS;
    let mut run = Run::default();
    for line in text.lines() {
        match (speaker.as_ref()?.captures(line), run.events.last_mut()) {
            (Some(found), _) => {
                let (name, said) = (
                    found.get(1)?.as_str().to_lowercase(),
                    found.get(2).map_or("", |own| own.as_str()).to_owned(),
                );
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

/// Only the user's own words count, and only once the agent has done something.
pub(crate) fn corrections(id: &str, run: &Run, redactor: &Redactor) -> Vec<Rule> {
    let [opening, _, amendment, ..] = &*PATTERNS;
    let (mut rules, mut request, mut doing, mut has_acted) = (Vec::new(), String::new(), None, false);
    for event in &run.events {
        let text = match event {
            Event::User(text) => redactor.redact(text).replace('’', "'"),
            Event::System(_) => continue,
            other => {
                doing = other
                    .as_call()
                    .and_then(|call| Operation::of(call).pop())
                    .map(|own| own.doing())
                    .or(doing);
                has_acted = true;
                continue;
            }
        };
        let sentences = text
            .lines()
            .flat_map(|line| line.split_inclusive(". "))
            .flat_map(|part| part.split_inclusive("! "));
        let before = rules.len();
        for sentence in sentences
            .map(str::trim)
            .filter(|own| has_acted && own.len() <= MAX_SENTENCE && !own.ends_with('?'))
        {
            let bare = opening.as_ref().map_or(sentence.into(), |opening| opening.replace(sentence, ""));
            let bare = bare.trim_end_matches(['.', '!']);
            let stated = conditional(bare);
            let is_amendment = amendment.as_ref().is_some_and(|amendment| amendment.is_match(sentence));
            if bare.contains(' ')
                && (is_amendment || is_order(stated.as_ref().map_or(bare, |(_, directive)| directive)))
            {
                let setting =
                    || doing.clone().unwrap_or_else(|| format!("asked \"{}\"", clip(&request, 120)));
                let (trigger, directive) = stated.unwrap_or_else(|| (setting(), bare.to_owned()));
                let mut rule = draft(trigger, directive, "correction");
                rule.provenance.source_trajectory = redactor.redact(id).into_owned();
                rules.push(rule);
            }
        }
        if rules.len() == before {
            (request, doing) = (
                text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default().trim().to_owned(),
                None,
            );
        }
    }
    rules
}
