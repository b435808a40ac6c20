//! Stripe's webhook, as settlements.

use axum::{Extension, Json, body::Bytes, extract::State};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use super::{
    input::{Problem, parse},
    settlements,
};
use crate::{
    gate::Gate,
    receipt::keyed_hash,
    review::auth::is_same,
    types::{Outcome, json::Fields},
};

/// As in Stripe's own libraries.
const TOLERANCE_SECONDS: u64 = 300;

#[derive(Clone)]
pub(super) struct Secret(pub String);

pub(super) async fn receive(
    State(gate): State<Gate>,
    Extension(Secret(secret)): Extension<Secret>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Value>, Problem> {
    let signature = headers.get("stripe-signature").and_then(|value| value.to_str().ok()).unwrap_or_default();
    if !is_signed(&secret, signature, &String::from_utf8_lossy(&body), gate.now().as_second()) {
        return Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            "`Stripe-Signature` is missing, wrong or too old.",
        ));
    }
    let event: Value = parse(&body)?;
    let object = event.at("data").at("object");
    match outcome_of(object) {
        Some(outcome) => settlements::apply(&gate, object.text("id"), outcome, &Value::Null).await,
        None => Ok(Json(json!({ "calls": [], "contradicted": [] }))),
    }
}

fn is_signed(secret: &str, header: &str, body: &str, now: i64) -> bool {
    let values =
        |name: &'static str| header.split(',').filter_map(move |part| part.trim().strip_prefix(name));
    let Some(time) = values("t=").next() else { return false };
    let expected = hex::encode(keyed_hash(secret.as_bytes(), &format!("{time}.{body}")));
    time.parse().is_ok_and(|time| now.abs_diff(time) <= TOLERANCE_SECONDS)
        && values("v1=").any(|signature| is_same(signature, &expected))
}

/// A payment intent whose attempt has failed can still succeed, so only its cancellation is final.
fn outcome_of(object: &Value) -> Option<Outcome> {
    match (object.text("object"), object.text("status")) {
        ("refund" | "charge" | "payment_intent", "succeeded") | ("payout", "paid") => Some(Outcome::Success),
        ("refund" | "charge" | "payout", "failed") | ("refund" | "payment_intent" | "payout", "canceled") => {
            Some(Outcome::Failed)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_of_several_signatures_will_do_but_only_for_five_minutes() {
        let header = format!("t=1000,v0=aa,v1=bb,v1={}", hex::encode(keyed_hash(b"whsec_a", "1000.{}")));
        assert!(is_signed("whsec_a", &header, "{}", 1300));
        assert!(!is_signed("whsec_a", &header, "{}", 1301));
        assert!(!is_signed("whsec_a", &header, "{ }", 1000) && !is_signed("whsec_b", &header, "{}", 1000));
    }
}
