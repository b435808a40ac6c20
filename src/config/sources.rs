//! The files that a gate's rules come from, which a reload reads again.

use std::path::{Path, PathBuf};

use super::files::load;
use crate::{
    engine::Profile,
    gate::{GateBuilder, Rules},
    policy::{Pack, Spec},
    types::ConfigError,
};

impl GateBuilder {
    /// Adds the pack in this file, which [`Gate::reload`](crate::Gate::reload) reads again.
    pub fn pack_file(self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        self.source(move |rules| watch(rules, &path, Pack::from_yaml).map(|pack| rules.packs.push(pack)))
    }

    /// Adds the behaviour spec in this file, which [`Gate::reload`](crate::Gate::reload) reads again.
    pub fn spec_file(self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        self.source(move |rules| watch(rules, &path, Spec::from_yaml).map(|spec| rules.specs.push(spec)))
    }

    /// Judges replies with the profile in this file, which [`Gate::reload`](crate::Gate::reload) reads again.
    pub fn profile_file(self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        self.source(move |rules| {
            choose_profile(rules, path.clone());
            Ok(())
        })
    }

    /// Adds a built-in pack by its name, or else a file.
    #[cfg(feature = "cli")]
    pub(crate) fn pack_named(self, name: String) -> Self {
        self.source(move |rules| add_pack(rules, &name, Path::new("")))
    }
}

pub(super) fn choose_profile(rules: &mut Rules, path: PathBuf) {
    rules.profile = Some(Box::new(move |rules| {
        watch(rules, &path, Profile::from_json).map(|profile| rules.loaded_profile = Some(profile))
    }));
}

/// Loads a file that a reload looks at.
pub(super) fn watch<T>(
    rules: &mut Rules,
    path: &Path,
    parse: fn(&str, &str) -> Result<T, ConfigError>,
) -> Result<T, ConfigError> {
    rules.files.push(path.to_owned());
    load(path, parse)
}

/// A built-in pack by its name, or a file under `base`.
pub(crate) fn pack(name: &str, base: &Path) -> Result<Pack, ConfigError> {
    let path = base.join(name);
    match Pack::named(name) {
        Some(pack) => Ok(pack),
        None if path.exists() => load(&path, Pack::from_yaml),
        None => {
            let names: Vec<&str> = Pack::names().collect();
            Err(ConfigError::new(
                format!("pack `{name}`"),
                format!("the name is neither a file nor one of the built-in packs: {}", names.join(", ")),
            ))
        }
    }
}

pub(super) fn add_pack(rules: &mut Rules, name: &str, base: &Path) -> Result<(), ConfigError> {
    rules.files.push(base.join(name));
    pack(name, base).map(|pack| rules.packs.push(pack))
}
