//! What all pages share: the request of somebody who has signed in, and the frame around the answer.

use std::fmt::Display;

use askama::Template;
use http::{HeaderValue, Response, StatusCode, header, request::Parts};

use crate::{
    gate::{Gate, Reviewer},
    review::{
        access::Viewer,
        auth,
        message::{Params, param, respond},
    },
    types::text::capitalised,
};

/// How many rows a list shows.
pub(super) const ROWS: usize = 50;

/// The request of a reviewer who has signed in.
pub(super) struct PageContext<'a> {
    pub gate: &'a Gate,
    pub request: &'a Parts,
    pub query: Params,
    pub form: Params,
    pub reviewer: Reviewer,
}

/// What the header of every page shows.
#[derive(Clone, Default)]
pub(super) struct Frame {
    pub page: &'static str,
    pub reviewer: String,
    pub roles: String,
    pub can_sign_out: bool,
    pub form_token: String,
    pub error: String,
    /// A reason that could not be stored, for its writer to copy.
    pub typed: String,
}

#[derive(Template)]
#[template(path = "failure.html")]
struct Failure {
    frame: Frame,
}

impl PageContext<'_> {
    pub(super) fn viewer(&self) -> Viewer<'_> {
        Viewer::Reviewer(&self.reviewer)
    }

    pub(super) fn frame(&self, page: &'static str) -> Frame {
        Frame {
            page,
            reviewer: self.reviewer.id.clone(),
            roles: self.reviewer.roles.join(", "),
            can_sign_out: self.request.extensions.get::<Reviewer>().is_none(),
            form_token: auth::form_token(self.gate, &self.reviewer),
            ..Frame::default()
        }
    }

    pub(super) fn get(&self, name: &str) -> &str {
        param(&self.query, name)
    }

    /// Whether the query has a value for any of `names`.
    pub(super) fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| !self.get(name).is_empty())
    }

    /// A link to this page, with `name` set to `value`, or without it if that is empty.
    pub(super) fn link(&self, name: &str, value: &str) -> String {
        let others = self
            .query
            .iter()
            .filter(|(key, _)| *key != name)
            .map(|(key, value)| (key.as_str(), value.as_str()));
        let mut pairs: Vec<_> =
            others.chain([(name, value)]).filter(|(_, value)| !value.is_empty()).collect();
        pairs.sort_unstable();
        query(pairs)
    }

    /// A link to a hold or a verdict, which knows its way back to this list.
    pub(super) fn link_to(&self, name: &str, id: &str) -> String {
        query([(name, id), ("back", self.request.uri.query().unwrap_or("page=queue"))])
    }

    /// Only a query, so that it cannot lead off the site.
    pub(super) fn way_back(&self, usual: &str) -> String {
        format!("?{}", self.query.get("back").map_or(usual, String::as_str))
    }
}

pub(super) fn query<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    format!("?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
}

pub(super) fn html(status: StatusCode, page: &impl Template) -> Response<String> {
    respond(status, "text/html; charset=utf-8", page.render().unwrap_or_default())
}

pub(super) fn failure(status: StatusCode, frame: Frame, cause: impl Display) -> Response<String> {
    html(status, &Failure { frame: Frame { error: sentence(cause), ..frame } })
}

pub(super) fn with_cookies(
    mut response: Response<String>,
    cookies: impl IntoIterator<Item = Option<HeaderValue>>,
) -> Response<String> {
    for cookie in cookies.into_iter().flatten() {
        response.headers_mut().append(header::SET_COOKIE, cookie);
    }
    response
}

pub(super) fn redirect(
    location: &str,
    cookies: impl IntoIterator<Item = Option<HeaderValue>>,
) -> Response<String> {
    let mut response = respond(StatusCode::SEE_OTHER, "text/plain", String::new());
    response
        .headers_mut()
        .extend(HeaderValue::try_from(location).ok().map(|value| (header::LOCATION, value)));
    with_cookies(response, cookies)
}

pub(super) fn sentence(cause: impl Display) -> String {
    capitalised(&format!("{cause}."))
}

pub(super) fn minute(time: &impl ToString) -> String {
    format!("{} UTC", time.to_string().get(..16).unwrap_or_default().replace('T', " "))
}
