//! Putting a gate together.

use std::{
    fmt,
    sync::{Arc, Mutex, RwLock},
    time::{Duration, SystemTime},
};

use pollster::block_on;
use serde_json::json;
use tokio::task::unconstrained;

use super::{
    budget::Budget,
    chores,
    enforcement::Mode,
    hold::Holds,
    location::Location,
    reload::{Loader, Rules, Source},
    services::{Ids, Services},
    settings::Settings,
    turns::Turns,
};
use crate::{
    action::ToolMap,
    claim::Detector,
    engine::Profile,
    ledger::Ledger,
    lexicon::{Additions, Lexicon},
    policy::{Pack, Spec},
    receipt::Keyring,
    redact::Redactor,
    sink::{self, Queue, Sink},
    store::{Access, random},
    types::{ConfigError, Contradiction, ToolDefinition, Verdict},
    wire::{Format, Formats},
};

const MEMORY_BYTES: usize = 64 << 20;

/// Configures a [`Gate`](crate::Gate). Start one with [`Gate::builder`](crate::Gate::builder).
///
/// Every setting is optional. With none, the gate rejects false claims, keeps its evidence in memory and applies no
/// policy pack.
///
/// | To choose | Use |
/// |---|---|
/// | Which calls may run | [`pack`](Self::pack), [`spec`](Self::spec) |
/// | Where evidence, limits and holds are kept | [`memory`](Self::memory), `sqlite`, `postgres`, [`keys`](Self::keys) |
/// | What happens to a false reply | [`mode`](Self::mode), [`replacement`](Self::replacement) |
/// | How tools and replies are understood | [`tool`](Self::tool), [`tool_map`](Self::tool_map), [`profile`](Self::profile), [`detector`](Self::detector), [`format`](Self::format) |
/// | Who hears of verdicts | [`sink`](Self::sink), [`on_verdict`](Self::on_verdict), [`on_escalate`](Self::on_escalate), [`redactor`](Self::redactor) |
/// | Time and size limits | [`hold_lifetime`](Self::hold_lifetime), [`receipt_lifetime`](Self::receipt_lifetime), [`max_body_bytes`](Self::max_body_bytes) |
///
/// # Example
///
/// A pack that counts or holds calls needs you to choose a store, so that a restart does not reset its limits
/// unnoticed.
///
/// ```
/// use std::time::Duration;
///
/// use tower_receipts::{Gate, Mode, Pack};
///
/// assert!(Gate::builder().pack(Pack::finance()).build().is_err());
///
/// let gate = Gate::builder()
///     .pack(Pack::finance())
///     .memory()
///     .mode(Mode::Replace)
///     .hold_lifetime(Duration::from_secs(3600))
///     .on_verdict(|verdict| println!("{}: {}", verdict.id, verdict.decision.as_str()))
///     .build()?;
/// # Ok::<(), tower_receipts::ConfigError>(())
/// ```
#[must_use]
pub struct GateBuilder {
    pub(crate) additions: Additions,
    pub(crate) redactor: Redactor,
    pub(crate) keys: Keyring,
    pub(crate) location: Option<Location>,
    pub(crate) access: Access,
    memory_bytes: usize,
    sources: Vec<Source>,
    reload_interval: Option<Duration>,
    detectors: Vec<Arc<dyn Detector>>,
    formats: Formats,
    sinks: Vec<Box<dyn Sink>>,
    settings: Settings,
}

impl Default for GateBuilder {
    fn default() -> Self {
        Self {
            additions: Additions::default(),
            redactor: Redactor::new(),
            keys: Keyring::new(),
            location: None,
            access: Access::ReadWrite,
            memory_bytes: MEMORY_BYTES,
            sources: Vec::new(),
            reload_interval: None,
            detectors: Vec::new(),
            formats: Formats::default(),
            sinks: Vec::new(),
            settings: Settings::default(),
        }
    }
}

impl fmt::Debug for GateBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GateBuilder").field("mode", &self.settings.mode).finish_non_exhaustive()
    }
}

impl GateBuilder {
    /// Adds a policy pack. Packs combine, and the strictest rule wins.
    pub fn pack(self, pack: Pack) -> Self {
        self.source(move |rules| {
            rules.packs.push(pack.clone());
            Ok(())
        })
    }

