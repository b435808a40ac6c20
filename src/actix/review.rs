//! The review pages in an actix application.

use actix_web::{HttpMessage, HttpRequest, HttpResponse, Scope, web};

use super::convert::{self, FromActix};
use crate::{
    gate::{ResponseBody, Reviewer},
    review::{MAX_BODY, Review},
};

/// Serves `review` under `path`. Add it with `App::service`.
pub fn review_scope(path: &str, review: Review) -> Scope {
    let answer = move |request: HttpRequest, body: web::Bytes| {
        let review = review.clone();
        let (mut parts, ()) = http::Request::new(()).into_parts();
        parts.method = request.method().as_str().parse().unwrap_or_default();
        parts.uri = request.uri().to_string().parse().unwrap_or_default();
        parts.headers = convert::headers(request.headers());
        request
            .extensions()
            .get::<Reviewer>()
            .into_iter()
            .for_each(|reviewer| drop(parts.extensions.insert(reviewer.clone())));
        async move {
            let response =
                review.answer(parts, body).await.map(|body| ResponseBody::<FromActix>::ours(body.into()));
            convert::restore(HttpResponse::Ok().finish().drop_body(), response, true)
        }
    };
    web::scope(path).app_data(web::PayloadConfig::new(MAX_BODY)).default_service(web::to(answer))
}
