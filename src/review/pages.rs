//! The pages. They have no script, and link by query alone, so they work wherever they are mounted.

use askama::Template;
use http::{HeaderValue, Response, StatusCode, header, request::Parts};

use super::{
    Fields, auth, cases, field, fields,
    marks::{self, Mark, Marked},
    respond,
    sample::{self, Sampled},
    stats::{self, Day, Stats},
    status_of,
    view::{self, Detail, Summary},
};
use crate::{
    gate::{Gate, ReviewError, Reviewer},
    types::{Blame, text::clip},
};

/// What every page has.
#[derive(Clone, Default)]
struct Frame {
    page: &'static str,
    reviewer: String,
    can_sign_out: bool,
    form_token: String,
    error: String,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn {
    frame: Frame,
    has_reviewers: bool,
}

#[derive(Template)]
#[template(path = "base.html")]
struct Failure {
    frame: Frame,
}

#[derive(Template)]
#[template(path = "list.html")]
struct List {
    frame: Frame,
    holds: Vec<Summary>,
}

#[derive(Template)]
#[template(path = "hold.html")]
struct Single {
    frame: Frame,
    detail: Detail,
    /// Why this reviewer cannot decide it.
    obstacle: Option<String>,
    can_reveal: bool,
    reason: String,
}

#[derive(Template)]
#[template(path = "stats.html")]
struct Charts {
    frame: Frame,
    stats: Stats,
}

#[derive(Template)]
#[template(path = "sample.html")]
struct Sample {
    frame: Frame,
    sample: Vec<Sampled>,
}

impl Charts {
    /// The class, top and height of each part of a day's bar, in hundredths of the chart.
    fn bars(&self, day: &Day) -> Vec<(&'static str, f64, f64)> {
        let (most, mut top) =
            (self.stats.days.iter().map(Day::total).max().unwrap_or_default().max(1), 100.0);
        let bar = |(class, count): (&'static str, usize)| {
            let height = (count as f64 * 97.0 / most as f64).max(1.0);
            top -= height;
            (class, top, height)
        };
        [("reject", day.reject), ("escalate", day.escalate), ("allow", day.allow)]
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(bar)
            .collect()
    }

    fn share(&self) -> String {
        format!("{:.1}%", self.stats.stopped as f64 * 100.0 / self.stats.decisions.max(1) as f64)
    }
}

fn minute(time: &impl ToString) -> String {
    format!("{} UTC", time.to_string().get(..16).unwrap_or_default().replace('T', " "))
}

fn marked_as(mark: &Mark) -> &'static str {
    match mark {
        Mark::FalseAlarm => "Marked as a false alarm",
        Mark::Miss => "Marked as a miss",
        Mark::Correct => "Marked as correct",
    }
}

fn opening(text: &str) -> String {
    clip(text, 100).into_owned()
}

fn html(status: StatusCode, page: &impl Template) -> Response<String> {
    respond(status, "text/html; charset=utf-8", page.render().unwrap_or_default())
}

fn redirect(query: &str, cookie: Option<String>) -> Response<String> {
    let mut response = respond(StatusCode::SEE_OTHER, "text/plain", String::new());
    let headers = [(header::LOCATION, Some(format!("?{query}"))), (header::SET_COOKIE, cookie)];
    response.headers_mut().extend(
        headers.into_iter().filter_map(|(name, value)| Some((name, HeaderValue::try_from(value?).ok()?))),
    );
    response
}

