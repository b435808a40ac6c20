//! Sessions, revoking, and signing in through an OpenID Connect provider on loopback.

use std::{
    collections::HashMap,
    fs,
    sync::{Arc, Mutex},
};

use axum::{Form, Json, Router, routing};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ed25519_dalek::{Signer, SigningKey};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tower_receipts::{Gate, Review};

use crate::{
    cli::Folder,
    holds::{finance, hold},
    review::*,
    support::*,
};

#[tokio::test]
async fn after_signing_out_a_copy_of_the_cookie_is_worth_nothing() {
    let (gate, site) = site(finance()).await;
    let url = format!("{site}?hold={}", hold(&gate, "acme", 5000).await);
    let signed_in = form(&url, &[], "action=sign-in&token=secret").await;
    let cookie = [("cookie", cookie_of(&signed_in))];
    let token = format!("form_token={}", form_token(&get(&url, &cookie).await));
    form(&url, &cookie, &format!("{token}&action=sign-out")).await;
    assert_eq!(form(&url, &cookie, &format!("{token}&action=approve&reason=fine")).await.status, 401);
}

#[tokio::test]
async fn revoking_a_reviewer_or_removing_their_entry_takes_no_restart() {
    let folder = Folder::with(&[]);
    let [bo, cy] = ["bo", "cy"].map(|id| folder.run(&format!("review token {id}"), ""));
    fs::write(folder.path("receipts.toml"), format!("store = 'receipts.db'\n{}{}", bo.out, cy.out)).unwrap();
    let gate = Gate::builder().config_file(folder.path("receipts.toml")).unwrap().build().unwrap();
    let site = serve(Router::new().fallback_service(Review::new(gate.clone()))).await;
    for (entry, is_by_command) in [(&bo, true), (&cy, false)] {
        let token = entry.err.split_whitespace().next_back().unwrap();
        let signed_in = form(&site, &[], &format!("action=sign-in&token={token}")).await;
        let statuses = async || {
            [get(&site, &[("cookie", cookie_of(&signed_in))]).await.status, get_as(token, &site).await.status]
        };
        assert_eq!(statuses().await, [200, 200]);
        if is_by_command {
            assert_eq!(
                [folder.run("review revoke bo", "").code, folder.run("review revoke bob", "").code],
                [0, 2]
            );
        } else {
            fs::write(folder.path("receipts.toml"), format!("store = 'receipts.db'\n{}", bo.out)).unwrap();
            gate.reload().unwrap();
        }
        assert_eq!(statuses().await, [401, 401]);
    }
}

/// Serves what `app` makes of its own URL over TLS, and returns that URL and its certificate.
async fn serve_tls(app: impl FnOnce(String) -> Router) -> (String, String) {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    #[allow(deprecated, reason = "ring needs only a C compiler")]
    let tls = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = tls.with_single_cert(
        vec![issued.cert.der().clone()],
        issued.signing_key.serialize_der().try_into().unwrap(),
    );
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(tls.unwrap()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let service = TowerToHyperService::new(app(url.clone()));
    tokio::spawn(async move {
        loop {
            if let Ok(stream) = acceptor.accept(listener.accept().await.unwrap().0).await {
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(stream), service.clone()),
                );
            }
        }
    });
    (url, issued.cert.pem())
}

