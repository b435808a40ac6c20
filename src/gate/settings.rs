//! What the builder sets, and a running gate only reads.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use super::enforcement::Mode;
use crate::types::{Contradiction, ToolDefinition, Verdict};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) type Hook<T = Verdict> = Box<dyn Fn(&T) + Send + Sync>;

/// The company's OpenID Connect provider, through which reviewers sign in.
#[cfg(feature = "oidc")]
pub(crate) struct IdentityProvider {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// Besides `openid`.
    pub scopes: Vec<String>,
    /// Each is a claim's name, or a JSON pointer into the claims.
    pub id_claim: String,
    pub groups_claim: String,
    /// The groups that have each role.
    pub roles: std::collections::BTreeMap<String, Vec<String>>,
}

pub(super) struct Settings {
    pub mode: Mode,
    pub fails_open: bool,
    /// What the operator has said of reported writes, if anything.
    pub trusts_reported: Option<bool>,
    pub max_body_bytes: usize,
    pub in_flight_bytes: usize,
    pub receipt_lifetime: Duration,
    pub hold_lifetime: Duration,
    pub idempotency_lifetime: Duration,
    /// The tools that the host has declared.
    pub tools: Vec<Arc<ToolDefinition>>,
    #[cfg(feature = "review")]
    pub webhooks: Vec<crate::sink::Webhook>,
    #[cfg(feature = "review")]
    pub review_url: Option<String>,
    #[cfg(feature = "oidc")]
    pub identity_provider: Option<IdentityProvider>,
    pub replacement: Option<String>,
    /// How often a model is asked again for one reply.
    pub repair_attempts: u8,
    /// Added to a rejection when there was no evidence of any sort.
    pub connection_hint: Option<&'static str>,
    pub clock: Box<dyn Fn() -> SystemTime + Send + Sync>,
    pub on_verdict: Vec<Hook>,
    pub on_escalate: Vec<Hook>,
    pub on_contradiction: Vec<Hook<Contradiction>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            fails_open: false,
            trusts_reported: None,
            max_body_bytes: 8 << 20,
            in_flight_bytes: 256 << 20,
            receipt_lifetime: DAY,
            hold_lifetime: DAY,
            idempotency_lifetime: DAY,
            tools: Vec::new(),
            #[cfg(feature = "review")]
            webhooks: Vec::new(),
            #[cfg(feature = "review")]
            review_url: None,
            #[cfg(feature = "oidc")]
            identity_provider: None,
            replacement: None,
            repair_attempts: 2,
            connection_hint: None,
            clock: Box::new(SystemTime::now),
            on_verdict: Vec::new(),
            on_escalate: Vec::new(),
            on_contradiction: Vec::new(),
        }
    }
}
