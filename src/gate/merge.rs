//! Builds one run from every source of evidence. Copies of one call merge, and the most trusted wins.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use serde_json::Value;

use crate::{
    receipt::{self, Invalid, Keyring, Presented, Receipt},
    store::{Record, Scope},
    types::{Call, Code, Event, Finding, Identity, Run, Trust, json::Fields, text::clip},
};

/// Each signature costs about 50 µs to verify, and a client chooses how many it sends.
const MAX_SIGNED: usize = 1024;
const MAX_INVALID_LISTED: usize = 8;

/// A call that passed through this request's call gate. One that was refused has no receipt.
#[derive(Clone, Debug)]
pub(super) struct Own {
    pub call: Arc<Call>,
    pub receipt: Option<Receipt>,
}

pub(super) struct Sources<'a> {
    pub earlier: &'a [Arc<Record>],
    pub own: Vec<Own>,
    pub history: &'a Run,
    pub response: Run,
}

pub(super) struct Combined {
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
    own: Own,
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

impl Pool<'_> {
    fn add(&mut self, own: Own, is_current: bool, is_new: bool) {
        let revision = |own: &Own| own.receipt.as_ref().map(Receipt::revision);
        let Some(kept) = self.by_id.get(&own.call.id).and_then(|at| self.calls.get_mut(*at)) else {
            self.by_id.insert(own.call.id.clone(), self.calls.len());
            self.by_tool.entry(own.call.tool.clone()).or_default().push(self.calls.len());
            return self.calls.push(Trusted { own, is_current, is_new, place: None });
        };
        kept.is_current |= is_current;
        if revision(&own) > revision(&kept.own) {
            let call = match own.call.trust >= kept.own.call.trust && !own.call.arguments.is_null() {
                true => own.call,
                false => Arc::new(Call { outcome: own.call.outcome, ..Call::clone(&kept.own.call) }),
            };
            (kept.own, kept.is_new) = (Own { call, receipt: own.receipt }, is_new);
        }
    }

    /// The trusted call that `copy` is a copy of. A receipt's hashes vouch for the values that the copy adds.
    fn original(&mut self, copy: &Call, source: Source) -> Option<&mut Trusted> {
        let namesakes = self.by_tool.get(&copy.tool)?;
        let hash = |value: &Value| self.keys.hash(&value.to_string()).unwrap_or_default();
        let input = hash(&copy.arguments);
        let has_input = |trusted: &Trusted| {
            trusted.own.receipt.as_ref().is_some_and(|receipt| receipt.as_json().text("input_hash") == input)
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
}

pub(super) fn combine(sources: Sources<'_>, keys: &Keyring, identity: &Identity, now: Timestamp) -> Combined {
    let mut pool = Pool {
        keys,
        calls: Vec::new(),
        by_id: HashMap::default(),
        by_tool: HashMap::default(),
        copied: HashSet::default(),
    };
    for record in sources.earlier {
        pool.add(Own { call: Arc::clone(&record.call), receipt: Some(record.receipt.clone()) }, false, false);
    }
    sources.own.into_iter().for_each(|own| pool.add(own, true, false));

    let (mut findings, mut unsigned, mut signed) = (Vec::new(), Vec::new(), 0);
    let in_request = sources.history.receipts.iter().map(|receipt| (receipt, false));
    for (value, is_current) in
        distinct(in_request.chain(sources.response.receipts.iter().map(|receipt| (receipt, true))))
    {
        let checked = receipt::read(value).and_then(|Presented { call, signed: is_signed }| {
            let kept = pool.by_id.get(&call.id).and_then(|at| pool.calls.get(*at)?.own.receipt.as_ref());
            if !is_signed {
                unsigned.push((call, is_current));
            } else if kept.is_none_or(|kept| kept.as_json() != value) {
                signed += 1;
                (signed <= MAX_SIGNED)
                    .then_some(())
                    .ok_or(Invalid::Malformed("comes after 1,024 other signed receipts"))?;
                receipt::verify_signature(value, keys)?;
                receipt::verify_binding(value, identity, now)?;
                let call = Arc::new(Call { trust: Trust::Signed, ..call });
                pool.add(Own { call, receipt: Some(Receipt::verified(value.clone())) }, is_current, true);
            }
            Ok(())
        });
        findings.extend(
            checked.err().filter(|_| findings.len() < MAX_INVALID_LISTED).map(|why| invalid(value, &why)),
        );
    }

    let tools = [sources.history.tools.clone(), sources.response.tools].concat();
    let (history, response) = join_results(sources.history.events.clone(), sources.response.events);
    // Each place holds an event, or is kept for a trusted call.
    let mut places: Vec<Option<Event>> = Vec::with_capacity(history.len() + response.len());
    let mut from = 0;
    for (source, events) in [(Source::History, history), (Source::Response, response)] {
        from = places.len();
        for event in events {
            let original = match &event {
                Event::Call(call) => pool.original(call, source),
                _ => None,
            };
            match original {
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
    let reported: HashSet<&str> = places
        .iter()
        .flatten()
        .filter_map(Event::as_call)
        .filter(|call| call.result.is_some())
        .map(|call| call.id.as_str())
        .collect();
    unsigned.retain(|(call, _)| {
        (call.id.is_empty() || !reported.contains(call.id.as_str()))
            && pool.original(call, Source::Unsigned).is_none()
    });

    let (mut before, mut during) = (Vec::new(), Vec::new());
    let mut loose = |call: Arc<Call>, is_current: bool| {
        if is_current { &mut during } else { &mut before }.push(Event::Call(call))
    };
    let (mut receipts, mut first_seen) = (Vec::new(), Vec::new());
    for Trusted { own: Own { call, receipt }, is_current, is_new, place } in pool.calls {
        let scope = Scope::of(identity).filter(|_| is_new);
        first_seen.extend(scope.zip(receipt.as_ref()).map(|(scope, receipt)| Record {
            scope: Some(scope),
            receipt: receipt.clone(),
            call: Arc::clone(&call),
        }));
        receipts.extend(receipt);
        match place.and_then(|place| places.get_mut(place)) {
            Some(place) => *place = Some(Event::Call(call)),
            None => loose(call, is_current),
        }
    }
    unsigned.into_iter().for_each(|(call, is_current)| loose(Arc::new(call), is_current));

    // A response that repeats the conversation starts its reply after its own last user message.
    let last_user = places.iter().rposition(|place| matches!(place, Some(Event::User(_))));
    let reply = places.split_off(last_user.map_or(from, |user| from.max(user + 1)));
    let mut events = before;
    events.extend(last_user.is_none().then(|| Event::User(String::new())));
    events.extend(places.into_iter().flatten().chain(during));
    let from = events.len();
    events.extend(reply.into_iter().flatten());
    Combined { run: Run { events, tools, ..Run::default() }, from, findings, receipts, first_seen }
}

/// Leaves out each receipt that is a copy of one before it. Without an id, two alike are two calls.
pub(super) fn distinct<'a, T>(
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

pub(super) fn invalid(receipt: &Value, why: &Invalid) -> Finding {
    let named = receipt.any(&["tool_name", "tool"]).as_str().map(|tool| format!(" for `{}`", clip(tool, 80)));
    Finding::new(
        Code::InvalidReceipt,
        format!("a receipt{} proves nothing: {why}", named.unwrap_or_default()),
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