/// A provider whose code is the token's claims, with the PKCE `challenge` and the `seed` of the key to sign with.
fn provider(issuer: String) -> Router {
    let metadata = json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
        "jwks_uri": format!("{issuer}/keys"),
        "response_types_supported": ["code"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["EdDSA"],
    });
    let public = BASE64.encode(SigningKey::from_bytes(&[1; 32]).verifying_key());
    let keys = json!({ "keys": [{ "kty": "OKP", "crv": "Ed25519", "use": "sig", "kid": "k", "x": public }] });
    let token = async |Form(form): Form<HashMap<String, String>>| {
        let claims: Value = form["code"].parse().unwrap();
        if claims["challenge"] != BASE64.encode(Sha256::digest(&form["code_verifier"])) {
            return Err((http::StatusCode::BAD_REQUEST, Json(json!({ "error": "invalid_grant" }))));
        }
        let signed =
            format!("{}.{}", BASE64.encode(r#"{"alg":"EdDSA","kid":"k"}"#), BASE64.encode(&form["code"]));
        let signature =
            SigningKey::from_bytes(&[claims["seed"].as_u64().unwrap() as u8; 32]).sign(signed.as_bytes());
        let id_token = format!("{signed}.{}", BASE64.encode(signature.to_bytes()));
        Ok(Json(json!({ "access_token": "a", "token_type": "Bearer", "id_token": id_token })))
    };
    Router::new()
        .route("/.well-known/openid-configuration", routing::get(Json(metadata)))
        .route("/keys", routing::get(Json(keys)))
        .route("/token", routing::post(token))
}

struct Company {
    folder: Folder,
    issuer: String,
    /// A hold that needs finance.
    hold: String,
}

impl Company {
    async fn new(more: Router, config: impl Fn(&str) -> String) -> Self {
        let (issuer, certificate) = serve_tls(|issuer| provider(issuer).merge(more)).await;
        let config = format!(
            "[review]\nurl = 'https://review.example/'\n[review.oidc]\nissuer = '{issuer}'\nclient_id = 'receipts'\n\
             client_secret = 'hush'\nroles = {{ finance = ['Controllers'] }}\n{}",
            config(&issuer)
        );
        let folder =
            Folder::with(&[("receipts.toml", config.as_bytes()), ("roots.pem", certificate.as_bytes())]);
        let hold = hold(&finance().sqlite(folder.path("receipts.db")).build().unwrap(), "acme", 5000).await;
        Self { folder, issuer, hold }
    }

    fn serve(&self, trusts_the_provider: bool) -> Server {
        let mut command = receipts();
        if trusts_the_provider {
            command.env("SSL_CERT_FILE", self.folder.path("roots.pem"));
        }
        Server::start(command.current_dir(self.folder.0.path()).args([
            "review",
            "serve",
            "--listen",
            "127.0.0.1:0",
        ]))
    }

    /// Starts at one replica and finishes at another. `change` is what differs from an honest token.
    async fn sign_in(&self, [first, second]: [&Server; 2], change: Value) -> Answer {
        let host = ("host", "review.example");
        let start = get(&first.url(&format!("/?page=sign-in&back=hold%3D{}", self.hold)), &[host]).await;
        let (endpoint, query) = start.header("location").split_once('?').unwrap();
        let asked: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        assert_eq!(
            (endpoint, &*asked["redirect_uri"]),
            (&*format!("{}/authorize", self.issuer), "https://review.example/")
        );
        let now = jiff::Timestamp::now().as_second();
        let mut claims = json!({
            "iss": self.issuer, "aud": "receipts", "sub": "1", "iat": now, "exp": now + 600, "nonce": asked["nonce"],
            "email": "di@example.com", "email_verified": true, "groups": ["Staff", "Controllers"],
            "challenge": asked["code_challenge"], "seed": 1, "state": asked["state"],
        });
        claims.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        let mut callback = form_urlencoded::Serializer::new(String::new());
        let callback = callback
            .append_pair("state", claims["state"].as_str().unwrap())
            .append_pair("code", &claims.to_string())
            .finish();
        get(&second.url(&format!("/?{callback}")), &[host, ("cookie", cookie_of(&start))]).await
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn staff_sign_in_through_their_provider_and_their_vote_is_announced_all_over_tls() {
    let (tell, mut announced) = tokio::sync::mpsc::unbounded_channel();
    let tell = Arc::new(Mutex::new(tell));
    let hooks = Router::new()
        .route("/hooks", routing::post(async move |body: String| tell.lock().unwrap().send(body).unwrap()));
    let company = Company::new(hooks, |url| {
        format!("[[review.webhooks]]\nurl = '{url}/hooks'\nsecret = 'sixteen bytes or more'")
    })
    .await;
    let (first, second) = (company.serve(true), company.serve(true));
    assert!(get(&first.url("/"), &[]).await.text().contains("Sign in with your company account"));

    let signed_in = company.sign_in([&first, &second], json!({})).await;
    assert_eq!(signed_in.header("location"), format!("?hold={}", company.hold), "{}", signed_in.text());
    assert!(signed_in.header("set-cookie").ends_with("HttpOnly; SameSite=Lax; Secure"));
    let cookie = [("cookie", cookie_of(&signed_in))];
    let approved = post(
        &first.url(&format!("/api/holds/{}/approve", company.hold)),
        &cookie,
        &json!({ "reason": "fine" }),
    )
    .await
    .json();
    assert_eq!(
        [&approved["votes"][0]["reviewer"], &approved["votes"][0]["roles"]],
        [&json!("di@example.com"), &json!(["finance"])]
    );
    assert!(announced.recv().await.unwrap().contains("hold.approved"));

    company.folder.run("review revoke di@example.com", "");
    assert_eq!(get(&second.url("/"), &cookie).await.status, 401);
}

#[tokio::test(flavor = "multi_thread")]
async fn nobody_signs_in_without_a_sound_token_a_group_and_a_trusted_certificate() {
    let company = Company::new(Router::new(), |_| String::new()).await;
    let server = company.serve(true);
    for change in [
        json!({ "seed": 2 }),
        json!({ "aud": "another" }),
        json!({ "iss": "https://elsewhere.example" }),
        json!({ "exp": 1 }),
        json!({ "nonce": "replayed" }),
        json!({ "state": "forged" }),
        json!({ "challenge": "stolen" }),
        json!({ "email_verified": false }),
        json!({ "groups": ["Staff"] }),
    ] {
        let answer = company.sign_in([&server; 2], change.clone()).await;
        assert_eq!((answer.status, answer.header("set-cookie")), (401, ""), "{change}");
    }
    assert_eq!(get(&company.serve(false).url("/?page=sign-in"), &[]).await.status, 401);
}

#[test]
fn a_provider_that_cannot_work_safely_is_refused_at_the_start() {
    for (url, issuer, roles, cause) in [
        ("", "https://id.example", "a = ['b']", "`url`"),
        ("url = 'https://a.example'", "http://id.example", "a = ['b']", "https://"),
        ("url = 'https://a.example'", "https://id.example", "", "nobody could sign in"),
    ] {
        let config = format!(
            "[review]\n{url}\n[review.oidc]\nissuer = '{issuer}'\nclient_id = 'c'\nroles = {{ {roles} }}"
        );
        assert!(
            Folder::with(&[("receipts.toml", config.as_bytes())]).run("review list", "").err.contains(cause),
            "{cause}"
        );
    }
}
