//! The pages. They have no script, and link by query alone, so they work wherever they are mounted.

mod context;
mod decisions;
mod holds;
#[cfg(feature = "oidc")]
mod provider;
mod sign_in;
mod trends;

use http::{Response, StatusCode, request::Parts};

use self::context::{Frame, PageContext, failure, redirect};
use super::{
    auth, cases,
    conversation::STYLE,
    cookies::{DRAFT, SESSION},
    message::{Params, param, params, respond, status_of},
};
use crate::gate::{Gate, ReviewError, hold::List};

pub(super) async fn answer(gate: &Gate, request: &Parts, body: &[u8]) -> Response<String> {
    let query = params(request.uri.query().unwrap_or_default().as_bytes());
    if param(&query, "page") == "style" {
        return respond(StatusCode::OK, "text/css", STYLE.to_owned());
    }
    let is_a_post = request.method == "POST";
    if is_a_post && auth::is_from_another_site(request) {
        return failure(StatusCode::FORBIDDEN, Frame::default(), "that form came from another site");
    }
    let form = if is_a_post { params(body) } else { Params::new() };
    let reviewer = match sign_in::admit(gate, request, &query, &form).await {
        Ok(Ok(reviewer)) => reviewer,
        Ok(Err(page)) => return page,
        Err(error) => return failure(status_of(&error), Frame::default(), error),
    };
    let context = PageContext { gate, request, query, form, reviewer };
    let is_forged = is_a_post
        && !auth::is_same(param(&context.form, "form_token"), &auth::form_token(gate, &context.reviewer));
    let answer = if is_forged {
        let refusal = ReviewError::Forbidden(
            "that form is out of date or not from this page; send it again".to_owned(),
        );
        match context.query.get("hold") {
            Some(id) => holds::show(&context, id, false, Some(refusal)).await,
            None => Err(refusal),
        }
    } else {
        route(&context).await
    };
    answer.unwrap_or_else(|error| {
        let frame = Frame { typed: param(&context.form, "reason").to_owned(), ..context.frame("") };
        failure(status_of(&error), frame, error)
    })
}

async fn route(context: &PageContext<'_>) -> Result<Response<String>, ReviewError> {
    let PageContext { gate, request, query, form, reviewer } = context;
    if param(form, "action") == "sign-out" {
        auth::sign_out(gate, request, reviewer).await?;
        return Ok(redirect("?page=queue", [SESSION, DRAFT].map(|cookie| cookie.set(gate, request, ""))));
    }
    if let Some(id) = form.get("verdict") {
        return decisions::mark(context, id).await;
    }
    if let Some(id) = query.get("hold") {
        return holds::handle_form(context, id).await;
    }
    if let Some(id) = query.get("verdict") {
        return decisions::show(context, id).await;
    }
    match param(query, "page") {
        "" | "queue" => holds::list(context, List::Queue).await,
        "history" => holds::list(context, List::History).await,
        "decisions" => decisions::list(context).await,
        "sample" => decisions::sample(context).await,
        "stats" => trends::show(context).await,
        "marks" => Ok(cases::export(gate, context.viewer(), |_| true).await?.into_response()),
        _ => Ok(failure(StatusCode::NOT_FOUND, context.frame(""), "there is no such page")),
    }
}