    /// Adds a tool map, which takes the place of inference for the tools that it names.
    pub fn tool_map(self, map: ToolMap) -> Self {
        self.source(move |rules| {
            rules.maps.push(map.clone());
            Ok(())
        })
    }

    /// Adds a behaviour spec. A call that it does not license is denied.
    pub fn spec(self, spec: Spec) -> Self {
        self.source(move |rules| {
            rules.specs.push(spec.clone());
            Ok(())
        })
    }

    /// Judges replies with what `receipts learn` made of this deployment's logs, in place of any other profile.
    pub fn profile(self, profile: Profile) -> Self {
        self.source(move |rules| {
            (rules.profile, rules.loaded_profile) = (None, Some(profile.clone()));
            Ok(())
        })
    }

    /// Sets aside the profile that the configuration names.
    #[cfg(feature = "cli")]
    pub(crate) fn without_profile(self) -> Self {
        self.source(|rules| {
            rules.profile = None;
            Ok(())
        })
    }

    /// Adds something to read when the gate is built, and on each reload.
    pub(crate) fn source(
        mut self,
        read: impl Fn(&mut Rules) -> Result<(), ConfigError> + Send + Sync + 'static,
    ) -> Self {
        self.sources.push(Box::new(read));
        self
    }

    /// Checks the pack, spec, rule, map, profile and configuration files at this interval, and calls
    /// [`Gate::reload`](crate::Gate::reload) when one has changed.
    pub fn reload_every(mut self, interval: Duration) -> Self {
        self.reload_interval = Some(interval.max(Duration::from_millis(10)));
        self
    }

    /// Says that the agent has this tool, for when its requests do not list their tools.
    ///
    /// A claim of what only this tool does is then known to need a call of it.
    pub fn tool(mut self, name: impl Into<String>, description: impl Into<String>) -> Self {
        let definition = ToolDefinition {
            name: name.into(),
            description: description.into(),
            ..ToolDefinition::default()
        };
        self.settings.tools.push(Arc::new(definition));
        self
    }

    /// Adds a claim detector beside the built-in reader.
    pub fn detector(mut self, detector: impl Detector) -> Self {
        self.detectors.push(Arc::new(detector));
        self
    }

    /// Adds a wire format, which is tried before the built-in ones.
    pub fn format(mut self, format: impl Format) -> Self {
        self.formats.custom.push(Arc::new(format));
        self
    }

    /// Keeps evidence, counters, holds and the ledger in memory, so a restart resets every limit and loses every hold.
    ///
    /// That suits a test. A gate with no store does the same, but takes no pack that counts or holds calls.
    pub fn memory(mut self) -> Self {
        self.location = Some(Location::Memory);
        self
    }

    /// Keeps evidence, counters, holds and the ledger in this SQLite file, which is created if need be.
    #[cfg(feature = "sqlite")]
    pub fn sqlite(mut self, path: impl Into<std::path::PathBuf>) -> Self {
        self.location = Some(Location::Sqlite(path.into()));
        self
    }

    /// Keeps evidence, counters, holds and the ledger in the PostgreSQL database at this URL, which replicas can
    /// share. It needs [`Self::keys`].
    #[cfg(feature = "postgres")]
    pub fn postgres(mut self, url: impl Into<String>) -> Self {
        self.location = Some(Location::Postgres(url.into()));
        self
    }

    /// Sets how long a hold waits for its approvals, and then for its use. The default is 24 hours.
    pub fn hold_lifetime(mut self, lifetime: Duration) -> Self {
        self.settings.hold_lifetime = lifetime;
        self
    }

    /// Sets how long a repeated `Idempotency-Key` gets the stored response. The default is 24 hours, and zero
    /// leaves the header to the service.
    pub fn idempotency_lifetime(mut self, lifetime: Duration) -> Self {
        self.settings.idempotency_lifetime = lifetime;
        self
    }

    /// Lets a reviewer sign in with the token that has this SHA-256, in hexadecimal. `receipts review token` makes both.
    #[cfg(feature = "review")]
    pub fn reviewer(self, reviewer: super::hold::Reviewer, token_sha256: impl Into<String>) -> Self {
        let token_sha256 = token_sha256.into();
        self.source(move |rules| rules.add_reviewer(reviewer.clone(), &token_sha256))
    }

