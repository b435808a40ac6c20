//! The list of decisions, the page of one, and the sample.

use askama::Template;
use http::{Response, StatusCode};

use super::visit::{Frame, ROWS, Visit, html, minute, redirect};
use crate::{
    gate::ReviewError,
    review::{
        decisions::{self, Detail, Effect, Page},
        marks::{self, Mark, Marked},
        message::param,
        sample,
    },
    types::Blame,
};

#[derive(Template)]
#[template(path = "decisions.html")]
struct ListPage<'a> {
    frame: Frame,
    visit: &'a Visit<'a>,
    page: Page,
}

#[derive(Template)]
#[template(path = "verdict.html")]
struct VerdictPage<'a> {
    frame: Frame,
    visit: &'a Visit<'a>,
    detail: Detail,
}

#[derive(Template)]
#[template(path = "sample.html")]
struct SamplePage {
    frame: Frame,
    sample: Vec<Detail>,
}

pub(super) async fn list(visit: &Visit<'_>) -> Result<Response<String>, ReviewError> {
    let page = decisions::page(visit.gate, &visit.query, visit.viewer(), ROWS).await?;
    Ok(html(StatusCode::OK, &ListPage { frame: visit.frame("decisions"), visit, page }))
}

pub(super) async fn show(visit: &Visit<'_>, id: &str) -> Result<Response<String>, ReviewError> {
    let detail = decisions::open(visit.gate, id, visit.viewer()).await?;
    Ok(html(StatusCode::OK, &VerdictPage { frame: visit.frame(""), visit, detail }))
}

pub(super) async fn sample(visit: &Visit<'_>) -> Result<Response<String>, ReviewError> {
    let sample = sample::draw(visit.gate, sample::USUAL_SIZE, visit.viewer()).await?;
    Ok(html(StatusCode::OK, &SamplePage { frame: visit.frame("sample"), sample }))
}

pub(super) async fn mark(visit: &Visit<'_>, id: &str) -> Result<Response<String>, ReviewError> {
    let Visit { gate, form, reviewer, .. } = visit;
    match param(form, "action") {
        "unmark" => marks::unmark(gate, id, reviewer).await?,
        action => {
            let mark = Mark::named(action)
                .ok_or_else(|| ReviewError::Invalid("there is no such mark".to_owned()))?;
            let blame = Blame::new(param(form, "claim"), param(form, "tool"));
            marks::mark(gate, id, Marked { mark, blame }, reviewer).await?;
        }
    }
    Ok(redirect(&format!("{}#{id}", visit.link("", "")), []))
}
