//! Builds one run from every source of evidence. Copies of one call merge, and the most trusted wins.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use serde_json::Value;

use super::call_log::GatedCall;
use crate::{
    receipt::{self, Invalid, Keyring, Receipt},
    store::{Record, Scope},
    types::{Call, Code, Event, Finding, Identity, Run, Trust, json::Fields, text::clip},
};

/// Each signature costs about 50 µs to verify, and a client chooses how many it sends.
const MAX_SIGNED: usize = 1024;
const MAX_INVALID_LISTED: usize = 8;

pub(super) struct Sources<'a> {
    pub earlier: &'a [Arc<Record>],
    pub own: Vec<GatedCall>,
    pub history: &'a Run,
    /// Whether the calls that the history reports count for nothing, unless a receipt vouches for them.
    pub disowns_history: bool,
    pub response: Run,
}

pub(in crate::gate) struct Combined {
    pub run: Run,
    /// The first event of the reply.
    pub from: usize,
    /// One for each receipt that proves nothing.
    pub findings: Vec<Finding>,
    pub receipts: Vec<Receipt>,
    /// Signed receipts that the store does not have yet.
    pub first_seen: Vec<Record>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    History,
    Response,
    Unsigned,
}

struct Trusted {
    own: GatedCall,
    /// Whether it belongs to this request, and not to an earlier one.
    is_current: bool,
    is_new: bool,
    /// Where it stands among the events, once a copy has shown that.
    place: Option<usize>,
}

/// The recorded and signed calls.
struct Pool<'a> {
    keys: &'a Keyring,
    calls: Vec<Trusted>,
    by_id: HashMap<String, usize>,
    by_tool: HashMap<String, Vec<usize>>,
    /// A call has at most one copy in each source: a second is a second call.
    copied: HashSet<(Source, usize)>,
}

impl<'a> Pool<'a> {
    fn add(&mut self, own: GatedCall, is_current: bool, is_new: bool) {
        let revision = |own: &GatedCall| own.receipt.as_ref().map(Receipt::revision);
        let Some(kept) = self.by_id.get(&own.call.id).and_then(|at| self.calls.get_mut(*at)) else {
            self.by_id.insert(own.call.id.clone(), self.calls.len());
            self.by_tool.entry(own.call.tool.clone()).or_default().push(self.calls.len());
            return self.calls.push(Trusted { own, is_current, is_new, place: None });
        };
        kept.is_current |= is_current;
        if revision(&own) > revision(&kept.own) {
            let call = if own.call.trust >= kept.own.call.trust && !own.call.arguments.is_null() {
                own.call
            } else {
                Arc::new(Call { outcome: own.call.outcome, ..Call::clone(&kept.own.call) })
            };
            (kept.own, kept.is_new) = (GatedCall { call, receipt: own.receipt }, is_new);
        }
    }

    /// The trusted call that `copy` is a copy of. A receipt's hashes vouch for the values that the copy adds.
    fn original(&mut self, copy: &Call, source: Source) -> Option<&mut Trusted> {
        let namesakes = self.by_tool.get(&copy.tool)?;
        let hash = |value: &Value| self.keys.hash(&value.to_string()).unwrap_or_default();
        let input = std::cell::LazyCell::new(|| hash(&copy.arguments));
        let has_input = |trusted: &Trusted| {
            trusted.own.receipt.as_ref().is_some_and(|receipt| receipt.input_hash() == *input)
        };
        let is_original = |at: &&usize| {
            let is_alike = |trusted: &Trusted| {
                let is_same = has_input(trusted) || trusted.own.call.arguments == copy.arguments;
                is_same && (copy.result.is_some() || trusted.is_current)
                    || copy.arguments.is_null() && trusted.is_current
            };
            !self.copied.contains(&(source, **at)) && self.calls.get(**at).is_some_and(is_alike)
        };
        let at = *self.by_id.get(&copy.id).or_else(|| namesakes.iter().find(is_original))?;
        let trusted = self.calls.get_mut(at)?;
        if trusted.own.call.arguments.is_null() && has_input(trusted) {
            let output = trusted.own.receipt.as_ref().map(|receipt| receipt.as_json().text("output_hash"));
            let is_vouched = |content: &Value| {
                [content, content.at("result")].into_iter().any(|value| output == Some(&hash(value)))
            };
            let result = copy.result.clone().filter(|result| is_vouched(&result.content));
            let call = Arc::make_mut(&mut trusted.own.call);
            call.arguments = copy.arguments.clone();
            call.result = result.or(call.result.take());
        }
        self.copied.insert((source, at));
        Some(trusted)
    }

