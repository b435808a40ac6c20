//! The list of decisions, the page of one, and the sample.

use askama::Template;
use http::{Response, StatusCode};

use super::context::{Frame, PageContext, ROWS, html, minute, redirect};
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
    context: &'a PageContext<'a>,
    page: Page,
}

#[derive(Template)]
#[template(path = "verdict.html")]
struct VerdictPage<'a> {
    frame: Frame,
    context: &'a PageContext<'a>,
    detail: Detail,
}

#[derive(Template)]
#[template(path = "sample.html")]
struct SamplePage {
    frame: Frame,
    sample: Vec<Detail>,
}

pub(super) async fn list(context: &PageContext<'_>) -> Result<Response<String>, ReviewError> {
    let page = decisions::page(context.gate, &context.query, context.viewer(), ROWS).await?;
    Ok(html(StatusCode::OK, &ListPage { frame: context.frame("decisions"), context, page }))
}

pub(super) async fn show(context: &PageContext<'_>, id: &str) -> Result<Response<String>, ReviewError> {
    let detail = decisions::open(context.gate, id, context.viewer()).await?;
    Ok(html(StatusCode::OK, &VerdictPage { frame: context.frame(""), context, detail }))
}

pub(super) async fn sample(context: &PageContext<'_>) -> Result<Response<String>, ReviewError> {
    let sample = sample::draw(context.gate, sample::USUAL_SIZE, context.viewer()).await?;
    Ok(html(StatusCode::OK, &SamplePage { frame: context.frame("sample"), sample }))
}

pub(super) async fn mark(context: &PageContext<'_>, id: &str) -> Result<Response<String>, ReviewError> {
    let PageContext { gate, form, reviewer, .. } = context;
    match param(form, "action") {
        "unmark" => marks::unmark(gate, id, reviewer).await?,
        action => {
            let mark = Mark::named(action).ok_or_else(|| {
                ReviewError::Invalid(
                    "there is no such mark; expected false-alarm, miss or correct".to_owned(),
                )
            })?;
            let blame = Blame::new(param(form, "claim"), param(form, "tool"));
            marks::mark(gate, id, Marked { mark, blame }, reviewer).await?;
        }
    }
    Ok(redirect(&format!("{}#{id}", context.link("", "")), []))
}
