//! Posts JSON to an agent or a model. Nothing is ever sent twice.

use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Limited};
use hyper_rustls::HttpsConnector;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use serde_json::Value;

use crate::{
    sink::https,
    types::{ConfigError, text},
};

const MAX_BODY: usize = 8 << 20;

pub(crate) struct Poster {
    pub url: Uri,
    pub timeout: Duration,
    headers: HeaderMap,
    client: Client<HttpsConnector<https::Connector>, String>,
}

impl Poster {
    pub(crate) fn new(url: &str, mut headers: HeaderMap, timeout: Duration) -> Result<Self, ConfigError> {
        let fault = |cause: &dyn std::fmt::Display| ConfigError::new("the endpoint", cause);
        let url =
            url.trim().parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.ok_or_else(|| fault(&"expected a URL that starts with http:// or https://"))?;
        if url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
            return Err(fault(&"give credentials as a header or a key, not in the URL"));
        }
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let connector = https::tls().map_err(|error| fault(&error))?.wrap_connector(https::Connector);
        let client = Client::builder(TokioExecutor::new())
            .retry_canceled_requests(false)
            .pool_max_idle_per_host(0)
            .build(connector);
        Ok(Self { url, timeout, headers, client })
    }

    pub(crate) async fn post(&self, body: &Value) -> Result<Response<String>, String> {
        self.send(Method::POST, Some(body)).await
    }

    pub(crate) async fn send(
        &self,
        method: Method,
        body: Option<&Value>,
    ) -> Result<Response<String>, String> {
        let request = Request::builder().method(method).uri(&self.url);
        let mut request = request
            .body(body.map(Value::to_string).unwrap_or_default())
            .map_err(|error| error.to_string())?;
        request.headers_mut().clone_from(&self.headers);
        https::add_proxy_credentials(&mut request);
        let exchange = async {
            let (head, body) =
                self.client.request(request).await.map_err(|error| https::causes(&error))?.into_parts();
            let read = Limited::new(body, MAX_BODY).collect().await;
            let bytes = read.map_err(|error| format!("its answer cannot be read: {error}"))?.to_bytes();
            Ok(Response::from_parts(head, text::decode(&bytes)?.into_owned()))
        };
        let answer = tokio::time::timeout(self.timeout, exchange).await;
        answer.map_err(|_| format!("no answer within {} ms", self.timeout.as_millis()))?
    }
}
