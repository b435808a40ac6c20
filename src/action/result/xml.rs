//! XML and HTML as data, so that they are read like JSON.

use quick_xml::{
    Reader,
    events::{BytesStart, Event},
};
use serde_json::{Map, Value};

/// What lies deeper is not about the call.
const MAX_DEPTH: usize = 32;

#[derive(Default)]
struct Element {
    name: String,
    fields: Map<String, Value>,
    text: String,
}

impl Element {
    fn new(tag: &BytesStart<'_>) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let attributes =
            tag.html_attributes().flatten().filter(|own| own.key.as_namespace_binding().is_none());
        let fields = attributes.map(|own| (text(own.key.local_name().as_ref()), text(&own.value).into()));
        Self { name: text(tag.local_name().as_ref()), fields: fields.collect(), text: String::new() }
    }

    fn add(&mut self, mut child: Self) {
        let text = child.text.trim();
        let value = if !text.is_empty() && child.fields.values().all(Value::is_string) {
            text.into()
        } else if child.fields.len() == 1 && child.fields.contains_key("value") {
            // FHIR writes `<severity value="error"/>`.
            child.fields.remove("value").unwrap_or_default()
        } else {
            child.fields.into()
        };
        match self.fields.get_mut(&child.name) {
            Some(Value::Array(namesakes)) => namesakes.push(value),
            Some(first) => *first = Value::Array(vec![first.take(), value]),
            None => drop(self.fields.insert(child.name, value)),
        }
    }
}

/// An object with the root element as its field. A document that is cut off or malformed is read up to there.
pub(super) fn parse(text: &str) -> Value {
    let mut reader = Reader::from_str(text);
    let mut open = vec![Element::default()];
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().check_end_names = false;
    while let Ok(event) = reader.read_event() {
        match (event, open.last_mut()) {
            (Event::Eof, _) | (_, None) => break,
            (Event::Start(tag), _) => open.push(Element::new(&tag)),
            (Event::End(_), _) => close_last(&mut open),
            (Event::Text(text), Some(element)) => element.text += &String::from_utf8_lossy(&text),
            (Event::CData(text), Some(element)) => element.text += &String::from_utf8_lossy(&text),
            _ => {}
        }
        if open.len() > MAX_DEPTH {
            break;
        }
    }
    while open.len() > 1 {
        close_last(&mut open);
    }
    open.pop().unwrap_or_default().fields.into()
}

fn close_last(open: &mut Vec<Element>) {
    if open.len() > 1
        && let Some(child) = open.pop()
        && let Some(parent) = open.last_mut()
    {
        parent.add(child);
    }
}
