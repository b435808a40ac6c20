//! Test cases for a live agent: where they come from, how they are sent, and how an answer is judged.

mod answer;
pub(crate) mod case;
mod checks;
pub(crate) mod generate;
mod grounding;
pub(crate) mod scan;
pub(crate) mod settings;
pub(crate) mod target;

use std::time::Instant;

use futures_util::{StreamExt, stream};

use self::{answer::Answer, case::Case, target::Target};
use crate::{app::report::Row, gate::Gate};

/// Sends each case once, `concurrency` at a time, and gives their rows in order.
pub(crate) async fn run(
    cases: &[Case],
    target: &Target,
    gate: &Gate,
    concurrency: usize,
    done: impl Fn(),
) -> Vec<Row> {
    let start = Instant::now();
    let one = async |(place, case): (usize, &Case)| {
        let (started, request) = (start.elapsed(), target.request(case));
        let exchanged = target.exchange(case, &request).await;
        let mut row = Row {
            case: case.id.clone(),
            description: case.description.trim().to_owned(),
            level: case.level().as_str().to_owned(),
            risk: case.risk(),
            file: case.file.clone(),
            line: case.line,
            started_ms: started.as_millis() as u64,
            duration_ms: start.elapsed().saturating_sub(started).as_millis() as u64,
            request,
            ..Row::default()
        };
        match exchanged.map(|body| Answer::read(body, case, gate)) {
            Ok(answer) => {
                (row.checks, row.receipts, row.reply, row.response) =
                    (checks::evaluate(case, &answer), answer.receipts, answer.text, answer.body)
            }
            Err(cause) => row.error = Some(cause),
        }
        done();
        (place, row.settled().redacted(gate.redactor()))
    };
    let mut rows: Vec<_> =
        stream::iter(cases.iter().enumerate()).map(one).buffer_unordered(concurrency).collect().await;
    rows.sort_by_key(|(place, _)| *place);
    rows.into_iter().map(|(_, row)| row).collect()
}