    #[cfg(feature = "oidc")]
    pub(crate) fn identity_provider(mut self, provider: super::settings::IdentityProvider) -> Self {
        self.settings.identity_provider = Some(provider);
        self
    }

    /// Adds a URL to tell about holds.
    #[cfg(feature = "review")]
    pub fn webhook(mut self, webhook: crate::sink::Webhook) -> Self {
        self.settings.webhooks.push(webhook);
        self
    }

    /// Says where reviewers reach the review pages, so that a webhook can link to its hold.
    #[cfg(feature = "review")]
    pub fn review_url(mut self, url: impl Into<String>) -> Self {
        self.settings.review_url = Some(url.into());
        self
    }

    /// Sets the keys that sign and verify receipts. If none of them can sign, the memory store makes a key for the
    /// process, and the SQLite store makes one and keeps it beside its file.
    pub fn keys(mut self, keys: Keyring) -> Self {
        self.keys = keys;
        self
    }

    /// Sets the redactor, to hide more than the built-in rules do.
    pub fn redactor(mut self, redactor: Redactor) -> Self {
        self.redactor = redactor;
        self
    }

    /// Adds a destination for failure packets. They always go to the store, and with no sink their ids are logged.
    pub fn sink(mut self, sink: impl Sink) -> Self {
        self.sinks.push(Box::new(sink));
        self
    }

