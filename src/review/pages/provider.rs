//! The two steps of a sign-in through the company's provider: off to it, and back.

use http::{Response, request::Parts};

use super::context::redirect;
use crate::{
    gate::{Gate, ReviewError},
    review::{
        auth,
        cookies::{SESSION, SIGN_IN},
        message::{Params, param},
        oidc::{self, Attempt},
    },
    types::text::head,
};

/// A redirect, or why the sign-in failed.
type Step = Result<Response<String>, String>;

/// None if the request is no step of such a sign-in.
pub(super) async fn answer(
    gate: &Gate,
    request: &Parts,
    query: &Params,
) -> Result<Option<Step>, ReviewError> {
    let Some(provider) = gate.identity_provider() else { return Ok(None) };
    if param(query, "page") == "sign-in" {
        let secret = gate.new_id("oidc") + &gate.new_id("");
        let cookie = SIGN_IN.set(gate, request, &format!("{secret} {}", head(param(query, "back"), 1000)));
        let url = Attempt { gate, provider, secret: &secret }.start().await;
        return Ok(Some(url.map(|url| redirect(&url, [cookie])).map_err(provider_failed)));
    }
    let Some(state) = query.get("state") else { return Ok(None) };
    let cookies = SIGN_IN.values(request);
    let attempts = cookies.iter().filter_map(|cookie| cookie.split_once(' '));
    let mut attempts =
        attempts.map(|(secret, back)| (Attempt { gate, provider, secret }, back)).collect::<Vec<_>>();
    attempts.retain(|(attempt, _)| auth::is_same(state, &attempt.state()));
    let Some((attempt, back)) = attempts.pop() else {
        return Ok(Some(
            Err("that sign-in took too long, or began in another browser; try again".to_owned()),
        ));
    };
    if let Some(error) = query.get("error") {
        return Ok(Some(Err(format!("your provider refused the sign-in: {}", head(error, 100)))));
    }
    let claims = attempt.finish(param(query, "code")).await.map_err(provider_failed);
    let reviewer = match claims.and_then(|claims| oidc::reviewer(provider, &claims)) {
        Ok(reviewer) => reviewer,
        Err(cause) => return Ok(Some(Err(cause))),
    };
    let secret = auth::sign_in(gate, &reviewer, None).await?;
    let cookies = [SESSION.set(gate, request, &secret), SIGN_IN.set(gate, request, "")];
    Ok(Some(Ok(redirect(&format!("?{back}"), cookies))))
}

/// The cause goes to the log alone, since whoever sees the page has not signed in.
fn provider_failed(cause: String) -> String {
    tracing::warn!(target: "tower_receipts", cause, "a sign-in through the provider failed");
    "the sign-in through your provider failed; the server's log has the cause".to_owned()
}
