//! The queue, the history, and the page of one hold.

use askama::Template;
use http::{Response, StatusCode};

use super::visit::{Frame, ROWS, Visit, html, minute, redirect, sentence};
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
    visit: &'a Visit<'a>,
    page: Page,
    is_history: bool,
    is_filtered: bool,
}

#[derive(Template)]
#[template(path = "hold.html")]
struct HoldPage<'a> {
    frame: Frame,
    visit: &'a Visit<'a>,
    detail: Detail,
    /// What this reviewer can do now.
    ballots: Vec<Ballot>,
    /// Why that is not to approve it.
    obstacle: Option<String>,
    confirmation: Option<&'static str>,
    can_reveal: bool,
    reason: String,
}

pub(super) async fn list(visit: &Visit<'_>, list: List) -> Result<Response<String>, ReviewError> {
    let is_history = list == List::History;
    let page = QueuePage {
        frame: visit.frame(if is_history { "history" } else { "queue" }),
        page: queue::page(visit.gate, list, &visit.query, visit.viewer(), ROWS).await?,
        is_filtered: visit.has_any(&["q", "kind", "status", "role"]),
        visit,
        is_history,
    };
    Ok(html(StatusCode::OK, &page))
}

pub(super) async fn act_on(visit: &Visit<'_>, id: &str) -> Result<Response<String>, ReviewError> {
    let action = param(&visit.form, "action");
    let Some(ballot) = Ballot::named(action) else { return show(visit, id, action == "reveal", None).await };
    match hold::vote(visit.gate, id, &visit.reviewer, ballot, param(&visit.form, "reason")).await {
        Ok(_) => Ok(redirect(&visit.link("done", action), [DRAFT.set(visit.gate, visit.request, "")])),
        Err(refusal) => show(visit, id, false, Some(refusal)).await,
    }
}

pub(super) async fn show(
    visit: &Visit<'_>,
    id: &str,
    reveals: bool,
    refusal: Option<ReviewError>,
) -> Result<Response<String>, ReviewError> {
    let (hold, detail) = hold::open(visit.gate, id, visit.viewer(), reveals).await?;
    let admits = |ballot: &Ballot| hold.admits(*ballot, &visit.reviewer);
    let drafts = DRAFT.values(visit.request);
    let draft = drafts.iter().find_map(|draft| draft.strip_prefix(id)?.strip_prefix(' '));
    let page = HoldPage {
        frame: Frame { error: refusal.as_ref().map(sentence).unwrap_or_default(), ..visit.frame("") },
        ballots: Ballot::ALL.into_iter().filter(|ballot| admits(ballot).is_ok()).collect(),
        obstacle: admits(&Ballot::Approve)
            .err()
            .filter(|cause| matches!(cause, ReviewError::Forbidden(_)))
            .map(sentence),
        confirmation: confirmation(visit, &hold),
        can_reveal: !reveals && serde_json::json!(detail).to_string().contains("[REDACTED:"),
        reason: visit.form.get("reason").map(String::as_str).or(draft).unwrap_or_default().to_owned(),
        visit,
        detail,
    };
    Ok(html(refusal.as_ref().map_or(StatusCode::OK, status_of), &page))
}

/// It goes by the hold as well as by the link, so that a link cannot confirm a vote that was never cast.
fn confirmation(visit: &Visit<'_>, hold: &Hold) -> Option<&'static str> {
    if !visit.form.is_empty() {
        return None;
    }
    let latest = hold.votes.iter().rfind(|vote| visit.reviewer.is(&vote.reviewer)).map(|vote| vote.approves);
    let has_retracted = hold.retractions.iter().any(|vote| visit.reviewer.is(&vote.reviewer));
    match (Ballot::named(visit.get("done"))?, latest) {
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
