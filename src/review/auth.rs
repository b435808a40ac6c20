//! Who is reviewing, and whether they meant to send this.

use http::request::Parts;

use super::header;
use crate::{
    gate::{Gate, Reviewer},
    ledger::chain::digest,
};

const COOKIE: &str = "receipts_review";
const SESSION_SECONDS: i64 = 12 * 60 * 60;

/// Compares digests, so that the time taken says nothing about either text.
pub(crate) fn is_same(given: &str, expected: &str) -> bool {
    digest(given) == digest(expected)
}

fn entry<'a>(gate: &'a Gate, token: &str) -> Option<&'a (Reviewer, String)> {
    let hash = digest(token.trim());
    gate.reviewers().iter().find(|(_, known)| *known == hash && !token.trim().is_empty())
}

pub(crate) fn by_token(gate: &Gate, token: &str) -> Option<Reviewer> {
    entry(gate, token).map(|(reviewer, _)| reviewer.clone())
}

/// It depends on the token, so replacing a token ends its sessions.
fn session(gate: &Gate, token_hash: &str, expires: i64) -> String {
    format!("{expires}.{}", gate.store().keyed_hash(&format!("session {token_hash} {expires}")))
}

/// The `Set-Cookie` value that signs in with `token`, or with `None` signs out.
pub(super) fn cookie(gate: &Gate, request: &Parts, token: Option<&str>) -> Option<String> {
    let (value, seconds) = match token {
        Some(token) => {
            (session(gate, &entry(gate, token)?.1, gate.now().as_second() + SESSION_SECONDS), SESSION_SECONDS)
        }
        None => (String::new(), 0),
    };
    let is_secure =
        header(request, "origin").starts_with("https:") || header(request, "x-forwarded-proto") == "https";
    Some(format!(
        "{COOKIE}={value}; Max-Age={seconds}; HttpOnly; SameSite=Lax{}",
        if is_secure { "; Secure" } else { "" }
    ))
}

fn by_cookie(gate: &Gate, request: &Parts) -> Option<Reviewer> {
    let cookies = request
        .headers
        .get_all("cookie")
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(';'));
    cookies.filter_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('=')).take(4).find_map(
        |value| {
            let expires =
                value.split('.').next()?.parse().ok().filter(|expires| *expires > gate.now().as_second())?;
            gate.reviewers()
                .iter()
                .find(|(_, hash)| is_same(value, &session(gate, hash, expires)))
                .map(|(reviewer, _)| reviewer.clone())
        },
    )
}

pub(super) fn reviewer(gate: &Gate, request: &Parts) -> Option<Reviewer> {
    let bearer = header(request, "authorization")
        .split_once(' ')
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    request
        .extensions
        .get::<Reviewer>()
        .cloned()
        .or_else(|| by_token(gate, bearer?.1))
        .or_else(|| by_cookie(gate, request))
}

/// Goes into each form. Another site can make a browser post, but cannot read this.
pub(super) fn form_token(gate: &Gate, reviewer: &Reviewer) -> String {
    gate.store().keyed_hash(&format!("form {}", reviewer.id))
}

pub(super) fn is_from_another_site(request: &Parts) -> bool {
    !matches!(header(request, "sec-fetch-site"), "" | "same-origin" | "none")
}
