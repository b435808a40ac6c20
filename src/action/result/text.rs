//! A result that is text: an HTTP response, XML, an HL7 acknowledgement, or a sentence about the call.

use super::{Reader, envelope, message::MAX_MESSAGE, worst, xml};
use crate::{
    action::{SIGNS, values},
    types::{
        Outcome,
        json::Fields,
        text::{head, tail},
    },
};

const MAX_MARKUP: usize = 16 << 10;

impl Reader<'_> {
    pub(super) fn text(&self, text: &str) -> Option<Outcome> {
        let patterns = &SIGNS.patterns;
        let text = text.trim();
        let first_line = head(text.lines().next().unwrap_or_default(), MAX_MESSAGE);
        if patterns.flagged.is_in(tail(text, MAX_MESSAGE))
            || patterns.exception.is_in(first_line)
            || patterns.failed.is_in(first_line) && !first_line.contains("(none)")
        {
            return Some(Outcome::Failed);
        }
        if let Some(code) = patterns.http_status.groups(first_line).flatten().next() {
            let body = text
                .find(['{', '<'])
                .and_then(|start| text.get(start..))
                .filter(|body| body.len() < text.len())
                .or_else(|| Some(text.split_once("\n\n").or_else(|| text.split_once("\r\n\r\n"))?.1));
            let said = body.and_then(|body| self.value(&body.into(), 1));
            return worst([self.http_status(code.parse().ok()?), said]);
        }
        if let Some(outcome) = acknowledgement(text) {
            return Some(outcome);
        }
        // An SDK's result object, as Python prints it.
        if text.starts_with("<Success") && !text.contains("</") {
            return Some(Outcome::Success);
        }
        if text.starts_with('<') && (text.contains("</") || text.ends_with("/>")) {
            return self.markup(head(text, MAX_MARKUP));
        }
        if self.writes() {
            self.text_of_a_write(text, first_line)
        } else {
            self.message(if text.len() > MAX_MESSAGE { head(first_line, 24) } else { text })
        }
    }

    fn text_of_a_write(&self, text: &str, first_line: &str) -> Option<Outcome> {
        let patterns = &SIGNS.patterns;
        let has_an_error_line = text.lines().any(|line| line.starts_with("ERROR:") || line == "ROLLBACK");
        if patterns.sql_nothing.is_in(first_line) || text.len() <= MAX_MESSAGE && has_an_error_line {
            return Some(Outcome::Failed);
        }
        // A device answers with ACK or NAK, and then gives its state.
        match first_line.split_once(' ') {
            Some(("ACK", _)) if !self.moves_money => return Some(Outcome::Success),
            Some(("NAK", _)) => return Some(Outcome::Failed),
            _ => {}
        }
        if SIGNS.statuses.succeeded.has(text)
            || !self.purpose.statements.is_empty() && patterns.sql_done.is_in(text)
        {
            return Some(Outcome::Success);
        }
        // Some tools put a few words before their data, as in `Created: {...}`.
        let (lead, data) =
            text.find(['{', '[']).and_then(|start| text.split_at_checked(start)).unwrap_or((text, ""));
        if let Some(data) = envelope::literal(data) {
            return worst([self.message(lead), self.value(&data, 1)])
                .or(self.is_record(&data).then_some(Outcome::Success));
        }
        if patterns.relayed.is_in(first_line) && !patterns.confirmed.is_in(first_line) {
            return Some(Outcome::Failed);
        }
        // `status=paid&id=7`, or `status=paid; id=7`.
        if text.contains(['&', ';'])
            && let Some(fields) = values::form(&text.replace("; ", "&"))
        {
            return self.value(&fields, 1).or(self.is_record(&fields).then_some(Outcome::Success));
        }
        // A tool that cannot be placed may be answering a question, in lines that are not about the call.
        let is_data = text.len() > MAX_MESSAGE || self.purpose.kinds.is_empty() && text.lines().count() > 2;
        let lines = text.lines().filter(|line| !head(line, 4).eq_ignore_ascii_case("warn"));
        let message = lines.take(if is_data { 1 } else { usize::MAX }).collect::<Vec<_>>().join("\n");
        worst([self.labelled_status(text), self.message(&message)])
    }

    /// What lines such as `Status: queued` say.
    pub(super) fn labelled_status(&self, text: &str) -> Option<Outcome> {
        let lines = SIGNS.patterns.labelled_line.groups(head(text, MAX_MARKUP));
        worst(lines.map(|line| match line.as_slice() {
            [label, status] if SIGNS.results.status.has_last_word_of(label) => self.status(status),
            _ => None,
        }))
    }

    /// An HTML page is an error's, or a look-up's data.
    fn markup(&self, text: &str) -> Option<Outcome> {
        let document = xml::parse(text);
        let page = document.get("html").unwrap_or(&document);
        let headings = [page.at("head").at("title"), page.at("body").at("h1"), page.at("h1")];
        if let Some(heading) = headings.iter().find_map(|heading| heading.as_str()) {
            return self.text(heading).filter(|outcome| *outcome == Outcome::Failed);
        }
        let root = document.as_object()?.values().next()?;
        let outcome =
            if self.reports_failure(&document) { Some(Outcome::Failed) } else { self.value(root, 1) };
        outcome.or(self.is_record(root).then_some(Outcome::Success))
    }

    /// Whether text that says nothing of the call is the thing that it made: an id, a link, or a document.
    pub(super) fn is_data(&self, text: &str) -> bool {
        let text = text.trim();
        let is_reference = |word: &str| word.contains(|c: char| c.is_ascii_digit()) || word.contains("://");
        if !text.contains(' ') {
            return is_reference(text) || !self.moves_money && text.contains(['/', '.']);
        }
        let names_a_reference = SIGNS.patterns.labelled_line.groups(head(text, MAX_MESSAGE)).any(|line| {
            matches!(line.as_slice(), [label, value] if SIGNS.results.money_moved.has_last_word_of(label) && is_reference(value))
        });
        // What a tool that cannot be placed says may be the answer to a question.
        let may_answer = self.purpose.kinds.is_empty() && is_reference(text);
        // "1 replacement" counts what was done.
        let is_a_count = text.starts_with(|c: char| ('1'..='9').contains(&c)) && text.split(' ').count() == 2;
        // "6 -> 16 replicas" shows a setting's old value and its new one.
        let shows_a_change = self.is_any("update")
            && text
                .split_once(" -> ")
                .and_then(|(_, new)| new.split([' ', ',']).next())
                .is_some_and(|new| crate::types::json::as_text(self.arguments).contains(new));
        (is_a_count || shows_a_change) && !self.moves_money
            || names_a_reference
            || !self.moves_money && (text.lines().nth(2).is_some() || text.len() > MAX_MESSAGE || may_answer)
    }
}

/// What an HL7 or X12 acknowledgement in `text` says.
pub(super) fn acknowledgement(text: &str) -> Option<Outcome> {
    let code = SIGNS.patterns.acknowledgement.groups(text).flatten().next()?;
    Some(if code == "A" { Outcome::Success } else { Outcome::Failed })
}