    fn new(keys: &'a Keyring, sources: &mut Sources<'_>) -> Self {
        let (by_id, by_tool, copied) = Default::default();
        let mut pool = Self { keys, calls: Vec::new(), by_id, by_tool, copied };
        let has_evidence = |run: &Run| !run.receipts.is_empty() || run.calls().next().is_some();
        let has_copies =
            !sources.own.is_empty() || has_evidence(sources.history) || has_evidence(&sources.response);
        for record in sources.earlier {
            let own = GatedCall { call: Arc::clone(&record.call), receipt: Some(record.receipt.clone()) };
            // With nothing to look up, a long conversation is not worth indexing.
            if has_copies {
                pool.add(own, false, false);
            } else {
                pool.calls.push(Trusted { own, is_current: false, is_new: false, place: None });
            }
        }
        for own in sources.own.drain(..) {
            pool.add(own, true, false);
        }
        pool
    }

    /// Adds the signed receipts of the request and the response, and returns the others.
    fn add_receipts(&mut self, sources: &Sources<'_>, identity: &Identity, now: Timestamp) -> Unproven {
        let mut unproven = Unproven::default();
        let mut signed = 0;
        let in_request = sources.history.receipts.iter().map(|receipt| (receipt, false));
        let in_response = sources.response.receipts.iter().map(|receipt| (receipt, true));
        for (value, is_current) in distinct(in_request.chain(in_response)) {
            let checked = receipt::read(value).and_then(|presented| {
                let kept = self
                    .by_id
                    .get(&presented.call.id)
                    .and_then(|at| self.calls.get(*at)?.own.receipt.as_ref());
                if !presented.signed {
                    unproven.unsigned.push((presented.call, is_current));
                } else if kept.is_none_or(|kept| kept.as_json() != value) {
                    signed += 1;
                    if signed > MAX_SIGNED {
                        return Err(Invalid::Malformed("comes after 1,024 other signed receipts"));
                    }
                    receipt::verify_signature(value, self.keys)?;
                    receipt::verify_binding(value, identity, now)?;
                    let call = Arc::new(Call { trust: Trust::Signed, ..presented.call });
                    self.add(
                        GatedCall { call, receipt: Some(Receipt::verified(value.clone())) },
                        is_current,
                        true,
                    );
                }
                Ok(())
            });
            if let Err(why) = checked
                && unproven.invalid.len() < MAX_INVALID_LISTED
            {
                unproven.invalid.push(invalid(value, &why));
            }
        }
        unproven
    }

    /// Adds a place for each event. That of a copy of a trusted call is left empty, for the original.
    fn place(&mut self, events: Vec<Event>, source: Source, places: &mut Vec<Option<Event>>) {
        for event in events {
            match event.as_call().and_then(|call| self.original(call, source)) {
                Some(original)
                    if original.is_current && source == Source::History || original.place.is_some() => {}
                Some(original) => {
                    original.place = Some(places.len());
                    places.push(None);
                }
                None => places.push(Some(event)),
            }
        }
    }
}

#[derive(Default)]
struct Unproven {
    /// The calls of receipts with no signature, each with whether it is the response's.
    unsigned: Vec<(Call, bool)>,
    invalid: Vec<Finding>,
}

