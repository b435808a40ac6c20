//! The JSON API. `docs/guides/review.md` lists its routes.

use http::{Response, StatusCode, request::Parts};
use serde_json::{Value, json};

use super::{
    access::Viewer,
    auth, cases, decisions, hold,
    marks::{self, Mark, Marked},
    message::{Params, header, params, respond, status_of},
    queue, sample, stats,
};
use crate::{
    gate::{
        Gate, ReviewError,
        hold::{Ballot, List},
        problem::problem,
    },
    types::{Blame, json::Fields},
};

const MAX_ROWS: usize = 1000;
const USUAL_HISTORY: usize = 200;

pub(super) async fn answer(gate: &Gate, request: &Parts, route: &str, body: &[u8]) -> Response<String> {
    let answer = try_answer(gate, request, route, body).await;
    answer.unwrap_or_else(|error| problem(status_of(&error), &error.to_string()))
}

fn limit(query: &Params, usual: usize) -> Result<usize, ReviewError> {
    let Some(limit) = query.get("limit") else { return Ok(usual) };
    let limit = limit.parse().ok().filter(|limit| (1..=MAX_ROWS).contains(limit));
    limit.ok_or_else(|| ReviewError::Invalid(format!("`limit` must be from 1 to {MAX_ROWS}")))
}

async fn try_answer(
    gate: &Gate,
    request: &Parts,
    route: &str,
    body: &[u8],
) -> Result<Response<String>, ReviewError> {
    let Some(reviewer) = auth::reviewer(gate, request).await? else {
        return Ok(problem(StatusCode::UNAUTHORIZED, "Send a reviewer's token as a bearer token."));
    };
    // A form on another site cannot send this content type.
    if request.method != "GET"
        && (auth::is_from_another_site(request)
            || !header(request, "content-type").starts_with("application/json"))
    {
        return Ok(problem(StatusCode::FORBIDDEN, "Send application/json, from this site."));
    }
    let viewer = Viewer::Reviewer(&reviewer);
    let query = params(request.uri.query().unwrap_or_default().as_bytes());
    let sent = serde_json::from_slice::<Value>(body).unwrap_or_default();
    let value = match (request.method.as_str(), route.split('/').collect::<Vec<_>>().as_slice()) {
        ("GET", ["holds"]) => {
            json!(queue::page(gate, List::Queue, &query, viewer, limit(&query, MAX_ROWS)?).await?)
        }
        ("GET", ["history"]) => {
            json!(queue::page(gate, List::History, &query, viewer, limit(&query, USUAL_HISTORY)?).await?)
        }
        ("GET", ["holds", id]) => json!(hold::open(gate, id, viewer, false).await?.1),
        ("POST", ["holds", id, "reveal"]) => json!(hold::open(gate, id, viewer, true).await?.1),
        ("POST", ["holds", id, name]) if let Some(ballot) = Ballot::named(name) => {
            json!(hold::vote(gate, id, &reviewer, ballot, sent.text("reason")).await?)
        }
        ("GET", ["stats"]) => json!(stats::gather(gate).await?),
        ("GET", ["sample"]) => json!({ "replies": sample::draw(gate, sample::USUAL_SIZE, viewer).await? }),
        ("GET", ["verdicts"]) => {
            json!(decisions::page(gate, &query, viewer, limit(&query, USUAL_HISTORY)?).await?)
        }
        ("GET", ["verdicts", id]) => json!(decisions::open(gate, id, viewer).await?),
        ("POST", ["verdicts", id, "unmark"]) => {
            marks::unmark(gate, id, &reviewer).await?;
            json!({ "id": id, "mark": null, "is_false_alarm": false })
        }
        ("POST", ["verdicts", id, name]) if let Some(mark) = Mark::named(name) => {
            let blame = Blame::new(sent.text("claim"), sent.text("tool"));
            marks::mark(gate, id, Marked { mark, blame }, &reviewer).await?;
            json!({ "id": id, "mark": mark, "is_false_alarm": mark == Mark::FalseAlarm })
        }
        ("GET", [list @ ("marks" | "false-alarms")]) => {
            let is_wanted = |mark| *list == "marks" || mark == Mark::FalseAlarm;
            return Ok(cases::export(gate, viewer, is_wanted).await?.into_response());
        }
        _ => return Ok(problem(StatusCode::NOT_FOUND, "There is no such route.")),
    };
    Ok(respond(StatusCode::OK, "application/json", value.to_string()))
}
