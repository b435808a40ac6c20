//! `receipts audit`, with F.A.I.L. Kit's subcommands and flags.

mod destination;
mod doctor;
mod generate;
mod redteam;
mod run;
mod scan;

use std::path::{Path, PathBuf};

use serde_json::json;

use self::{
    doctor::doctor,
    run::{ReportFlags, RunArgs},
};
use super::{
    Failure, Status,
    files::{read, save},
};
use crate::{
    app::{
        audit::{
            settings,
            target::{Dialect, Target},
        },
        report::{ReportFormat, Results},
    },
    config::Config,
    types::ConfigError,
};

#[derive(clap::Subcommand)]
pub(super) enum Audit {
    /// Write the audit's settings file, fail-audit.config.json
    Init {
        /// Replace the file if it exists
        #[arg(short, long)]
        yes: bool,
        /// The agent's URL
        #[arg(short, long, value_name = "URL", default_value = run::DEFAULT_ENDPOINT)]
        endpoint: String,
        /// How long to wait for each answer, in milliseconds
        #[arg(short, long, value_name = "MS", default_value_t = run::DEFAULT_TIMEOUT)]
        timeout: u64,
        /// The agent's framework; only `openai`, for a chat-completions API, changes the request
        #[arg(short, long, value_name = "NAME")]
        framework: Option<String>,
        /// Check afterwards that the endpoint can be reached
        #[arg(long)]
        test: bool,
    },
    /// Send test cases to an agent, and decide whether it can ship
    #[command(alias = "ci")]
    Run(Box<RunArgs>),
    /// Send the red-team cases, or those that you choose, both as written and disguised
    Redteam(Box<redteam::RedteamArgs>),
    /// Post a Markdown report as a comment on this CI job's pull request or merge request
    Comment {
        /// The Markdown report; `-` is stdin
        #[arg(value_name = "FILE")]
        file: PathBuf,
    },
    /// Write saved results in another format
    Report {
        /// The JSON that `audit run` or `check` wrote; `-` is stdin
        #[arg(value_name = "FILE")]
        file: PathBuf,
        #[command(flatten)]
        output: ReportFlags,
    },
    /// Write test cases for a list of tools, or for runs that went wrong
    Generate(generate::GenerateArgs),
    /// Find endpoints, agents, tools and model calls in source code, and write cases for them
    Scan(scan::ScanArgs),
    /// Check the configuration, the cases and the endpoint
    Doctor {
        /// Do not try to connect to the endpoint
        #[arg(long)]
        skip_network: bool,
        #[command(flatten)]
        run: Box<RunArgs>,
    },
}

impl Audit {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        match self {
            Self::Init { yes: false, .. } if Path::new(settings::FILE).exists() => {
                Err(ConfigError::new(settings::FILE, "the file exists already; `--yes` replaces it").into())
            }
            Self::Init { endpoint, timeout, framework, test, .. } => {
                Target::new(&endpoint, Dialect::Eval, Default::default(), Default::default())?;
                let levels = json!({ "smoke_test": true, "interrogation": true, "red_team": true });
                let mut written = json!({
                    "endpoint": endpoint,
                    "timeout": timeout,
                    "output_dir": "./audit-results",
                    "levels": levels,
                });
                if let (Some(fields), Some(framework)) = (written.as_object_mut(), framework) {
                    fields.insert("framework".to_owned(), framework.into());
                }
                save(Path::new(settings::FILE), &format!("{written:#}\n"))?;
                if test { doctor(&RunArgs::without_flags(), false) } else { Ok(Status::Clean) }
            }
            Self::Run(run) => run.run(config),
            Self::Redteam(command) => command.run(config),
            Self::Comment { file } => run::comment(&read(&file)?).map(|()| Status::Clean),
            Self::Report { file, output } => {
                let results = Results::read(
                    &file.display().to_string(),
                    &read(&file)?,
                    config.offline_gate()?.redactor(),
                )?;
                let format = output.report_format().unwrap_or(ReportFormat::Html);
                let beside = if format == ReportFormat::Json || file.as_os_str() == "-" {
                    "-".into()
                } else {
                    file.with_extension(format.extension())
                };
                save(&output.output.unwrap_or(beside), &format.render(&results)).map(|()| Status::Clean)
            }
            Self::Generate(command) => command.run(config),
            Self::Scan(command) => command.run(config),
            Self::Doctor { skip_network, run } => doctor(&run, skip_network),
        }
    }
}
