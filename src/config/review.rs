//! The `[review]` table: reviewers, sign-in and webhooks.

use serde::Deserialize;

use crate::{
    gate::{GateBuilder, Rules},
    types::ConfigError,
};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ReviewSettings {
    url: Option<String>,
    reviewers: Vec<ReviewerSettings>,
    webhooks: Vec<WebhookSettings>,
    oidc: Option<OidcSettings>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "oidc"), allow(dead_code, reason = "it is refused without the feature"))]
struct OidcSettings {
    issuer: String,
    client_id: String,
    client_secret: Option<String>,
    scopes: Option<Vec<String>>,
    id_claim: Option<String>,
    groups_claim: Option<String>,
    roles: std::collections::BTreeMap<String, Vec<String>>,
}

impl OidcSettings {
    #[cfg(feature = "oidc")]
    fn apply(&self, builder: GateBuilder, review_url: Option<&str>) -> Result<GateBuilder, ConfigError> {
        let fault = |cause| Err(ConfigError::new("[review.oidc]", cause));
        if review_url.is_none() {
            return fault(
                "sign-in needs `url` in [review], which is where the provider sends people back to",
            );
        }
        if !self.issuer.parse().is_ok_and(|issuer| crate::sink::https::is_confidential(&issuer)) {
            return fault("`issuer` must be an https:// URL");
        }
        if self.roles.values().all(Vec::is_empty) {
            return fault(
                "`roles` names no group, so nobody could sign in; list the groups that have each role",
            );
        }
        Ok(builder.identity_provider(crate::gate::IdentityProvider {
            issuer: self.issuer.clone(),
            client_id: super::from_environment(&self.client_id)?,
            client_secret: self.client_secret.as_deref().map(super::from_environment).transpose()?,
            scopes: self.scopes.clone().unwrap_or_else(|| vec!["email".to_owned(), "profile".to_owned()]),
            id_claim: self.id_claim.clone().unwrap_or_else(|| "email".to_owned()),
            groups_claim: self.groups_claim.clone().unwrap_or_else(|| "groups".to_owned()),
            roles: self.roles.clone(),
        }))
    }

    #[cfg(all(feature = "review", not(feature = "oidc")))]
    fn apply(&self, _: GateBuilder, _: Option<&str>) -> Result<GateBuilder, ConfigError> {
        Err(ConfigError::new(
            "[review.oidc]",
            "this table needs the crate's `oidc` feature; enable it in Cargo.toml",
        ))
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "review"), allow(dead_code, reason = "it is refused without the feature"))]
struct ReviewerSettings {
    id: String,
    #[serde(default)]
    roles: Vec<String>,
    token_sha256: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "review"), allow(dead_code, reason = "it is refused without the feature"))]
struct WebhookSettings {
    url: String,
    secret: String,
    #[serde(default)]
    slack: bool,
}

impl ReviewSettings {
    /// These are read again with the rules, so that removing one takes no restart.
    #[cfg_attr(
        not(feature = "review"),
        allow(unused_variables, reason = "they are refused without the feature")
    )]
    pub(super) fn add_reviewers(&self, rules: &mut Rules) -> Result<(), ConfigError> {
        #[cfg(feature = "review")]
        for ReviewerSettings { id, roles, token_sha256 } in &self.reviewers {
            rules
                .add_reviewer(crate::gate::Reviewer { id: id.clone(), roles: roles.clone() }, token_sha256)?;
        }
        Ok(())
    }

    #[cfg(feature = "review")]
    pub(super) fn apply(&self, mut builder: GateBuilder) -> Result<GateBuilder, ConfigError> {
        if let Some(oidc) = &self.oidc {
            builder = oidc.apply(builder, self.url.as_deref())?;
        }
        for WebhookSettings { url, secret, slack } in &self.webhooks {
            let webhook =
                crate::sink::Webhook::new(&super::from_environment(url)?, super::from_environment(secret)?)?;
            builder = builder.webhook(if *slack { webhook.slack() } else { webhook });
        }
        Ok(self.url.iter().fold(builder, GateBuilder::review_url))
    }

    #[cfg(not(feature = "review"))]
    pub(super) fn apply(&self, builder: GateBuilder) -> Result<GateBuilder, ConfigError> {
        let is_empty = self.url.is_none()
            && self.reviewers.is_empty()
            && self.webhooks.is_empty()
            && self.oidc.is_none();
        if !is_empty {
            let cause = "this table needs the crate's `review` feature; enable it in Cargo.toml";
            return Err(ConfigError::new("[review]", cause));
        }
        Ok(builder)
    }
}
