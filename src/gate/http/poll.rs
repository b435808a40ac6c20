//! What the client of a held reply gets when it asks again.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use serde_json::json;

use super::whole::name_verdict;
use crate::{
    gate::{
        context::Context,
        hold::{Held, HeldResponse, Hold, Holds, State},
        problem::{problem, problem_in, try_again},
        reply::{Decoded, Delivery, KeepForApproval, Ticket},
        reservation::Reservation,
    },
    ledger::Basis,
    store::{Deadline, StoreError, StoreResult},
    types::{Call, Event, Run},
};

/// `ticket` is a hold's id and its token.
pub(super) async fn answer(context: &Arc<Context>, ticket: &str) -> Response<Bytes> {
    let (id, token) = ticket.split_once('.').unwrap_or_default();
    match look_up(context, id, token).await {
        Ok(Some(mut response)) => {
            name_verdict(response.headers_mut(), id);
            response
        }
        Ok(None) => problem(
            StatusCode::NOT_FOUND,
            "There is no such held reply. Check the URL, and ask as the caller who got it.",
        ),
        Err(_) => try_again("The held reply cannot be loaded. Ask again."),
    }
}

async fn look_up(context: &Arc<Context>, id: &str, token: &str) -> StoreResult<Option<Response<Bytes>>> {
    let services = &context.services;
    let mut deadline = Deadline::default();
    let delivery = format!("{id}/poll");
    // Each lost race is another poll, which has had the reply.
    loop {
        let Some(mut hold) = deadline.limit(Holds(services).get(id)).await? else { return Ok(None) };
        let Held::Reply { response, token_hash, poller, .. } = hold.held.clone() else { return Ok(None) };
        if services.store.keyed_hash(token) != token_hash
            || poller.is_some() && poller != context.origin.caller_at_entry
        {
            return Ok(None);
        }
        let refuse =
            |state: State, detail| problem_in(Some(state.as_str()), StatusCode::UNPROCESSABLE_ENTITY, detail);
        return Ok(Some(match hold.state {
            State::Pending => pending(&Ticket::new(context, &hold, token)),
            State::Rejected if hold.was_cancelled() => {
                refuse(hold.state, "The reply was approved, but a reviewer then cancelled the approval.")
            }
            State::Rejected => refuse(hold.state, "A reviewer rejected the reply."),
            State::Expired => refuse(hold.state, "Nobody approved the reply in time."),
            // A poll's answer can get lost, so text can be had again. A call goes out only once.
            State::Used
                if hold.closed_by.as_ref() == Some(&delivery)
                    && deadline.limit(requests_in(context, id)).await?.is_none() =>
            {
                released(StatusCode::OK, response)
            }
            State::Used | State::Withdrawn => refuse(
                hold.state,
                "The call that the reply asks for may have gone out already. Check before you repeat the call.",
            ),
            State::Approved => {
                let requests = deadline.limit(requests_in(context, id)).await?;
                let mut reservation = Reservation::new(services);
                if !deadline
                    .limit(reservation.spend(&mut hold, &delivery, json!({ "action": "deliver" })))
                    .await?
                {
                    continue;
                }
                let is_allowed = match requests {
                    Some(basis) => is_still_allowed(context, hold, basis, reservation).await,
                    None => {
                        reservation.commit();
                        true
                    }
                };
                if is_allowed {
                    released(StatusCode::OK, response)
                } else {
                    refuse(State::Approved, "Another rule now stops the call that the reply asks for.")
                }
            }
        }));
    }
}

fn released(status: StatusCode, HeldResponse { content_type, body }: HeldResponse) -> Response<Bytes> {
    let mut response = Response::new(Bytes::from(body));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.extend(HeaderValue::from_str(&content_type).ok().map(|value| (header::CONTENT_TYPE, value)));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

fn pending(ticket: &Ticket) -> Response<Bytes> {
    let body = ticket.body("The reply is waiting for a person's review.").to_string();
    let mut response =
        released(StatusCode::ACCEPTED, HeldResponse { content_type: "application/json".to_owned(), body });
    response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("5"));
    response
}

/// What a held reply was judged from, if it asks its client to make a call.
async fn requests_in(context: &Context, hold: &str) -> StoreResult<Option<Basis>> {
    let basis = Basis::load(&*context.services.store, hold).await?;
    let basis = basis.ok_or_else(|| StoreError::new("the held reply's content is no longer in the store"))?;
    let mut calls = basis.run.events.iter().skip(basis.from).filter_map(Event::as_call);
    Ok(calls.any(|call| call.is_requested()).then_some(basis))
}

/// Judges a reply again as of now, which also counts its calls.
async fn is_still_allowed(
    poll: &Context,
    hold: Hold,
    Basis { mut run, from, .. }: Basis,
    reservation: Reservation,
) -> bool {
    let mut reply = Run { events: run.events.split_off(from.min(run.events.len())), ..Run::default() };
    let services = &poll.services;
    let hold_id = hold.id.clone();
    let context = Context::resuming(services, "poll", &hold, run);
    if matches!(hold.held, Held::Reply { is_partial: true, .. }) {
        let is_held = |call: &Call| hold.covers.contains(&context.key_of(call, None).fingerprint);
        reply.events.retain(|event| event.as_call().is_none_or(|call| !call.left_to_client || is_held(call)));
    }
    let decoded = Decoded {
        context,
        id: services.ids.next("vrd"),
        at: services.now(),
        format: "",
        run: reply,
        unreadable: None,
    };
    let record = async {
        decoded
            .assess_with(reservation, Some(hold))
            .await
            .under_hold(hold_id)
            .record(KeepForApproval::Nothing)
            .await
    };
    matches!(services.background.carry(record).await.deliver(), Delivery::Allowed(_))
}