    /// Sets the mode of every layer that does not set its own.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.settings.mode = mode;
        self
    }

    /// Sets whether a write counts as evidence when only the request or the response reports it.
    ///
    /// A client can forge such a report. By default it counts, unless a pack says otherwise or the request's handler
    /// uses the call gate.
    pub fn trust_reported(mut self, trust: bool) -> Self {
        self.settings.trusts_reported = Some(trust);
        self
    }

    /// Lets a response through when it cannot be read or its evidence cannot be loaded. The finding is still
    /// recorded, but a false claim can then reach the user. The default is `false`.
    pub fn danger_fail_open(mut self, fail_open: bool) -> Self {
        self.settings.fails_open = fail_open;
        self
    }

    /// Sets the most that is read of a body, and held or kept of a stream. The default is 8 MiB.
    pub fn max_body_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_body_bytes = bytes;
        self
    }

    /// Sets how much memory the bodies of all requests in flight may take together. Their parsed histories may take
    /// as much again. The default is 256 MiB.
    ///
    /// A request that would go over the limit gets 503, and does not reach the service.
    pub fn in_flight_bytes(mut self, bytes: usize) -> Self {
        self.settings.in_flight_bytes = bytes;
        self
    }

    /// Sets about how much the gate keeps in memory between requests. The default is 64 MiB.
    ///
    /// The gate keeps what it has read of long conversations, so that their next turns are quick. With the memory
    /// store that gets a quarter, and the store has the rest. It forgets idle conversations once their evidence
    /// fills a third.
    pub fn memory_bytes(mut self, bytes: usize) -> Self {
        self.memory_bytes = bytes;
        self
    }

    /// Says where the reply is in JSON of no known format, as a JSON pointer such as `/data/answer`.
    pub fn reply_pointer(mut self, pointer: impl Into<String>) -> Self {
        self.formats.reply_pointer = Some(pointer.into());
        self
    }

    /// Sets the text of [`Mode::Replace`]. `{id}` stands for the packet's id, and `{completed}` for the
    /// action that did complete.
    pub fn replacement(mut self, text: impl Into<String>) -> Self {
        self.settings.replacement = Some(text.into());
        self
    }

    /// Sets how long a new receipt can be presented as evidence. The default is 24 hours.
    pub fn receipt_lifetime(mut self, lifetime: Duration) -> Self {
        self.settings.receipt_lifetime = lifetime;
        self
    }

    /// Sets the clock. In a test, pass `move || fixed_time`.
    pub fn clock(mut self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.settings.clock = Box::new(clock);
        self
    }

    /// Calls `hook` with each verdict, redacted. It runs on the request's task, so it must not block.
    pub fn on_verdict(mut self, hook: impl Fn(&Verdict) + Send + Sync + 'static) -> Self {
        self.settings.on_verdict.push(Box::new(hook));
        self
    }

    /// Like [`Self::on_verdict`], for held calls and escalated replies only.
    pub fn on_escalate(mut self, hook: impl Fn(&Verdict) + Send + Sync + 'static) -> Self {
        self.settings.on_escalate.push(Box::new(hook));
        self
    }

    /// Calls `hook` when a call that backed a delivered claim is settled as failed. It must not block.
    pub fn on_contradiction(mut self, hook: impl Fn(&Contradiction) + Send + Sync + 'static) -> Self {
        self.settings.on_contradiction.push(Box::new(hook));
        self
    }

    /// Sets how often a model is asked to repair one reply. The default is 2.
    pub fn repair_attempts(mut self, attempts: u8) -> Self {
        self.settings.repair_attempts = attempts;
        self
    }

    #[cfg(feature = "cli")]
    pub(crate) fn connection_hint(mut self, hint: &'static str) -> Self {
        self.settings.connection_hint = Some(hint);
        self
    }

    fn check(&self) -> Result<(), ConfigError> {
        if let Some(pointer) = self.formats.reply_pointer.as_ref().filter(|pointer| !pointer.starts_with('/'))
        {
            let cause = format!("`{pointer}` is not a JSON pointer; it must start with `/`");
            return Err(ConfigError::new("reply_pointer", cause));
        }
        for (name, bytes) in [
            ("max_body_bytes", self.settings.max_body_bytes),
            ("in_flight_bytes", self.settings.in_flight_bytes),
        ] {
            if bytes == 0 {
                return Err(ConfigError::new(name, "the limit must be more than 0"));
            }
        }
        Ok(())
    }

    pub(super) fn start(mut self) -> Result<(Arc<Services>, Arc<Loader>), ConfigError> {
        self.check()?;
        let loader = Arc::new(Loader {
            sources: self.sources,
            lexicon: Lexicon::new(self.additions)?,
            detectors: self.detectors,
            trusts_reported: self.settings.trusts_reported,
            has_a_chosen_store: self.location.is_some(),
            sources_read: Mutex::default(),
            reviewers: Mutex::default(),
        });
        let engine = RwLock::new(Arc::new(loader.load_first()?));
        let (store, keys) =
            self.location.unwrap_or(Location::Memory).open(self.keys, self.access, self.memory_bytes)?;
        // The memory store has the other three quarters.
        let turn_bytes = if store.is_durable() { self.memory_bytes } else { self.memory_bytes / 4 };
        let Settings { mode, fails_open, in_flight_bytes, .. } = self.settings;
        let stated =
            json!({ "version": env!("CARGO_PKG_VERSION"), "mode": mode.as_str(), "fail_open": fails_open });
        let (ledger, writer) = Ledger::new(&store, keys.clone(), self.redactor.clone(), stated);
        if self.sinks.is_empty() {
            self.sinks.push(Box::new(sink::announce));
        }
        let sinks = self.sinks.into_iter().map(|sink| Queue::start(sink, self.redactor.clone()));
        let services = Arc::new(Services {
            engine,
            formats: Arc::new(self.formats),
            keys,
            sinks: sinks.collect::<Result<_, _>>()?,
            redactor: self.redactor,
            store,
            ledger: ledger.start(writer)?,
            settings: self.settings,
            ids: Ids::new(random()?),
            background: Default::default(),
            budget: Budget::new(in_flight_bytes),
            conversations: Default::default(),
            threads: Default::default(),
            turns: Turns::new(turn_bytes),
            running: Default::default(),
        });
        if self.access == Access::ReadWrite {
            let prepared = block_on(unconstrained(async {
                Holds(&services).fill_the_index().await?;
                Holds(&services).close_after_a_restore().await
            }));
            prepared.map_err(|error| ConfigError::new("the store", error))?;
            #[cfg(feature = "review")]
            chores::deliver_webhooks(&services)?;
        }
        if let Some(interval) = self.reload_interval {
            chores::watch_files(&services, &loader, interval)?;
        }
        Ok((services, loader))
    }
}
