//! The JSON API. `docs/review.md` lists its routes.

use http::{Response, StatusCode, request::Parts};
use serde_json::{Value, json};

use super::{
    auth, cases, header,
    marks::{self, Mark, Marked},
    respond, sample, stats, status_of, view,
};
use crate::{
    gate::{Gate, ReviewError, problem::problem},
    types::{Blame, json::Fields},
};

pub(super) fn is_route(route: &str) -> bool {
    matches!(
        route.split('/').next(),
        Some("holds" | "history" | "stats" | "verdicts" | "sample" | "marks" | "false-alarms")
    )
}

pub(super) async fn answer(gate: &Gate, request: &Parts, route: &str, body: &[u8]) -> Response<String> {
    let Some(reviewer) = auth::reviewer(gate, request) else {
        return problem(StatusCode::UNAUTHORIZED, "Send a reviewer's token as a bearer token.");
    };
    // A form on another site cannot send this content type.
    if request.method != "GET"
        && (auth::is_from_another_site(request)
            || !header(request, "content-type").starts_with("application/json"))
    {
        return problem(StatusCode::FORBIDDEN, "Send application/json, from this site.");
    }
    let (sent, route) =
        (serde_json::from_slice::<Value>(body).unwrap_or_default(), route.split('/').collect::<Vec<_>>());
    let answer = async {
        let value = match (request.method.as_str(), route.as_slice()) {
            ("GET", [list @ ("holds" | "history")]) => {
                json!({ "holds": view::list(gate, *list == "holds").await? })
            }
            ("GET", ["holds", id]) => json!(view::detail(gate, id, None).await?.1),
            ("POST", ["holds", id, "reveal"]) => json!(view::detail(gate, id, Some(&reviewer)).await?.1),
            ("POST", ["holds", id, vote @ ("approve" | "reject")]) => json!(view::summary(
                gate,
                &gate.holds().vote(id, &reviewer, *vote == "approve", sent.text("reason")).await?
            )),
            ("GET", ["stats"]) => json!(stats::gather(gate).await?),
            ("GET", ["sample"]) => json!({ "replies": sample::draw(gate, sample::USUAL_SIZE).await? }),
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
                let export = cases::export(gate, |mark| *list == "marks" || mark == Mark::FalseAlarm).await?;
                return Ok(export.into_response());
            }
            _ => return Ok(problem(StatusCode::NOT_FOUND, "There is no such route.")),
        };
        Ok::<_, ReviewError>(respond(StatusCode::OK, "application/json", value.to_string()))
    };
    answer.await.unwrap_or_else(|error| problem(status_of(&error), &error.to_string()))
}
