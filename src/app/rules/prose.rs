//! Reads rules from Markdown or plain text that a person wrote.

use super::{corrections, draft};
use crate::policy::standing::file::Rule;

fn unescape_markdown(text: &str) -> String {
    let mut plain = String::new();
    let mut in_code = false;
    let mut letters = text.trim().chars().peekable();
    while let Some(c) = letters.next() {
        in_code ^= c == '`';
        plain.push(letters.next_if(|next| c == '\\' && !in_code && next.is_ascii_punctuation()).unwrap_or(c));
    }
    plain
}

pub(super) fn imported(trigger: &str, directive: &str, because: Option<&str>) -> Rule {
    let mut rule = draft(trigger.trim().to_owned(), directive.trim().to_owned(), "import");
    rule.then.because = because.map(str::to_owned);
    rule
}

/// `text` with each wrapped paragraph or list item on one line.
fn join_wrapped_lines(text: &str) -> String {
    let mut joined = String::new();
    let mut is_open = false;
    for line in text.lines().map(str::trim) {
        let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_item = ["- ", "* ", "+ ", "**"].iter().any(|mark| line.starts_with(mark))
            || after_number.len() < line.len() && after_number.starts_with(['.', ')']);
        let stands_alone =
            line.is_empty() || ["#", "<!--", "```", "|"].iter().any(|mark| line.starts_with(mark));
        // A list of orders may have no bullets.
        let starts_an_order = line.starts_with(char::is_uppercase)
            && (corrections::is_order(line) || corrections::conditional(line).is_some());
        joined.extend([
            if is_open && !is_item && !stands_alone && !starts_an_order { " " } else { "\n" },
            line,
        ]);
        is_open = !stands_alone;
    }
    joined
}

/// The rules in lines of Markdown or plain text.
pub(super) fn from_prose(text: &str) -> Vec<Rule> {
    let mut rules = Vec::<Rule>::new();
    let mut heading = String::new();
    let mut trigger = None;
    let mut in_fence = false;
    for line in join_wrapped_lines(text).lines().map(str::trim) {
        in_fence ^= line.starts_with("```");
        let item =
            line.trim_start_matches(|c: char| c.is_ascii_digit()).trim_start_matches(['.', ')', '-', '+']);
        let item = item.strip_prefix("* ").unwrap_or(item).trim_start();
        let field = |name: &str| {
            item.strip_prefix(&format!("**{name}:**"))
                .or(item.strip_prefix(&format!("**{name}**:")))
                .map(unescape_markdown)
        };
        if in_fence || line.starts_with("<!--") {
            continue;
        }
        if line.starts_with('#') {
            heading = line.trim_start_matches('#').trim().to_lowercase();
        } else if let Some(when) = field("When") {
            trigger = Some(when);
        } else if let Some(directive) = field("Do") {
            rules.extend(trigger.take().map(|trigger| imported(&trigger, &directive, None)));
        } else if let Some(because) = field("Because") {
            if let Some(rule) = rules.last_mut() {
                rule.then.because = Some(because);
            }
        } else {
            let item = unescape_markdown(&item.replace("**", ""));
            let (said, because) = item
                .strip_suffix(')')
                .and_then(|rest| rest.rsplit_once(" (because: "))
                .map_or((item.as_str(), None), |(said, why)| (said, Some(why)));
            let topic =
                if heading.is_empty() { "always".to_owned() } else { format!("working on {heading}") };
            let stated = corrections::conditional(said)
                .or_else(|| corrections::is_order(said).then(|| (topic, said.to_owned())));
            rules.extend(stated.map(|(trigger, directive)| imported(&trigger, &directive, because)));
        }
    }
    rules
}
