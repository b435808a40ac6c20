//! A support agent's long conversation, as its client sends it on each turn.

use serde_json::{Value, json};

const VERBS: [&str; 5] = ["get", "list", "create", "update", "cancel"];
const THINGS: [&str; 8] =
    ["order", "refund", "invoice", "shipment", "ticket", "subscription", "coupon", "address"];
const POLICY: &str = "Confirm who the customer is before you change anything. Quote amounts in the currency of the order. \
    A refund goes back to the card that paid, within 30 days of delivery. Hand a complaint about safety to a person. ";

/// Forty definitions, about 30 KB in all.
fn tools() -> Value {
    let tool = |verb: &str, thing: &str| {
        let field = |kind: &str, about: &str| json!({ "type": kind, "description": format!("{about} of the {thing}.") });
        let properties = json!({
            "id": field("string", "The identifier, as an earlier call returned it,"),
            "customer_id": field("string", "The signed-in customer who is the owner"),
            "amount": field("number", "The sum in major units, in the currency"),
            "note": field("string", "Free text that is kept in the history"),
        });
        let description = format!(
            "{verb} one {thing} in the shop's back office. It needs the customer to have been identified, and it answers \
             with the {thing} as it then stands, or with an error that says what to change."
        );
        json!({ "type": "function", "function": { "name": format!("{verb}_{thing}"), "description": description,
            "parameters": { "type": "object", "properties": properties, "required": ["id"] } } })
    };
    VERBS.iter().flat_map(|verb| THINGS.map(|thing| tool(verb, thing))).collect()
}

fn exchange(id: String, tool: &str, arguments: &Value, result: &Value) -> [Value; 2] {
    let function = json!({ "name": tool, "arguments": arguments.to_string() });
    [
        json!({ "role": "assistant", "content": null, "tool_calls": [{ "id": id, "type": "function", "function": function }] }),
        json!({ "role": "tool", "tool_call_id": id, "content": result.to_string() }),
    ]
}

/// A request, a look-up of about 2 KB, and in every third turn a write.
fn turn(conversation: u64, number: u64) -> Vec<Value> {
    let order = format!("B-{conversation}{number:03}");
    let item = |place: u64| {
        json!({ "sku": format!("SKU-{}", 7919 * (number + 1) + place), "name": "Brass floor lamp with a linen shade",
            "quantity": 1 + place % 3, "price": 12.5 + (number * 7 + place) as f64, "warehouse": "north",
            "note": "Packed upright in a double-walled box, and left with a neighbour at the customer's wish." })
    };
    let record = json!({ "id": order, "status": "delivered", "placed": "2026-11-03T09:41:00Z", "currency": "USD",
        "items": (0..10).map(item).collect::<Vec<_>>() });
    let question =
        format!("Could you look at order {order} for me? I am not sure that everything in it has arrived.");
    let mut messages = vec![json!({ "role": "user", "content": question })];
    messages.extend(exchange(format!("read_{number}"), "get_order", &json!({ "id": order }), &record));
    if number.is_multiple_of(3) {
        let arguments =
            json!({ "id": order, "note": "The customer asked whether the delivery was complete." });
        let ticket = json!({ "id": format!("T-{number}"), "status": "created" });
        messages.extend(exchange(format!("write_{number}"), "create_ticket", &arguments, &ticket));
    }
    messages
}

/// The requests of one conversation, each a turn longer than the one before.
pub(crate) struct Conversation {
    request: Value,
}

impl Conversation {
    /// One that has gone on for about this many bytes. Each `number` gives another.
    pub(crate) fn new(number: u64, bytes: usize) -> Self {
        let system = json!({ "role": "system", "content": POLICY.repeat(16) });
        let request = json!({ "model": "gpt-4.1", "messages": [system], "tools": tools() });
        let mut length = request.to_string().len();
        let mut conversation = Self { request };
        for place in 0.. {
            if length >= bytes {
                break;
            }
            let mut messages = turn(number, place);
            messages.push(json!({ "role": "assistant", "content": super::reply(super::NO_CLAIM) }));
            length += json!(messages).to_string().len();
            conversation.add(messages);
        }
        conversation
    }

    /// The next request. The reply with two claims is true of it.
    pub(crate) fn next_request(&mut self, is_streamed: bool) -> String {
        self.add(super::messages().as_array().cloned().unwrap_or_default());
        if let Some(fields) = self.request.as_object_mut() {
            fields.insert("stream".to_owned(), is_streamed.into());
        }
        let request = self.request.to_string();
        self.add(vec![json!({ "role": "assistant", "content": super::reply(super::CLAIMS) })]);
        request
    }

    fn add(&mut self, messages: Vec<Value>) {
        if let Some(Value::Array(history)) = self.request.get_mut("messages") {
            history.extend(messages);
        }
    }
}

/// The reply with two claims as an OpenAI stream, a word an event.
pub(crate) fn stream() -> String {
    let event = |delta: Value, finish: Value| {
        let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish });
        let chunk = json!({ "id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1_798_000_000,
            "model": "gpt-4.1", "choices": [choice] });
        format!("data: {chunk}\n\n")
    };
    let reply = super::reply(super::CLAIMS);
    let words = reply.split_inclusive(' ').map(|word| event(json!({ "content": word }), Value::Null));
    words.chain([event(json!({}), "stop".into()), "data: [DONE]\n\n".to_owned()]).collect()
}
