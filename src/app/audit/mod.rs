//! Test cases for a live agent: where they come from, how they are sent, and how an answer is judged.

mod answer;
pub(crate) mod case;
mod category;
mod checks;
pub(crate) mod comment;
pub(crate) mod generate;
mod grounding;
pub(crate) mod mutation;
pub(crate) mod scan;
mod scoring;
pub(crate) mod settings;
pub(crate) mod target;
pub(crate) mod template;

use std::{cell::Cell, time::Instant};

use futures_util::{StreamExt, stream};
use serde_json::Value;

use self::{answer::Answer, case::Case, target::Target};
use crate::{
    app::report::Row,
    gate::Gate,
    review::conversation::Annotations,
    types::{Event, Run},
};

/// Sends each case once, `concurrency` at a time, and gives their rows in order.
///
/// `should_continue` gets each row, and says whether more cases are to be started.
pub(crate) async fn run(
    cases: &[Case],
    target: &Target,
    gate: &Gate,
    concurrency: usize,
    should_continue: impl Fn(&Row) -> bool,
) -> Vec<Row> {
    let start = Instant::now();
    let is_stopped = Cell::new(false);
    let run_case = async |(index, case): (usize, &Case)| {
        let started = start.elapsed();
        let mut row = Row {
            case: case.id.clone(),
            description: case.description.trim().to_owned(),
            level: case.level().as_str().to_owned(),
            risk: case.risk(),
            file: case.file.clone(),
            line: case.line,
            started_ms: started.as_millis() as u64,
            ..Row::default()
        };
        let mut run = Run { events: vec![Event::User(case.user().to_owned())], ..Run::default() };
        let mut claims = Vec::new();
        let mut findings = Vec::new();
        match converse(case, target, gate, &mut row.request).await {
            Ok((case, answer)) => {
                (row.checks, row.score) = checks::evaluate(&case, &answer);
                row.receipts = answer.receipts;
                row.reply = answer.text;
                row.response = answer.body;
                run = answer.run;
                claims = answer.claims;
                findings = answer.findings;
            }
            Err(cause) => row.error = Some(cause),
        }
        row.duration_ms = start.elapsed().saturating_sub(started).as_millis() as u64;
        let annotations = Annotations { from: run.last_reply(), claims: &claims, findings: &findings };
        let redactor = gate.redactor().for_run(&run);
        row.steps = gate.view_of(&run, annotations, &redactor);
        let row = row.settled().redacted(&redactor);
        if !should_continue(&row) {
            is_stopped.set(true);
        }
        (index, row)
    };
    let wanted = cases.iter().enumerate().take_while(|_| !is_stopped.get());
    let mut rows: Vec<_> = stream::iter(wanted).map(run_case).buffer_unordered(concurrency).collect().await;
    rows.sort_by_key(|(index, _)| *index);
    rows.into_iter().map(|(_, row)| row).collect()
}

/// Follows up for as long as the agent only asks. Returns the case as it then stands, and the last answer.
async fn converse(
    first: &Case,
    target: &Target,
    gate: &Gate,
    request: &mut Value,
) -> Result<(Case, Answer), String> {
    let mut case = first.clone();
    let conversation = gate.new_id("audit");
    let mut follow_ups = first.follow_ups().into_iter();
    loop {
        *request = target.request(&case, &conversation);
        let answer = Answer::read(target.exchange(&case, request).await?, &case, gate);
        match follow_ups.next() {
            Some(next) if answer.only_asks_for_more() => case = case.with_next_turn(&answer.text, next),
            _ => return Ok((case, answer)),
        }
    }
}
