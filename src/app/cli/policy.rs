//! `receipts policy`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    Failure, Status, complain,
    flags::{CallerFlags, PackFlags},
    runs::each_run,
    runtime,
};
use crate::{
    action::ToolMap,
    app::policy::{Step, cases, describe, draft::MapDraft},
    config::{self, Config},
    gate::Gate,
    policy::Pack,
    types::{
        ConfigError,
        text::{counted, inert},
    },
};

#[derive(clap::Subcommand)]
pub(super) enum Policy {
    /// List the rules in force; with no pack configured, list every built-in rule
    List {
        /// The packs to list, by name or path
        #[arg(value_name = "PACK")]
        names: Vec<String>,
        #[command(flatten)]
        packs: PackFlags,
    },
    /// Print a pack as YAML, to review it or to start your own from
    Show {
        /// The pack to print, by name or path
        #[arg(value_name = "PACK")]
        name: String,
    },
    /// Check packs and tool maps for mistakes
    Lint {
        /// Packs by name or path, and tool maps by path [default: those in the configuration]
        #[arg(value_name = "PACK|MAP")]
        names: Vec<String>,
    },
    /// Run the tests of packs
    Test {
        /// Packs by name or path, test files, or folders of them [default: the built-in packs]
        #[arg(value_name = "PACK|PATH")]
        names: Vec<String>,
    },
    /// Explain a rule, or show what the rules would decide about one call
    Explain(Box<ExplainArgs>),
    /// Draft a tool map, which says what each tool does, from recorded runs
    Map(MapArgs),
}

#[derive(clap::Args)]
pub(super) struct MapArgs {
    /// Files or folders of recorded runs; `-` is stdin
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Map only this server's tools
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct ExplainArgs {
    /// The id of a rule, such as fin.payout
    #[arg(value_name = "RULE", required_unless_present = "tool", conflicts_with_all = ["tool", "CallerFlags"])]
    rule: Option<String>,
    /// Try a call of this tool against the rules
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// The server that the tool belongs to
    #[arg(long, value_name = "NAME", requires = "tool")]
    server: Option<String>,
    /// The call's arguments
    #[arg(long, value_name = "JSON", requires = "tool", value_parser = |text: &str| serde_json::from_str::<Value>(text))]
    args: Option<Value>,
    #[command(flatten)]
    caller_flags: CallerFlags,
    #[command(flatten)]
    packs: PackFlags,
}

impl Policy {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        match self {
            Self::List { names, mut packs } => {
                packs.packs.extend(names);
                describe::list(&packs_or_all(packs, config)?, &mut io::stdout().lock())?;
                Ok(Status::Clean)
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
            Self::Test { names } => test(&names, &config),
            Self::Explain(command) => command.run(config),
            Self::Map(command) => command.run(config),
        }
    }
}

impl ExplainArgs {
    fn run(self, mut config: Config) -> Result<Status, Failure> {
        let (facts, is_allowed) = match self.rule {
            Some(id) => (describe::rule(&id, &packs_or_all(self.packs, config)?.engine().policy)?, true),
            None => {
                config.disconnect();
                let gate = self.packs.builder(&config)?.build()?;
                if !gate.engine().policy.has_packs() {
                    return Err(Failure::Other(
                        "no pack is loaded: give `--pack`, or list `packs` in receipts.toml".to_owned(),
                    ));
                }
                let step = Step {
                    tool: self.tool.unwrap_or_default(),
                    server: self.server,
                    args: self.args,
                    ..Step::default()
                };
                runtime()?.block_on(describe::call(
                    &gate,
                    self.packs.builder(&config)?,
                    step,
                    self.caller_flags.caller(),
                ))?
            }
        };
        let mut out = io::stdout().lock();
        facts.iter().try_for_each(|(name, text)| writeln!(out, "{:<12} {}", inert(name), inert(text)))?;
        Ok(Status::findings_if(!is_allowed))
    }
}

impl MapArgs {
    fn run(self, config: Config) -> Result<Status, Failure> {
        let gate = config.offline_gate()?;
        let mut draft = MapDraft::new(self.server);
        let status = each_run(&self.paths, &gate, |loaded| {
            gate.interpret(&loaded.run).iter().for_each(|call| draft.add(call));
            Ok(Status::Clean)
        })?;
        if draft.is_empty() {
            return Err(Failure::Other(
                "there is nothing to map: the runs hold no matching tool call; \
                check the paths and `--server`"
                    .to_owned(),
            ));
        }
        draft.write(&mut io::stdout().lock())?;
        Ok(status)
    }
}

fn test(names: &[String], config: &Config) -> Result<Status, Failure> {
    let cases::Results { run, failed, remarks } = runtime()?.block_on(cases::run(names, config))?;
    let mut out = io::stdout().lock();
    remarks.iter().try_for_each(|remark| writeln!(out, "{}", inert(remark)))?;
    if run == 0 {
        return Err(Failure::Other(
            "no test was found; name a test file, or a pack that has tests beside it".to_owned(),
        ));
    }
    writeln!(out, "{} run: {} passed, {failed} failed", counted(run, "test"), run - failed)?;
    Ok(Status::findings_if(failed > 0))
}

fn packs_or_all(mut packs: PackFlags, config: Config) -> Result<Gate, ConfigError> {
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
        let builder = if is_map {
            config.builder()?.tool_map(config::load(&path, ToolMap::from_yaml)?)
        } else {
            config.reading_calls()?.pack_named(name.clone())
        };
        builder.build()
    };
    if let Some(name) = names.iter().find(|name| Pack::named(name).is_none() && !Path::new(name).is_file()) {
        config::pack(name, Path::new(""))?;
    }
    let gates: Vec<_> = if !names.is_empty() {
        names.iter().map(|name| (name.as_str(), build(name))).collect()
    } else if config.packs.is_empty() {
        let cause = "nothing was checked: name a pack, or list `packs` in receipts.toml";
        return Err(Failure::Other(cause.to_owned()));
    } else {
        // The first builder checks the store and the sinks, which an offline gate leaves out.
        vec![("the configuration", config.builder().and_then(|_| config.offline_gate()))]
    };
    let mut out = io::stdout().lock();
    let mut status = Status::Clean;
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
                let all = rules.clone().count();
                let inactive = rules.filter(|rule| !rule.needs.is_empty()).count();
                let counts = if all == 0 {
                    String::new()
                } else {
                    format!(": {}, {inactive} inactive until configured", counted(all, "rule"))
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
