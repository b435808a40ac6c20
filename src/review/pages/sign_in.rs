//! Signing in, with a token or through the company's provider.

use askama::Template;
use http::{Response, StatusCode, request::Parts};

use super::context::{Frame, html, query, redirect, sentence, with_cookies};
use crate::{
    gate::{Gate, ReviewError, Reviewer},
    review::{
        auth,
        cookies::{DRAFT, SESSION},
        message::{Params, param},
    },
    types::text::head,
};

/// As much of a reason as a cookie holds, which is more than a vote takes.
const MAX_DRAFT: usize = 2800;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn {
    frame: Frame,
    has_reviewers: bool,
    /// The link that starts a sign-in through the provider.
    provider: Option<String>,
    has_a_draft: bool,
}

/// The reviewer, or else the answer that is the next step of signing in.
pub(super) async fn admit(
    gate: &Gate,
    request: &Parts,
    query: &Params,
    form: &Params,
) -> Result<Result<Reviewer, Response<String>>, ReviewError> {
    let here = request.uri.query().unwrap_or("page=queue");
    #[cfg(feature = "oidc")]
    if let Some(answer) = super::provider::answer(gate, request, query).await? {
        return Ok(Err(answer.unwrap_or_else(|cause| page(gate, "page=queue", &sentence(cause), false))));
    }
    if param(form, "action") == "sign-in" {
        let token = param(form, "token");
        return Ok(Err(match auth::by_token(gate, token).await? {
            Some(reviewer) => {
                let secret = auth::sign_in(gate, &reviewer, Some(token)).await?;
                redirect(&format!("?{here}"), [SESSION.set(gate, request, &secret)])
            }
            None => page(gate, here, &sentence("that is no reviewer's token, or it is revoked"), false),
        }));
    }
    if let Some(reviewer) = auth::reviewer(gate, request).await? {
        return Ok(Ok(reviewer));
    }
    let hold = param(query, "hold");
    let reason = param(form, "reason");
    let has_a_draft = !hold.is_empty() && !reason.is_empty();
    let draft = has_a_draft.then(|| DRAFT.set(gate, request, head(&format!("{hold} {reason}"), MAX_DRAFT)));
    Ok(Err(with_cookies(page(gate, here, "", has_a_draft), draft)))
}

fn page(gate: &Gate, back: &str, error: &str, has_a_draft: bool) -> Response<String> {
    #[cfg(feature = "oidc")]
    let has_a_provider = gate.identity_provider().is_some();
    #[cfg(not(feature = "oidc"))]
    let has_a_provider = false;
    let page = SignIn {
        frame: Frame { error: error.to_owned(), ..Frame::default() },
        has_reviewers: !gate.reviewers().is_empty(),
        provider: has_a_provider.then(|| query([("page", "sign-in"), ("back", back)])),
        has_a_draft,
    };
    html(StatusCode::UNAUTHORIZED, &page)
}