pub(super) fn combine(
    mut sources: Sources<'_>,
    keys: &Keyring,
    identity: &Identity,
    now: Timestamp,
) -> Combined {
    let mut pool = Pool::new(keys, &mut sources);
    let Unproven { mut unsigned, invalid } = pool.add_receipts(&sources, identity, now);
    let tools = [sources.history.tools.clone(), sources.response.tools].concat();
    let (history, response) = join_results(sources.history.events.clone(), sources.response.events);
    let mut places = Vec::with_capacity(history.len() + response.len());
    pool.place(history, Source::History, &mut places);
    if sources.disowns_history {
        for event in places.iter_mut().flatten() {
            if let Event::Call(call) = event
                && call.trust == Trust::Reported
            {
                Arc::make_mut(call).trust = Trust::Disowned;
            }
        }
        for (call, _) in unsigned.iter_mut().filter(|(_, is_current)| !is_current) {
            call.trust = Trust::Disowned;
        }
    }
    let response_start = places.len();
    pool.place(response, Source::Response, &mut places);

    let placed = places.iter().flatten().filter_map(Event::as_call);
    let reported: HashSet<&str> =
        placed.filter(|call| call.result.is_some()).map(|call| call.id.as_str()).collect();
    unsigned.retain(|(call, _)| {
        (call.id.is_empty() || !reported.contains(call.id.as_str()))
            && pool.original(call, Source::Unsigned).is_none()
    });

    // A call that no message shows goes before the conversation, or if it is this request's, just before the reply.
    let mut before = Vec::new();
    let mut during = Vec::new();
    let mut add_unplaced = |call: Arc<Call>, is_current: bool| {
        if is_current { &mut during } else { &mut before }.push(Event::Call(call))
    };
    let scope = Scope::of(identity);
    let mut receipts = Vec::new();
    let mut first_seen = Vec::new();
    for Trusted { own: GatedCall { call, receipt }, is_current, is_new, place } in pool.calls {
        if is_new
            && scope.is_some()
            && let Some(receipt) = &receipt
        {
            first_seen.push(Record {
                scope: scope.clone(),
                receipt: receipt.clone(),
                call: Arc::clone(&call),
            });
        }
        receipts.extend(receipt);
        match place.and_then(|place| places.get_mut(place)) {
            Some(place) => *place = Some(Event::Call(call)),
            None => add_unplaced(call, is_current),
        }
    }
    for (call, is_current) in unsigned {
        add_unplaced(Arc::new(call), is_current);
    }

    // A response that repeats the conversation starts its reply after its own last user message.
    let last_user = places.iter().rposition(|place| matches!(place, Some(Event::User(_))));
    let reply = places.split_off(last_user.map_or(response_start, |user| response_start.max(user + 1)));
    let mut events = before;
    if last_user.is_none() {
        events.push(Event::User(String::new()));
    }
    events.extend(places.into_iter().flatten().chain(during));
    let from = events.len();
    events.extend(reply.into_iter().flatten());
    Combined { run: Run { events, tools, ..Run::default() }, from, findings: invalid, receipts, first_seen }
}

/// Leaves out each receipt that is a copy of one before it. Without an id, two alike are two calls.
pub(crate) fn distinct<'a, T>(
    receipts: impl Iterator<Item = (&'a Value, T)>,
) -> impl Iterator<Item = (&'a Value, T)> {
    let mut seen = HashSet::default();
    receipts.filter(move |(receipt, _)| {
        let ours = receipt.at("metadata").at("receipts");
        let marks = ["action_id", "input_hash", "status"].map(|field| receipt.text(field));
        // A forged copy must not displace the genuine receipt behind it.
        !receipt.has("action_id") || seen.insert((marks, ours.has("signature").then(|| receipt.to_string())))
    })
}

pub(crate) fn invalid(receipt: &Value, why: &Invalid) -> Finding {
    let named = receipt.any(&["tool_name", "tool"]).as_str().map(|tool| format!(" for `{}`", clip(tool, 80)));
    Finding::new(
        Code::InvalidReceipt,
        format!("a receipt{} is not accepted as evidence: {why}", named.unwrap_or_default()),
    )
    .advisory_if(true)
}

/// Gives each result in the response to the call that the history requested, and drops calls that both list.
fn join_results(mut history: Vec<Event>, mut response: Vec<Event>) -> (Vec<Event>, Vec<Event>) {
    if !response.iter().any(|event| event.as_call().is_some()) {
        return (history, response);
    }
    let calls = history.iter().enumerate().filter_map(|(at, event)| Some((event.as_call()?.id.clone(), at)));
    let requested: HashMap<String, usize> = calls.filter(|(id, _)| !id.is_empty()).collect();
    let mut moved = HashSet::default();
    for event in &mut response {
        let Event::Call(call) = event else { continue };
        let Some((at, Some(earlier))) =
            requested.get(&call.id).map(|at| (*at, history.get(*at).and_then(Event::as_call)))
        else {
            continue;
        };
        if call.result.is_some()
            && (call.tool.is_empty() || call.tool == earlier.tool && call.arguments == earlier.arguments)
        {
            *call = Arc::new(Call { result: call.result.clone(), outcome: None, ..Call::clone(earlier) });
            moved.insert(at);
        }
    }
    let mut places = 0..;
    history.retain(|_| places.next().is_some_and(|at| !moved.contains(&at)));
    (history, response)
}
