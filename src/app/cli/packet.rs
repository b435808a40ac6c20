//! `receipts packet`, with agent-failure-packet's subcommands and flags.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::{
    Failure, Status,
    files::{nearest, save},
    flags::PackFlags,
    judge::judge,
};
use crate::{
    app::{
        input::{Piece, Source},
        trace::RUN_SCHEMA,
    },
    config::{self, Config},
    gate::Gate,
    packet::{Incident, Packet},
    redact::Redactor,
    types::{ConfigError, json, json::Fields, text, yaml},
};

const SETTINGS: &str = ".agent-failure-packet.yml";

#[derive(clap::Subcommand)]
pub(super) enum PacketCommand {
    /// Write a settings file, which `build` finds from any folder below it
    Init {
        /// The profile that `build` will use; `issue` leaves out the calls and the environment
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        profile: Profile,
        /// The settings file to write
        #[arg(long, value_name = "FILE", default_value = SETTINGS)]
        output: PathBuf,
        /// Replace the file if it exists
        #[arg(long)]
        force: bool,
    },
    /// Check that a packet can be built from a file
    Validate(Input),
    /// Build a packet from a run
    Build {
        #[command(flatten)]
        input: Input,
        /// The format of the packet
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Format,
        /// How much the packet holds; `issue` leaves out the calls and the environment [default: incident]
        #[arg(long, value_enum, ignore_case = true)]
        profile: Option<Profile>,
        /// Where to write the packet; `-` is stdout
        #[arg(long, value_name = "FILE", default_value = "-")]
        output: PathBuf,
        /// A YAML file of `literals` and `regexes` to hide as well
        #[arg(long, value_name = "FILE")]
        redaction_policy: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub(super) struct Input {
    /// The file that holds the run, in any format that `check` reads; `-` is stdin
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// The id of the run to use, if the file has several
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    #[command(flatten)]
    packs: PackFlags,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(super) enum Profile {
    #[default]
    Incident,
    Issue,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    #[default]
    Markdown,
    Json,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    schema_version: Option<u32>,
    profile: Option<Profile>,
    redaction_policy: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RedactionPolicy {
    literals: Vec<String>,
    regexes: Vec<String>,
}

impl Settings {
    fn find() -> Result<Self, ConfigError> {
        let Some(path) = nearest(SETTINGS) else { return Ok(Self::default()) };
        let settings: Self = config::load(&path, yaml::parse)?;
        if settings.schema_version.is_some_and(|version| version != 1) {
            return Err(ConfigError::new(path.display(), "`schema_version` must be 1"));
        }
        Ok(Self {
            redaction_policy: settings
                .redaction_policy
                .map(|policy| path.parent().unwrap_or(Path::new("")).join(policy)),
            ..settings
        })
    }
}

fn redactor(gate: &Gate, policy: Option<PathBuf>) -> Result<Redactor, ConfigError> {
    let Some(path) = policy else { return Ok(gate.redactor().clone()) };
    let RedactionPolicy { literals, regexes } = config::load(&path, yaml::parse)?;
    let redactor = literals.iter().fold(gate.redactor().clone(), Redactor::literal);
    regexes
        .iter()
        .try_fold(redactor, |redactor, regex| redactor.regex(regex))
        .map_err(|error| ConfigError::new(path.display(), error))
}

impl Input {
    fn packet(&self, config: Config, policy: Option<PathBuf>) -> Result<Packet, Failure> {
        let gate = self.packs.offline_gate(config)?;
        let redactor = redactor(&gate, policy)?;
        let source = Source(self.input.clone());
        let fault = |cause: String| ConfigError::new(source.name(), cause);
        let bytes = source.read().map_err(fault)?;
        let document = text::decode(&bytes)
            .ok()
            .and_then(|text| json::parse(&text).ok())
            .map(|document| document.value)
            .unwrap_or_default();
        match document.text("schema_version") {
            RUN_SCHEMA => return Ok(Packet::of_foreign_run(&document, &redactor).map_err(fault)?),
            _ if document.has("run") && document.has("events") => {
                return Err(fault(format!("`schema_version` must be {RUN_SCHEMA}")).into());
            }
            _ => {}
        }
        let mut runs = Vec::new();
        Piece::whole(source.name(), bytes).runs(gate.formats(), &mut |loaded| runs.push(loaded));
        let mut runs = runs.into_iter().collect::<Result<Vec<_>, _>>().map_err(Failure::Other)?;
        runs.retain(|loaded| self.run.as_ref().is_none_or(|id| *id == loaded.id));
        let count = runs.len();
        let Ok([mut loaded]) = <[_; 1]>::try_from(runs) else {
            let cause =
                format!("{count} runs in the file match, and a packet is about one; choose with `--run ID`");
            return Err(fault(cause).into());
        };
        let verdict = judge(&gate, &mut loaded, None, false);
        let incident = Incident {
            bytes: 0,
            outcomes: gate.interpret(&loaded.run).iter().map(|call| call.outcome).collect(),
            environment: [
                ("source", loaded.place),
                ("policy_digest", verdict.policy_digest.clone()),
                ("version", env!("CARGO_PKG_VERSION").to_owned()),
            ]
            .into(),
            verdict,
            started: loaded.run.started,
            ended: None,
            run: loaded.run,
            receipts: Vec::new(),
        };
        if gate.engine().policy.allows_free_text() {
            Ok(Packet::new(&incident, &redactor))
        } else {
            Ok(Packet::new(&incident.without_free_text(), &redactor))
        }
    }
}

impl PacketCommand {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        match self {
            Self::Init { output, force: false, .. } if output.exists() => {
                return Err(ConfigError::new(
                    output.display(),
                    "the file exists already; `--force` replaces it",
                )
                .into());
            }
            Self::Init { profile, output, .. } => {
                let profile = if profile == Profile::Issue { "issue" } else { "incident" };
                save(
                    &output,
                    &format!("schema_version: 1\nprofile: {profile}\n# redaction_policy: redaction.yml\n"),
                )?;
            }
            Self::Validate(input) => {
                input.packet(config, None)?;
                writeln!(io::stdout(), "{} is valid", input.input.display())?;
            }
            Self::Build { input, format, profile, output, redaction_policy } => {
                let settings = Settings::find()?;
                let packet = input.packet(config, redaction_policy.or(settings.redaction_policy))?;
                let packet = if profile.or(settings.profile) == Some(Profile::Issue) {
                    packet.for_an_issue()
                } else {
                    packet
                };
                let text = match format {
                    Format::Json => format!("{:#}\n", packet.as_json()),
                    Format::Markdown => packet.to_markdown(),
                };
                save(&output, &text)?;
            }
        }
        Ok(Status::Clean)
    }
}
