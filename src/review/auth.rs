//! Who is reviewing, and whether they meant to send this.
//!
//! Sessions are in the store, so that one which is ended ends on every replica.

use http::request::Parts;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{cookies::SESSION, message::header};
use crate::{
    gate::{Gate, ReviewError, Reviewer},
    ledger::{Draft, chain::digest},
    store::{Document, Write, kind},
};

const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
struct Session {
    format: u32,
    reviewer: String,
    roles: Vec<String>,
    /// If they signed in with a token. Their roles are then whatever its entry says now.
    token_sha256: Option<String>,
}

/// Compares digests, so that the time taken says nothing about either text.
pub(crate) fn is_same(given: &str, expected: &str) -> bool {
    digest(given) == digest(expected)
}

async fn by_token_hash(gate: &Gate, hash: &str) -> Result<Option<Reviewer>, ReviewError> {
    let Some((reviewer, _)) = gate.reviewers().into_iter().find(|(_, known)| known == hash) else {
        return Ok(None);
    };
    let is_revoked = gate.store().document(kind::REVOKED, &gate.store().keyed_hash(hash)).await?.is_some();
    Ok(if is_revoked { None } else { Some(reviewer) })
}

pub(crate) async fn by_token(gate: &Gate, token: &str) -> Result<Option<Reviewer>, ReviewError> {
    match token.trim() {
        "" => Ok(None),
        token => by_token_hash(gate, &digest(token)).await,
    }
}

async fn by_session(gate: &Gate, secret: &str) -> Result<Option<Reviewer>, ReviewError> {
    let stored = gate.store().document(kind::SESSION, &gate.store().keyed_hash(secret)).await?;
    let stored = stored.filter(|stored| stored.at > gate.now().as_microsecond());
    match stored.and_then(|stored| serde_json::from_slice::<Session>(&stored.body).ok()) {
        Some(Session { format: FORMAT, token_sha256: Some(hash), .. }) => by_token_hash(gate, &hash).await,
        Some(Session { format: FORMAT, reviewer, roles, .. }) => Ok(Some(Reviewer { id: reviewer, roles })),
        _ => Ok(None),
    }
}

pub(super) async fn reviewer(gate: &Gate, request: &Parts) -> Result<Option<Reviewer>, ReviewError> {
    if let Some(reviewer) = request.extensions.get::<Reviewer>() {
        return Ok(Some(reviewer.clone()));
    }
    if let Some((scheme, token)) = header(request, "authorization").split_once(' ')
        && scheme.eq_ignore_ascii_case("bearer")
        && let Some(reviewer) = by_token(gate, token).await?
    {
        return Ok(Some(reviewer));
    }
    for secret in SESSION.values(request) {
        if let Some(reviewer) = by_session(gate, &secret).await? {
            return Ok(Some(reviewer));
        }
    }
    Ok(None)
}

fn sessions_group(gate: &Gate, reviewer: &str) -> String {
    gate.store().keyed_hash(&format!("sessions {}", reviewer.trim().to_ascii_lowercase()))
}

async fn record(
    gate: &Gate,
    action: &str,
    reviewer: &Reviewer,
    writes: Vec<Write>,
) -> Result<(), ReviewError> {
    let fields = json!({ "action": action, "reviewer": reviewer.id, "roles": reviewer.roles });
    gate.append(Draft { writes, ..Draft::new("review", gate.new_id("acc"), gate.now(), fields) }).await?;
    Ok(())
}

/// Starts a session, and returns the secret for its cookie.
pub(super) async fn sign_in(
    gate: &Gate,
    reviewer: &Reviewer,
    token: Option<&str>,
) -> Result<String, ReviewError> {
    let secret = gate.new_id("ses") + &gate.new_id("");
    let session = Session {
        format: FORMAT,
        reviewer: reviewer.id.clone(),
        roles: reviewer.roles.clone(),
        token_sha256: token.map(|token| digest(token.trim())),
    };
    let document = Document {
        kind: kind::SESSION,
        id: gate.store().keyed_hash(&secret),
        group: sessions_group(gate, &reviewer.id),
        at: gate.now().as_microsecond().saturating_add(SESSION.seconds * 1_000_000),
        body: json!(session).to_string().into(),
        ..Document::default()
    };
    gate.sweep_sometimes(kind::SESSION, &document.id);
    record(gate, "sign_in", reviewer, vec![Write::Put(document)]).await?;
    Ok(secret)
}

pub(super) async fn sign_out(gate: &Gate, request: &Parts, reviewer: &Reviewer) -> Result<(), ReviewError> {
    let end = |secret: String| Write::Delete(kind::SESSION, gate.store().keyed_hash(&secret));
    record(gate, "sign_out", reviewer, SESSION.values(request).into_iter().map(end).collect()).await
}

/// Ends a reviewer's sessions, and their token for good. Returns how many of each there were.
#[cfg(feature = "cli")]
pub(crate) async fn revoke(gate: &Gate, id: &str) -> Result<(usize, usize), ReviewError> {
    let group = crate::store::Which::Group(sessions_group(gate, id));
    let sessions = gate.store().documents(kind::SESSION, group, usize::MAX).await?;
    let tokens: Vec<_> = gate.reviewers().into_iter().filter(|(reviewer, _)| reviewer.is(id)).collect();
    let counts = (sessions.len(), tokens.len());
    let revoked = |(_, hash): (Reviewer, String)| {
        Write::Put(Document {
            kind: kind::REVOKED,
            id: gate.store().keyed_hash(&hash),
            ..Document::default()
        })
    };
    let ended = sessions.into_iter().map(|session| Write::Delete(kind::SESSION, session.id));
    if counts != (0, 0) {
        record(gate, "revoke", &Reviewer::new(id), ended.chain(tokens.into_iter().map(revoked)).collect())
            .await?;
    }
    Ok(counts)
}

/// Goes into each form. Another site can make a browser post, but cannot read this.
pub(super) fn form_token(gate: &Gate, reviewer: &Reviewer) -> String {
    gate.store().keyed_hash(&format!("form {}", reviewer.id))
}

pub(super) fn is_from_another_site(request: &Parts) -> bool {
    !matches!(header(request, "sec-fetch-site"), "" | "same-origin" | "none")
}
