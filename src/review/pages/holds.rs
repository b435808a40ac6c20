//! The queue, the history, and the page of one hold.

use askama::Template;
use http::{Response, StatusCode};

use super::context::{Frame, PageContext, ROWS, html, minute, redirect, sentence};
use crate::{
    gate::{
        ReviewError,
        hold::{Ballot, Hold, List},
    },
    review::{
        cookies::DRAFT,
        ending::Ending,
        hold::{self, Detail},
        message::{param, status_of},
        queue::{self, Page},
    },
};

#[derive(Template)]
#[template(path = "queue.html")]
struct QueuePage<'a> {
    frame: Frame,
    context: &'a PageContext<'a>,
    page: Page,
    is_history: bool,
    is_filtered: bool,
}

#[derive(Template)]
#[template(path = "hold.html")]
struct HoldPage<'a> {
    frame: Frame,
    context: &'a PageContext<'a>,
    detail: Detail,
    /// What this reviewer can do now.
    ballots: Vec<Ballot>,
    /// Why that is not to approve it.
    obstacle: Option<String>,
    confirmation: Option<&'static str>,
    can_reveal: bool,
    reason: String,
}

pub(super) async fn list(context: &PageContext<'_>, list: List) -> Result<Response<String>, ReviewError> {
    let is_history = list == List::History;
    let page = QueuePage {
        frame: context.frame(if is_history { "history" } else { "queue" }),
        page: queue::page(context.gate, list, &context.query, context.viewer(), ROWS).await?,
        is_filtered: context.has_any(&["q", "kind", "status", "role"]),
        context,
        is_history,
    };
    Ok(html(StatusCode::OK, &page))
}

pub(super) async fn handle_form(
    context: &PageContext<'_>,
    id: &str,
) -> Result<Response<String>, ReviewError> {
    let action = param(&context.form, "action");
    let Some(ballot) = Ballot::named(action) else {
        return show(context, id, action == "reveal", None).await;
    };
    match hold::vote(context.gate, id, &context.reviewer, ballot, param(&context.form, "reason")).await {
        Ok(_) => Ok(redirect(&context.link("done", action), [DRAFT.set(context.gate, context.request, "")])),
        Err(refusal) => show(context, id, false, Some(refusal)).await,
    }
}

pub(super) async fn show(
    context: &PageContext<'_>,
    id: &str,
    reveals: bool,
    refusal: Option<ReviewError>,
) -> Result<Response<String>, ReviewError> {
    let (hold, detail) = hold::open(context.gate, id, context.viewer(), reveals).await?;
    let admits = |ballot: &Ballot| hold.admits(*ballot, &context.reviewer);
    let drafts = DRAFT.values(context.request);
    let draft = drafts.iter().find_map(|draft| draft.strip_prefix(id)?.strip_prefix(' '));
    let page = HoldPage {
        frame: Frame { error: refusal.as_ref().map(sentence).unwrap_or_default(), ..context.frame("") },
        ballots: Ballot::ALL.into_iter().filter(|ballot| admits(ballot).is_ok()).collect(),
        obstacle: admits(&Ballot::Approve)
            .err()
            .filter(|cause| matches!(cause, ReviewError::Forbidden(_)))
            .map(sentence),
        confirmation: confirmation(context, &hold),
        can_reveal: !reveals && serde_json::json!(detail).to_string().contains("[REDACTED:"),
        reason: context.form.get("reason").map(String::as_str).or(draft).unwrap_or_default().to_owned(),
        context,
        detail,
    };
    Ok(html(refusal.as_ref().map_or(StatusCode::OK, status_of), &page))
}

/// It goes by the hold as well as by the link, so that a link cannot confirm a vote that was never cast.
fn confirmation(context: &PageContext<'_>, hold: &Hold) -> Option<&'static str> {
    if !context.form.is_empty() {
        return None;
    }
    let latest =
        hold.votes.iter().rfind(|vote| context.reviewer.is(&vote.reviewer)).map(|vote| vote.approves);
    let has_retracted = hold.retractions.iter().any(|vote| context.reviewer.is(&vote.reviewer));
    match (Ballot::named(context.get("done"))?, latest) {
        (Ballot::Approve, Some(true)) => Some("Your approval is recorded."),
        (Ballot::Reject, Some(false)) => Some("Your rejection is recorded."),
        (Ballot::Cancel, Some(false)) => Some("You have cancelled it."),
        (Ballot::Retract, None) if has_retracted => Some("You have taken your approval back."),
        _ => None,
    }
}

fn button(ballot: &Ballot) -> &'static str {
    match ballot {
        Ballot::Approve => "Approve",
        Ballot::Reject => "Reject",
        Ballot::Retract => "Take my approval back",
        Ballot::Cancel => "Cancel it",
    }
}
