//! Asks a model again, with the feedback on a reply that was rejected.

use std::sync::Arc;

use http::Response;
use http_body::Body;
use serde_json::Value;

use super::{
    response_body::ResponseBody,
    whole::{Attempt, name_verdict, set},
};
use crate::{
    gate::{
        context::Context,
        reply::Delivery,
        response::{Plan, Responding},
    },
    types::lock,
    wire::Usage,
};

const ATTEMPTS_HEADER: http::HeaderName = http::HeaderName::from_static("x-receipts-attempts");

/// A client's request to a model, and the way to send another like it.
pub(crate) struct Repair<F> {
    pub request: Value,
    pub send: F,
}

impl<F> Repair<F> {
    /// The first reply that passes, or else a safe one. Each is read whole, streamed or not, and gets its own verdict.
    pub(super) async fn run<B, Sent>(
        mut self,
        context: &Arc<Context>,
        plan: Plan,
        first: Response<B>,
    ) -> Response<ResponseBody<B>>
    where
        B: Body,
        F: Fn(String) -> Sent,
        Sent: Future<Output = Response<B>>,
    {
        let mut attempt = judge(context, plan, first).await;
        let mut count = 1_u16;
        let mut earlier_usage = Usage::default();
        while count <= context.services.settings.repair_attempts.into()
            && let Some(verdict) = self.add_feedback(&attempt)
        {
            let response = (self.send)(self.request.to_string()).await;
            count += 1;
            let Some(plan) = Plan::of(&response) else { break };
            earlier_usage.add(&usage_of(context, &attempt));
            *lock(&context.repairs) = Some(verdict);
            attempt = judge(context, plan, response).await;
        }
        let is_refused = matches!(attempt.delivery, Delivery::Refused(_));
        let encoding = match attempt.reading.decoder.encoding() {
            Some(encoding) if count > 1 || is_refused => encoding,
            _ => return attempt.answer(context, None),
        };
        if count > 1 {
            let outcome = if is_refused { "failed" } else { "repaired" };
            metrics::counter!("receipts_repairs_total", "outcome" => outcome).increment(1);
        }
        // A stream that the gate writes in place of the model's has no counts of its own.
        if is_refused && attempt.reading.decoder.is_stream() {
            earlier_usage.add(&usage_of(context, &attempt));
        }
        let add_usage = |body: String| encoding.add_usage(&body, &earlier_usage).unwrap_or(body);
        let mut response = attempt.answer(context, Some(&add_usage));
        set(response.headers_mut(), ATTEMPTS_HEADER, &count.to_string());
        response
    }

    /// Returns the id of the attempt's verdict, or `None` if there is nothing to ask the model for.
    fn add_feedback<B: Body>(&mut self, attempt: &Attempt<B>) -> Option<String> {
        let Delivery::Refused(refused) = &attempt.delivery else { return None };
        let draft = refused.repairable_draft.as_ref()?;
        let verdict = refused.verdict.clone().disclosed();
        attempt.reading.decoder.encoding()?.api.add_feedback(
            &mut self.request,
            draft,
            &verdict.feedback(),
        )?;
        Some(verdict.id)
    }
}

async fn judge<B: Body>(context: &Arc<Context>, mut plan: Plan, response: Response<B>) -> Attempt<B> {
    let (mut parts, body) = response.into_parts();
    let id = context.services.ids.next("vrd");
    name_verdict(&mut parts.headers, &id);
    plan.is_stream = false;
    Attempt::judge(context, Responding::new(Arc::clone(context), id, plan), parts, body).await
}

fn usage_of<B: Body>(context: &Context, attempt: &Attempt<B>) -> Usage {
    let body = attempt.reading.decoder.encoding().zip(attempt.reading.text(context));
    body.map(|(encoding, text)| encoding.usage(&text)).unwrap_or_default()
}
