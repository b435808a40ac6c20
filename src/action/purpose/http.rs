//! What an HTTP or GraphQL request does.

use serde_json::Value;

pub(crate) use super::request::Request;
use super::{Purpose, name};
use crate::{
    action::SIGNS,
    lexicon::{Lexicon, Set},
    types::json::{self, Fields},
};

const METHODS: [&str; 6] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];

pub(super) fn is_method(text: &str) -> bool {
    METHODS.iter().any(|method| method.eq_ignore_ascii_case(text))
}

impl Request {
    /// The request that these arguments describe, if they name a method, or a URL with a body.
    pub(super) fn in_arguments(arguments: &Value) -> Option<Self> {
        let signs = &SIGNS.arguments;
        let request = if arguments.at("request").is_object() { arguments.at("request") } else { arguments };
        let url = signs.url.texts(request).next();
        let body = signs.body.fields(request).map(|(_, body)| body).find(|body| !body.is_null());
        let is_absolute = url.is_some_and(|url| url.starts_with("http"));
        let method = match signs.http_method.texts(request).find(|method| is_method(method)) {
            // `method: "get"` alone selects one of a tool's own operations.
            Some(method) if url.is_some() || METHODS.contains(&method) => method,
            None if is_absolute && body.is_some() => "POST",
            None if is_absolute => "GET",
            _ => return None,
        };
        Some(Self {
            method: method.to_ascii_uppercase(),
            url: url.unwrap_or_default().to_owned(),
            body: body.cloned().unwrap_or_default(),
        })
    }

    /// Empty for a relative URL.
    pub(crate) fn host(&self) -> &str {
        self.url.split_once("://").and_then(|(_, rest)| rest.split(['/', '?']).next()).unwrap_or_default()
    }

    /// The parts of the path that are names, last first.
    fn named_segments(&self) -> impl Iterator<Item = &str> {
        let without_host =
            self.url.split_once("://").map(|(_, rest)| rest.split_once('/').map_or("", |(_, path)| path));
        let path = without_host.unwrap_or(&self.url).split('?').next().unwrap_or_default();
        path.rsplit(['/', ':'])
            .filter(|segment| !segment.is_empty() && !segment.contains(|c: char| c.is_ascii_digit()))
    }
}

pub(crate) fn read(request: &Request, lexicon: &Lexicon) -> Purpose {
    let mut purpose =
        graphql(&json::as_text(&request.body), lexicon).unwrap_or_else(|| rest(request, lexicon));
    purpose.requests.push(request.clone());
    purpose
}

fn rest(request: &Request, lexicon: &Lexicon) -> Purpose {
    let mut segments = request.named_segments().map(|segment| segment.replace('.', "_"));
    let last = segments.next().unwrap_or_default();
    let parent = segments.next().unwrap_or_default();
    // `POST /orders/7/cancel` names its own verb; `POST /refunds` and `POST /check` create one.
    let own = name::read(&last, lexicon);
    let names_its_verb = !last.ends_with('s')
        && (own.writes(lexicon) || own.is_read(lexicon) && name::only_looks_up(&own.name));
    let operation = match request.method.as_str() {
        "POST" if last == "graphql" => "get".to_owned(),
        "POST" | "PUT" if names_its_verb && own.writes(lexicon) => format!("{last}_{parent}"),
        "POST" if names_its_verb => last.clone(),
        "POST" => format!("create_{last}"),
        "PUT" | "PATCH" => format!("update_{last}"),
        "DELETE" => format!("delete_{last}"),
        _ => format!("get_{last}"),
    };
    let mut purpose = name::read_imperative(&operation, lexicon);
    purpose.join(Purpose { kinds: Set::EMPTY, name: Vec::new(), ..name::read(&parent, lexicon) });
    name::add_resource(&mut purpose, &last, lexicon);
    purpose
}

/// The mutations in `text`, if it has any.
pub(super) fn graphql(text: &str, lexicon: &Lexicon) -> Option<Purpose> {
    let steps = SIGNS.patterns.mutation.groups(text).flatten().map(|field| {
        let step = name::read(field, lexicon);
        if step.writes(lexicon) { step } else { Purpose { kinds: lexicon.kinds.named("update"), ..step } }
    });
    steps.reduce(|mut whole, step| {
        whole.join(step);
        whole
    })
}
