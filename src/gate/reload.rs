//! Packs, maps, the profile and overrides are read again when their files change.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use sha2::{Digest, Sha256};

use super::{Gate, Mode, snapshot::Snapshot};
use crate::{
    action::{Interpreter, ToolMap},
    claim::{Detector, Grammar},
    engine::{Engine, Profile},
    lexicon::Lexicon,
    policy::{Overrides, Pack, Policy, Spec},
    types::{ConfigError, lock},
};

/// What the sources have given, and the files that they read for it.
#[derive(Default)]
pub(crate) struct Rules {
    pub packs: Vec<Pack>,
    pub standing: Vec<Pack>,
    pub specs: Vec<Spec>,
    pub maps: Vec<ToolMap>,
    pub overrides: Overrides,
    /// What the configuration says now. A gate keeps the mode that it started with.
    pub mode: Option<Mode>,
    /// The last source to name a profile decides which is read.
    pub profile: Option<Source>,
    pub loaded_profile: Option<Profile>,
    pub files: Vec<PathBuf>,
}

pub(crate) type Source = Box<dyn Fn(&mut Rules) -> Result<(), ConfigError> + Send + Sync>;

pub(super) struct Loader {
    pub sources: Vec<Source>,
    pub lexicon: Arc<Lexicon>,
    pub detectors: Vec<Arc<dyn Detector>>,
    pub trusts_reported: Option<bool>,
    /// Holding it keeps two reloads from finishing out of order.
    pub sources_read: Mutex<SourcesRead>,
}

#[derive(Default)]
pub(super) struct SourcesRead {
    /// The files of the latest attempt.
    files: Vec<PathBuf>,
    /// The mode that it found in the configuration.
    mode: Option<Mode>,
    /// The files of the engine in force.
    in_force: Snapshot,
}

impl Loader {
    pub(super) fn load_first(&self) -> Result<Engine, ConfigError> {
        let mut read = lock(&self.sources_read);
        let engine = self.load(&mut read)?;
        read.in_force = Snapshot::of(&read.files);
        Ok(engine)
    }

    fn load(&self, latest: &mut SourcesRead) -> Result<Engine, ConfigError> {
        let mut rules = Rules::default();
        let read = self.sources.iter().try_for_each(|source| source(&mut rules));
        let read = read.and_then(|()| rules.profile.take().map_or(Ok(()), |source| source(&mut rules)));
        latest.files = rules.files;
        read?;
        latest.mode = rules.mode;
        if !rules.packs.is_empty() {
            rules.maps.extend(ToolMap::assumed(&rules.maps)?);
        }
        // Standing rules bring no maps, which could change what counts as evidence.
        rules.packs.append(&mut rules.standing);
        let mut policy = Policy::new(&rules.packs, &rules.overrides, &rules.maps)?;
        rules.specs.into_iter().for_each(|spec| policy.add_spec(spec));
        policy.check_kinds(&self.lexicon.kinds)?;
        if self.trusts_reported.is_some_and(|trusts| trusts != policy.distrusts_reported().is_none()) {
            policy.digest = format!(
                "sha256:{}",
                hex::encode(Sha256::digest(policy.digest + " with trust_reported reversed"))
            );
        }
        let trusts_reported = self.trusts_reported.unwrap_or(policy.distrusts_reported().is_none());
        let interpreter = Interpreter::new(Arc::clone(&self.lexicon), rules.maps, trusts_reported)?;
        Engine::new(
            Grammar { lexicon: Arc::clone(&self.lexicon), detectors: self.detectors.clone() },
            interpreter,
            policy,
            rules.loaded_profile,
        )
    }
}

impl Gate {
    /// Reads the pack, map, profile and configuration files again, and returns whether anything changed.
    ///
    /// On an error the old policy and profile stay in force. It reads files, so call it off the async runtime.
    pub fn reload(&self) -> Result<bool, ConfigError> {
        let mut read = lock(&self.0.loader.sources_read);
        let (current, mode) = (self.engine(), read.mode);
        let (engine, files) = (self.0.loader.load(&mut read)?, Snapshot::of(&read.files));
        let has_lost_something =
            engine.digest != current.digest || !engine.policy.has_the_rules_of(&current.policy);
        if has_lost_something && let Some(path) = files.cut_since(&read.in_force) {
            read.mode = mode;
            let cause =
                "it is empty, or only the start of what it was; if that is meant, add a comment at its end";
            return Err(ConfigError::new(path.display(), cause));
        }
        read.in_force = files;
        if read.mode != mode {
            tracing::warn!(target: "tower_receipts", in_force = self.mode().as_str(), "a new `mode` takes a restart");
        }
        if (&engine.policy.digest, &engine.digest) == (&current.policy.digest, &current.digest) {
            return Ok(false);
        }
        tracing::info!(target: "tower_receipts", digest = engine.policy.digest, engine_digest = engine.digest, "the policy was reloaded");
        *self.0.engine.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(engine);
        self.announce_policy();
        Ok(true)
    }

    /// A sentence for each rule that is off until a setting is filled in. Each is also logged when the policy loads.
    pub fn inactive_rules(&self) -> Vec<String> {
        self.engine().policy.inactive_rules()
    }

    pub(super) fn announce_policy(&self) {
        for notice in self.inactive_rules() {
            tracing::warn!(target: "tower_receipts", "{notice}");
        }
    }

    /// Reloads on a thread that ends with the gate.
    pub(super) fn watch(&self, interval: Duration) -> Result<(), ConfigError> {
        let shared = Arc::downgrade(&self.0);
        let watch = move || {
            let (mut seen, mut tried) = (None, None);
            loop {
                std::thread::sleep(interval);
                let Some(gate) = shared.upgrade().map(Gate) else { return };
                let current = Some(Snapshot::of(&lock(&gate.0.loader.sources_read).files));
                // A file that is half saved can be valid and empty, so a change must last for two looks.
                if std::mem::replace(&mut seen, current) == seen && tried != seen {
                    tried.clone_from(&seen);
                    if let Err(error) = gate.reload() {
                        metrics::counter!("receipts_reload_errors_total").increment(1);
                        let cause = gate.0.redactor.redact(&error.to_string()).into_owned();
                        tracing::error!(target: "tower_receipts", cause, "the old policy stays in force");
                    }
                }
            }
        };
        let thread = std::thread::Builder::new().name("receipts-reload".to_owned()).spawn(watch);
        thread.map(drop).map_err(|error| ConfigError::new("the reloading thread", error))
    }
}
