//! Holds as the rows of a list, and the query that chooses them.

use jiff::Timestamp;
use serde::Serialize;

use super::{
    access::{Audience, Viewer},
    ending::Ending,
    message::{Params, param, require_one_of},
};
use crate::{
    gate::{
        Gate, ReviewError,
        hold::{Hold, List, Order, Requirement, Search, State, Vote, words},
    },
    types::text::visible,
};

const MAX_SEARCH_WORDS: usize = 12;
const URGENT_SECONDS: i64 = 3600;

#[derive(Serialize)]
pub(crate) struct Summary {
    pub id: String,
    pub kind: &'static str,
    pub state: &'static str,
    pub ending: Ending,
    pub summary: String,
    /// How a held reply starts.
    pub opening: String,
    pub has_run: bool,
    pub caller: Option<String>,
    pub conversation: Option<String>,
    pub created_at: Timestamp,
    pub changed_at: Timestamp,
    pub expires_at: Timestamp,
    #[serde(skip)]
    seconds_left: i64,
    pub needs: Vec<Requirement>,
    pub still_needs: String,
    pub votes: Vec<Vote>,
    pub retractions: Vec<Vote>,
}

impl Summary {
    pub(crate) async fn new(gate: &Gate, hold: &Hold) -> Result<Self, ReviewError> {
        let shown = |text: &str| visible(&gate.redactor().redact(text));
        let votes = |votes: &[Vote]| {
            votes.iter().map(|vote| Vote { reason: shown(&vote.reason), ..vote.clone() }).collect()
        };
        Ok(Self {
            id: hold.id.clone(),
            kind: hold.held.kind(),
            state: hold.state.as_str(),
            ending: Ending::of(&**gate.store(), &hold.id, hold.state).await?,
            summary: shown(&hold.summary),
            opening: shown(&hold.opening),
            has_run: hold.has_run,
            caller: hold.requester().map(|id| shown_id(gate, id)),
            conversation: hold.conversation.as_deref().map(|id| shown_id(gate, id)),
            created_at: hold.created,
            changed_at: hold.changed,
            expires_at: hold.expires,
            seconds_left: hold.expires.as_second() - gate.now().as_second(),
            needs: hold.needs.clone(),
            still_needs: if hold.state == State::Pending { hold.still_needs() } else { String::new() },
            votes: votes(&hold.votes),
            retractions: votes(&hold.retractions),
        })
    }

    pub(super) fn is_pending(&self) -> bool {
        self.ending == Ending::Waiting
    }

    pub(super) fn is_urgent(&self) -> bool {
        self.seconds_left < URGENT_SECONDS
    }

    pub(crate) fn time_left(&self) -> String {
        match self.seconds_left {
            seconds @ ..60 => format!("{} s", seconds.max(0)),
            seconds @ 60..3600 => format!("{} min", seconds / 60),
            seconds @ 3600..172_800 => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
            seconds => format!("{} days", seconds / 86_400),
        }
    }
}

/// A caller's or a conversation's id. An address stays, since that is how many hosts name their people.
pub(crate) fn shown_id(gate: &Gate, id: &str) -> String {
    let redacted = gate.redactor().redact(id);
    visible(if redacted == "[REDACTED:email]" { id } else { &redacted })
}

#[derive(Serialize)]
pub(crate) struct Page {
    pub holds: Vec<Summary>,
    /// The `after` of the next page, if there may be one.
    ///
    /// It is text, since JavaScript would round the number.
    pub next: Option<String>,
}

/// The holds that `query` chooses, by its `q`, `kind`, `status`, `role`, `sort` and `after`.
pub(crate) async fn page(
    gate: &Gate,
    list: List,
    query: &Params,
    viewer: Viewer<'_>,
    limit: usize,
) -> Result<Page, ReviewError> {
    require_one_of(query, "kind", &["call", "reply", "result"])?;
    require_one_of(query, "status", &["pending", "approved", "used", "rejected", "expired", "withdrawn"])?;
    require_one_of(query, "sort", &["earliest", "latest", "amount"])?;
    let mut terms: Vec<String> = words(param(query, "q")).take(MAX_SEARCH_WORDS).collect();
    for (name, prefix) in [("kind", "kind"), ("status", "state"), ("role", "role")] {
        let value = param(query, name).trim().to_ascii_lowercase();
        if !value.is_empty() {
            terms.push(format!("{prefix}:{value}"));
        }
    }
    let order = match (param(query, "sort"), list) {
        ("amount", _) => Order::Largest,
        ("earliest", _) | ("", List::Queue) => Order::Earliest,
        _ => Order::Latest,
    };
    let after = query.get("after").map(|after| after.parse()).transpose();
    let after = after
        .map_err(|_| ReviewError::Invalid("`after` must be the `next` of an earlier page".to_owned()))?;
    let found = gate
        .holds()
        .search(&Search { list, terms, reviewer: viewer.reviewer(), order, after, limit })
        .await?;
    let mut holds = Vec::new();
    // The index does not know the readers of a hold that was stored without them.
    for hold in found.holds.iter().filter(|hold| Audience::of_hold(gate, hold).may_open(viewer)) {
        holds.push(Summary::new(gate, hold).await?);
    }
    Ok(Page { holds, next: found.next.map(|next| next.to_string()) })
}
