//! `receipts policy`.

mod cases;
mod describe;
mod draft;
mod scene;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{Failure, Status, complain, setup::Packs};
use crate::{
    action::ToolMap,
    config::{self, Config},
    gate::Gate,
    policy::Pack,
    types::{ConfigError, text::inert},
};

#[derive(clap::Subcommand)]
pub(super) enum Policy {
    /// List the rules in force, or with no pack configured every built-in one
    List {
        /// Packs, by name or path
        #[arg(value_name = "PACK")]
        names: Vec<String>,
        #[command(flatten)]
        packs: Packs,
    },
    /// Print a pack as YAML, to review it or to start your own from
    Show {
        /// A pack, by name or path
        #[arg(value_name = "PACK")]
        name: String,
    },
    /// Check packs and tool maps for mistakes, or with none given the configuration
    Lint {
        /// Packs by name or path, and tool maps by path
        #[arg(value_name = "PACK|MAP")]
        names: Vec<String>,
    },
    /// Run the tests beside packs, or with none given those of the built-in packs
    Test {
        /// Packs by name or path, test files, or folders of them
        #[arg(value_name = "PACK|PATH")]
        names: Vec<String>,
    },
    /// Explain a rule, or what the rules make of one call
    Explain(Box<describe::Explain>),
    /// Draft a tool map from recorded runs
    Map(draft::Draft),
}

impl Policy {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        match self {
            Self::List { names, mut packs } => {
                packs.packs.extend(names);
                describe::list(&packs_or_all(packs, config)?)
            }
            Self::Show { name } => {
                let (pack, unenforced) = match Pack::named(&name) {
                    None if Path::new(&name).is_file() => config::load(Path::new(&name), Pack::translated)?,
                    _ => (config::pack(&name, Path::new(""))?, Vec::new()),
                };
                for key in unenforced {
                    super::tell(&inert(&format!(
                        "warning: {name}: `{key}` cannot be enforced, and is left out"
                    )));
                }
                io::stdout().write_all(pack.source.as_bytes())?;
                Ok(Status::Clean)
            }
            Self::Lint { names } => lint(&names, config),
            Self::Test { names } => cases::run(&names, &config),
            Self::Explain(command) => command.run(config),
            Self::Map(command) => command.run(config),
        }
    }
}

fn packs_or_all(mut packs: Packs, config: Config) -> Result<Gate, ConfigError> {
    if packs.packs.is_empty() && config.packs.is_empty() {
        packs.packs.extend(Pack::names().map(str::to_owned));
    }
    packs.offline_gate(config)
}

fn lint(names: &[String], config: Config) -> Result<Status, Failure> {
    let build = |name: &String| {
        let path = PathBuf::from(name);
        let is_map =
            path.is_file() && config::read_text(&path)?.lines().any(|line| line.starts_with("tools:"));
        if is_map {
            config.apply(Gate::builder())?.tool_map(config::load(&path, ToolMap::from_yaml)?)
        } else {
            config.reading_calls()?.pack_named(name.clone())
        }
        .build()
    };
    if let Some(name) = names.iter().find(|name| Pack::named(name).is_none() && !Path::new(name).is_file()) {
        config::pack(name, Path::new(""))?;
    }
    let gates: Vec<_> = names.iter().map(|name| (name.as_str(), build(name))).collect();
    let gates = match gates.is_empty() {
        true if config.packs.is_empty() => {
            return Err(Failure::Other(
                "nothing was checked: name a pack, or list `packs` in receipts.toml".to_owned(),
            ));
        }
        true => vec![(
            "the configuration",
            config.apply(Gate::builder()).and_then(|_| Packs::default().offline_gate(config)),
        )],
        false => gates,
    };
    let (mut out, mut status) = (io::stdout().lock(), Status::Clean);
    for (name, gate) in gates {
        match gate.map(|gate| gate.engine()) {
            Ok(engine) => {
                let packs = engine.policy.packs.iter().skip(1);
                for warning in
                    engine.interpreter.map_warnings().into_iter().chain(engine.policy.inactive_rules())
                {
                    writeln!(out, "warning: {}", inert(&warning))?;
                }
                let rules = packs.flat_map(|pack| &pack.rules);
                let (all, inactive) =
                    (rules.clone().count(), rules.filter(|rule| !rule.needs.is_empty()).count());
                let counts = if all == 0 {
                    String::new()
                } else {
                    format!(": {all} rules, {inactive} inactive until configured")
                };
                writeln!(out, "{} is valid{counts}", inert(name))?;
            }
            Err(error) => {
                complain(&error.to_string());
                status = Status::Findings;
            }
        }
    }
    Ok(status)
}
