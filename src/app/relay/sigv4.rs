//! AWS signatures cover the host, so one that was made for the gate is made again for the upstream.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningInstructions, SigningSettings, sign},
    sign::v4::SigningParams,
};
use axum::body::{Body, to_bytes};
use http::{HeaderMap, Request, header, request::Parts};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use crate::ledger::chain::digest;

/// AWS refuses an older signature too.
const MAX_AGE: Duration = Duration::from_secs(15 * 60);
/// The signer writes these itself.
const OF_THE_SIGNATURE: [&str; 4] =
    ["authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256"];

/// The keys in `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY` and `AWS_SESSION_TOKEN`.
pub(crate) fn keys_from_environment() -> Option<Credentials> {
    let read = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let id = read("AWS_ACCESS_KEY_ID")?;
    let secret = read("AWS_SECRET_ACCESS_KEY")?;
    Some(Credentials::new(id, secret, read("AWS_SESSION_TOKEN"), None, "environment"))
}

/// Signs for a client that has shown that it holds the same keys. For any other, the gate would lend them out.
#[derive(Clone)]
pub(crate) struct Signer {
    keys: Credentials,
    region: String,
    service: String,
}

/// A field of the `Authorization` header, such as `Credential`.
fn field<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let fields = headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("AWS4-HMAC-SHA256 ")?;
    fields.split(',').find_map(|field| field.trim().strip_prefix(name)?.strip_prefix('='))
}

impl Signer {
    /// `None` unless the request says that it is signed with `keys`.
    pub(crate) fn named_in(headers: &HeaderMap, keys: &Credentials) -> Option<Self> {
        let scope: Vec<&str> = field(headers, "Credential")?.split('/').collect();
        let [id, _, region, service, _] = scope.as_slice() else { return None };
        (*id == keys.access_key_id()).then(|| Self {
            keys: keys.clone(),
            region: (*region).to_owned(),
            service: (*service).to_owned(),
        })
    }

    /// Whether the request's own signature is right, and recent.
    pub(crate) fn verifies(&self, request: &Parts, body: &[u8]) -> bool {
        let verify = || {
            let stated = request.headers.get("x-amz-date")?.to_str().ok()?;
            let time = TimeZone::UTC.to_timestamp(DateTime::strptime("%Y%m%dT%H%M%SZ", stated).ok()?).ok()?;
            let age = Timestamp::now().duration_since(time).unsigned_abs();
            let names: Vec<&str> = field(&request.headers, "SignedHeaders")?.split(';').collect();
            let (_, expected) =
                self.signature(request, |name| names.contains(&name), body, time.try_into().ok()?)?;
            // Comparing digests takes no time that depends on the secret.
            Some(age < MAX_AGE && digest(&expected) == digest(field(&request.headers, "Signature")?))
        };
        verify() == Some(true)
    }

    pub(super) async fn sign(&self, request: Request<Body>) -> Option<Request<Body>> {
        let (mut parts, body) = request.into_parts();
        // It has been read within the limit already.
        let body = to_bytes(body, usize::MAX).await.ok()?;
        for name in OF_THE_SIGNATURE {
            parts.headers.remove(name);
        }
        let is_signed = |name: &str| name == "content-type" || name.starts_with("x-amz");
        let (instructions, _) = self.signature(&parts, is_signed, &body, SystemTime::now())?;
        let mut request = Request::from_parts(parts, Body::from(body));
        instructions.apply_to_request_http1x(&mut request);
        Some(request)
    }

    fn signature(
        &self,
        request: &Parts,
        is_signed: impl Fn(&str) -> bool,
        body: &[u8],
        time: SystemTime,
    ) -> Option<(SigningInstructions, String)> {
        let identity = self.keys.clone().into();
        let mut settings = SigningSettings::default();
        settings.excluded_headers = None;
        let parameters =
            SigningParams::builder().identity(&identity).region(&self.region).name(&self.service);
        let parameters = parameters.time(time).settings(settings).build().ok()?.into();
        let signed = request.headers.iter().filter(|(name, _)| is_signed(name.as_str()));
        let headers: Vec<(&str, &str)> =
            signed.map(|(name, value)| Some((name.as_str(), value.to_str().ok()?))).collect::<Option<_>>()?;
        // The signer takes the host from the URL if no header has it, and panics if neither has.
        (request.uri.authority().is_some() || headers.iter().any(|(name, _)| *name == "host"))
            .then_some(())?;
        let signable = SignableRequest::new(
            request.method.as_str(),
            request.uri.to_string(),
            headers.into_iter(),
            SignableBody::Bytes(body),
        );
        Some(sign(signable.ok()?, &parameters).ok()?.into_parts())
    }
}
