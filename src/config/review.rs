use serde::Deserialize;

use crate::{gate::GateBuilder, types::ConfigError};

/// The `[review]` table.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ReviewSettings {
    url: Option<String>,
    reviewers: Vec<ReviewerSettings>,
    webhooks: Vec<WebhookSettings>,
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
    #[cfg(feature = "review")]
    pub(super) fn apply(&self, mut builder: GateBuilder) -> Result<GateBuilder, ConfigError> {
        for ReviewerSettings { id, roles, token_sha256 } in &self.reviewers {
            builder = builder
                .reviewer(crate::gate::Reviewer { id: id.clone(), roles: roles.clone() }, token_sha256);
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
        let is_empty = self.url.is_none() && self.reviewers.is_empty() && self.webhooks.is_empty();
        is_empty
            .then_some(builder)
            .ok_or_else(|| ConfigError::new("[review]", "it needs the crate's `review` feature"))
    }
}
