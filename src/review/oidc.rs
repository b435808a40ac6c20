//! Signing in through an OpenID Connect provider: the authorization code flow, with PKCE.
//!
//! Its state, nonce and verifier are keyed hashes of a secret in the browser's cookie, so any replica can
//! finish it.

use std::{io, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use openidconnect::{
    AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet,
    HttpRequest, HttpResponse, IssuerUrl, Nonce, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
    TokenResponse,
    core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata},
};
use serde_json::Value;

use crate::{
    gate::{Gate, IdentityProvider, Reviewer},
    sink::https,
    types::json::{Fields, strings},
};

const ANSWER_TIME: Duration = Duration::from_secs(10);
const MAX_ANSWER: usize = 1 << 20;

type Discovered = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// One browser's sign-in.
pub(super) struct Attempt<'a> {
    pub gate: &'a Gate,
    pub provider: &'a IdentityProvider,
    pub secret: &'a str,
}

fn causes(error: impl std::error::Error + 'static) -> String {
    https::causes(&error)
}

/// It follows no redirect.
async fn send(request: HttpRequest) -> io::Result<HttpResponse> {
    if !https::is_confidential(request.uri()) {
        return Err(io::Error::other(format!("{} is not an https:// URL", request.uri())));
    }
    let connector = https::tls().map_err(io::Error::other)?.wrap_connector(https::Connector);
    let mut request = request.map(|body| Full::new(bytes::Bytes::from(body)));
    https::add_proxy_credentials(&mut request);
    let exchange = async {
        let response = Client::builder(TokioExecutor::new()).build(connector).request(request).await;
        let (head, body) = response.map_err(|error| io::Error::other(causes(error)))?.into_parts();
        let body = Limited::new(body, MAX_ANSWER).collect().await.map_err(io::Error::other)?;
        Ok(HttpResponse::from_parts(head, body.to_bytes().into()))
    };
    tokio::time::timeout(ANSWER_TIME, exchange).await?
}

impl Attempt<'_> {
    fn derived(&self, purpose: &str) -> String {
        self.gate.store().keyed_hash(&format!("oidc {purpose} {}", self.secret))
    }

    pub(super) fn state(&self) -> String {
        self.derived("state")
    }

    /// Asked afresh each time, since a provider changes its keys without notice.
    async fn discover(&self) -> Result<Discovered, String> {
        let IdentityProvider { issuer, client_id, client_secret, .. } = self.provider;
        let issuer = IssuerUrl::new(issuer.clone()).map_err(causes)?;
        let metadata = CoreProviderMetadata::discover_async(issuer, &send).await.map_err(causes)?;
        let redirect =
            RedirectUrl::new(self.gate.review_url().unwrap_or_default().to_owned()).map_err(causes)?;
        let id = ClientId::new(client_id.clone());
        let secret = client_secret.clone().map(ClientSecret::new);
        Ok(CoreClient::from_provider_metadata(metadata, id, secret).set_redirect_uri(redirect))
    }

    /// Where the browser goes to sign in.
    pub(super) async fn start(&self) -> Result<String, String> {
        let state = CsrfToken::new(self.state());
        let nonce = Nonce::new(self.derived("nonce"));
        let verifier = PkceCodeVerifier::new(self.derived("verifier"));
        let client = self.discover().await?;
        let (url, ..) = client
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, || state, || nonce)
            .add_scopes(self.provider.scopes.iter().cloned().map(Scope::new))
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&verifier))
            .url();
        Ok(url.into())
    }

    /// Trades the provider's code for the claims of a verified ID token.
    pub(super) async fn finish(&self, code: &str) -> Result<Value, String> {
        let client = self.discover().await?;
        let request = client.exchange_code(AuthorizationCode::new(code.to_owned())).map_err(causes)?;
        let request = request.set_pkce_verifier(PkceCodeVerifier::new(self.derived("verifier")));
        let tokens = request.request_async(&send).await.map_err(causes)?;
        let token = tokens.id_token().ok_or("the provider sent no ID token")?;
        token.claims(&client.id_token_verifier(), &Nonce::new(self.derived("nonce"))).map_err(causes)?;
        // The crate gives only the standard claims, and groups are not among them.
        let payload = BASE64_URL_SAFE_NO_PAD.decode(token.to_string().split('.').nth(1).unwrap_or_default());
        serde_json::from_slice(&payload.map_err(causes)?).map_err(causes)
    }
}

/// The reviewer that an ID token's claims make, or why they make none.
pub(super) fn reviewer(provider: &IdentityProvider, claims: &Value) -> Result<Reviewer, String> {
    let claim = |name: &str| if name.starts_with('/') { claims.pointer(name) } else { claims.get(name) };
    let id = claim(&provider.id_claim).and_then(Value::as_str).filter(|id| !id.trim().is_empty());
    let id = id.ok_or_else(|| format!("your provider sent no `{}` claim", provider.id_claim))?;
    let verified = claims.at("email_verified");
    if provider.id_claim == "email" && (verified == false || verified == "false") {
        return Err("your provider has not verified your address".to_owned());
    }
    let groups = claim(&provider.groups_claim).map(strings).unwrap_or_default();
    let roles = provider
        .roles
        .iter()
        .filter(|(_, allowed)| allowed.iter().any(|group| groups.contains(&group.as_str())));
    let roles: Vec<String> = roles.map(|(role, _)| role.clone()).collect();
    if roles.is_empty() {
        return Err(format!("no group in your `{}` claim has a reviewer's role", provider.groups_claim));
    }
    Ok(Reviewer { id: id.to_owned(), roles })
}
