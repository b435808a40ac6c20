//! Packs, maps, the profile, overrides and reviewers are read again when their files change.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use sha2::{Digest, Sha256};

use super::{enforcement::Mode, hold::Reviewer, services::Services, snapshot::Snapshot};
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
    /// Each with the SHA-256 of their token.
    pub reviewers: Vec<(Reviewer, String)>,
}

impl Rules {
    #[cfg(feature = "review")]
    pub(crate) fn add_reviewer(&mut self, reviewer: Reviewer, token_sha256: &str) -> Result<(), ConfigError> {
        let hash = token_sha256.to_ascii_lowercase();
        let fault = |cause| Err(ConfigError::new(format!("reviewer `{}`", reviewer.id), cause));
        if self.reviewers.iter().any(|(other, _)| other.id == reviewer.id) {
            return fault("the reviewer is listed twice; remove the old entry, which revokes its token");
        }
        if self.reviewers.iter().any(|(_, other)| *other == hash)
            || !hex::decode(&hash).is_ok_and(|bytes| bytes.len() == 32)
        {
            return fault(
                "`token_sha256` must be 64 hexadecimal digits, and differ from every other reviewer's; `receipts review token` makes one",
            );
        }
        self.reviewers.push((reviewer, hash));
        Ok(())
    }
}

pub(crate) type Source = Box<dyn Fn(&mut Rules) -> Result<(), ConfigError> + Send + Sync>;

pub(super) struct Loader {
    pub sources: Vec<Source>,
    pub lexicon: Arc<Lexicon>,
    pub detectors: Vec<Arc<dyn Detector>>,
    pub trusts_reported: Option<bool>,
    /// Whether the store was chosen, and is not memory for want of a choice.
    pub has_a_chosen_store: bool,
    /// Holding it keeps two reloads from finishing out of order.
    pub sources_read: Mutex<SourcesRead>,
    pub reviewers: Mutex<Vec<(Reviewer, String)>>,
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
        announce_inactive_rules(&engine);
        Ok(engine)
    }

    fn load(&self, latest: &mut SourcesRead) -> Result<Engine, ConfigError> {
        let mut rules = Rules::default();
        let read = self.sources.iter().try_for_each(|source| source(&mut rules));
        let read = read.and_then(|()| rules.profile.take().map_or(Ok(()), |source| source(&mut rules)));
        latest.files = rules.files;
        read?;
        latest.mode = rules.mode;
        *lock(&self.reviewers) = rules.reviewers;
        if !rules.packs.is_empty() {
            rules.maps.extend(ToolMap::assumed(&rules.maps)?);
        }
        // Standing rules bring no maps, which could change what counts as evidence.
        rules.packs.append(&mut rules.standing);
        let mut policy = Policy::new(&rules.packs, &rules.overrides, &rules.maps)?;
        rules.specs.into_iter().for_each(|spec| policy.add_spec(spec));
        policy.check_kinds(&self.lexicon.kinds)?;
        if !self.has_a_chosen_store
            && let Some(pack) = policy.counts_or_holds()
        {
            return Err(ConfigError::new(
                format!("pack `{pack}`"),
                "the pack counts or holds calls, and the gate has no store; add `.sqlite(\"receipts.db\")` to the builder \
                 (with the `sqlite` feature), or `.memory()` if a restart may reset its limits and lose its holds",
            ));
        }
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

    /// Reads the files again, and puts a new engine in force if anything changed.
    pub(super) fn reload(&self, services: &Services) -> Result<bool, ConfigError> {
        let mut read = lock(&self.sources_read);
        let current = services.engine();
        let mode = read.mode;
        let engine = self.load(&mut read)?;
        let files = Snapshot::of(&read.files);
        let has_lost_something =
            engine.digest != current.digest || !engine.policy.has_the_rules_of(&current.policy);
        if has_lost_something && let Some(path) = files.cut_since(&read.in_force) {
            read.mode = mode;
            let cause = "the file is empty, or only the start of what it was; if that is meant, add a comment at its end";
            return Err(ConfigError::new(path.display(), cause));
        }
        read.in_force = files;
        if read.mode != mode {
            tracing::warn!(target: "tower_receipts", in_force = services.settings.mode.as_str(), "a new `mode` takes a restart, so the old mode stays in force");
        }
        if (&engine.policy.digest, &engine.digest) == (&current.policy.digest, &current.digest) {
            return Ok(false);
        }
        tracing::info!(target: "tower_receipts", digest = engine.policy.digest, engine_digest = engine.digest, "the policy was reloaded");
        announce_inactive_rules(&engine);
        *services.engine.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(engine);
        Ok(true)
    }

    /// The files of the latest attempt, as they are now.
    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot::of(&lock(&self.sources_read).files)
    }
}

fn announce_inactive_rules(engine: &Engine) {
    for notice in engine.policy.inactive_rules() {
        tracing::warn!(target: "tower_receipts", "{notice}");
    }
}
