//! actix has its own bodies, and an older `http`.

use std::{
    error::Error,
    pin::Pin,
    task::{Context, Poll, ready},
};

use actix_web::{
    HttpResponse,
    body::{BodySize, BoxBody, MessageBody},
    dev::Payload,
    error::PayloadError,
    http::{StatusCode, header},
};
use bytes::Bytes;
use futures_core::Stream;
use http_body::{Body, Frame, SizeHint};

pub(super) fn headers(from: &header::HeaderMap) -> http::HeaderMap {
    let convert = |(name, value): (&header::HeaderName, &header::HeaderValue)| {
        Some((
            http::HeaderName::from_bytes(name.as_ref()).ok()?,
            http::HeaderValue::from_bytes(value.as_bytes()).ok()?,
        ))
    };
    from.iter().filter_map(convert).collect()
}

/// The response as the gate reads it, and the head that [`restore`] writes back into.
pub(super) fn split(response: HttpResponse) -> (HttpResponse<()>, http::Response<FromActix>) {
    let (head, body) = response.into_parts();
    let mut converted = http::Response::new(FromActix(body));
    *converted.status_mut() = http::StatusCode::from_u16(head.status().as_u16()).unwrap_or_default();
    *converted.headers_mut() = headers(head.headers());
    (head, converted)
}

pub(super) fn restore<B>(
    mut head: HttpResponse<()>,
    response: http::Response<B>,
    has_body: bool,
) -> HttpResponse
where
    B: Body<Data = Bytes, Error = Box<dyn Error>> + 'static,
{
    let (parts, body) = response.into_parts();
    *head.status_mut() = StatusCode::from_u16(parts.status.as_u16()).unwrap_or_default();
    head.headers_mut().clear();
    for (name, value) in &parts.headers {
        if let (Ok(name), Ok(value)) =
            (header::HeaderName::from_bytes(name.as_ref()), header::HeaderValue::from_bytes(value.as_bytes()))
        {
            head.headers_mut().append(name, value);
        }
    }
    head.set_body(if has_body {
        BoxBody::new(ToActix(Box::pin(body)))
    } else {
        BoxBody::new(actix_web::body::None::new())
    })
}

pub(super) struct FromActix(BoxBody);

impl FromActix {
    /// actix tells an absent body from an empty one.
    pub(super) fn is_present(&self) -> bool {
        self.0.size() != BodySize::None
    }
}

impl Body for FromActix {
    type Data = Bytes;
    type Error = Box<dyn Error>;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Pin::new(&mut self.0).poll_next(cx).map_ok(Frame::data)
    }

    fn size_hint(&self) -> SizeHint {
        match self.0.size() {
            BodySize::None => SizeHint::with_exact(0),
            BodySize::Sized(length) => SizeHint::with_exact(length),
            BodySize::Stream => SizeHint::default(),
        }
    }
}

pub(super) struct FromPayload(pub Payload);

impl Body for FromPayload {
    type Data = Bytes;
    type Error = PayloadError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, PayloadError>>> {
        Pin::new(&mut self.0).poll_next(cx).map_ok(Frame::data)
    }

    fn is_end_stream(&self) -> bool {
        matches!(self.0, Payload::None)
    }
}

/// An `http` body as an actix payload or response body.
pub(super) struct ToActix<B>(pub Pin<Box<B>>);

impl<B: Body<Data = Bytes>> Stream for ToActix<B> {
    type Item = Result<Bytes, B::Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let frame = ready!(self.0.as_mut().poll_frame(cx));
        Poll::Ready(frame.and_then(|frame| frame.map(|frame| frame.into_data().ok()).transpose()))
    }
}

impl<B: Body<Data = Bytes, Error = Box<dyn Error>>> MessageBody for ToActix<B> {
    type Error = Box<dyn Error>;

    fn size(&self) -> BodySize {
        self.0.size_hint().exact().map_or(BodySize::Stream, BodySize::Sized)
    }

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes, Self::Error>>> {
        Stream::poll_next(self, cx)
    }
}