pub(super) async fn answer(gate: &Gate, request: &Parts, body: &[u8]) -> Response<String> {
    let raw_query = request.uri.query().unwrap_or("page=queue");
    let (query, form) =
        (fields(raw_query.as_bytes()), if request.method == "POST" { fields(body) } else { Fields::new() });
    let refuse = |frame| {
        html(
            StatusCode::FORBIDDEN,
            &Failure {
                frame: Frame {
                    error: "That form did not come from this page. Load it again.".to_owned(),
                    ..frame
                },
            },
        )
    };
    if field(&query, "page") == "style" {
        return respond(StatusCode::OK, "text/css", include_str!("templates/style.css").to_owned());
    }
    if request.method == "POST" && auth::is_from_another_site(request) {
        return refuse(Frame::default());
    }
    let is_signing_in = field(&form, "action") == "sign-in";
    if let Some(cookie) =
        is_signing_in.then(|| auth::cookie(gate, request, Some(field(&form, "token")))).flatten()
    {
        return redirect(raw_query, Some(cookie));
    }
    let Some(reviewer) = auth::reviewer(gate, request).filter(|_| !is_signing_in) else {
        let error = if is_signing_in { "That is no reviewer's token." } else { "" }.to_owned();
        return html(
            StatusCode::UNAUTHORIZED,
            &SignIn {
                frame: Frame { error, ..Frame::default() },
                has_reviewers: !gate.reviewers().is_empty(),
            },
        );
    };
    let frame = Frame {
        reviewer: reviewer.id.clone(),
        can_sign_out: request.extensions.get::<Reviewer>().is_none(),
        form_token: auth::form_token(gate, &reviewer),
        ..Frame::default()
    };
    if request.method == "POST" && !auth::is_same(field(&form, "form_token"), &frame.form_token) {
        return refuse(frame);
    }
    let page = async {
        let verdict = field(&form, "verdict");
        Ok(match (field(&form, "action"), field(&query, "page"), query.get("hold")) {
            ("sign-out", ..) => redirect("page=queue", auth::cookie(gate, request, None)),
            ("unmark", ..) => {
                marks::unmark(gate, verdict, &reviewer).await?;
                redirect(&format!("{raw_query}#{verdict}"), None)
            }
            (action, ..) if let Some(mark) = Mark::named(action) => {
                let blame = Blame::new(field(&form, "claim"), field(&form, "tool"));
                marks::mark(gate, verdict, Marked { mark, blame }, &reviewer).await?;
                redirect(&format!("{raw_query}#{verdict}"), None)
            }
            (.., Some(id)) => single(gate, id, &reviewer, &form, frame.clone()).await?,
            (_, "stats", _) => html(
                StatusCode::OK,
                &Charts {
                    frame: Frame { page: "stats", ..frame.clone() },
                    stats: stats::gather(gate).await?,
                },
            ),
            (_, "sample", _) => html(
                StatusCode::OK,
                &Sample {
                    frame: Frame { page: "sample", ..frame.clone() },
                    sample: sample::draw(gate, sample::USUAL_SIZE).await?,
                },
            ),
            (_, "marks", _) => cases::export(gate, |_| true).await?.into_response(),
            (_, page, _) => {
                let page = if page == "history" { "history" } else { "queue" };
                html(
                    StatusCode::OK,
                    &List {
                        frame: Frame { page, ..frame.clone() },
                        holds: view::list(gate, page == "queue").await?,
                    },
                )
            }
        })
    };
    page.await.unwrap_or_else(|error: ReviewError| {
        html(status_of(&error), &Failure { frame: Frame { error: sentence(&error), ..frame.clone() } })
    })
}

fn sentence(error: &ReviewError) -> String {
    let text = error.to_string();
    text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).chain(['.']).collect()
}

async fn single(
    gate: &Gate,
    id: &str,
    reviewer: &Reviewer,
    form: &Fields,
    mut frame: Frame,
) -> Result<Response<String>, ReviewError> {
    let (action, reason, mut status) = (field(form, "action"), field(form, "reason"), StatusCode::OK);
    if matches!(action, "approve" | "reject") {
        match gate.holds().vote(id, reviewer, action == "approve", reason).await {
            Ok(hold) => return Ok(redirect(&format!("hold={}", hold.id), None)),
            Err(error) => (status, frame.error) = (status_of(&error), sentence(&error)),
        }
    }
    let (hold, detail) = view::detail(gate, id, Some(reviewer).filter(|_| action == "reveal")).await?;
    let obstacle = hold.admits(reviewer).err().as_ref().map(sentence);
    let can_reveal = hold.concerns(reviewer) && serde_json::json!(detail).to_string().contains("[REDACTED:");
    Ok(html(status, &Single { frame, detail, obstacle, can_reveal, reason: reason.to_owned() }))
}
