//! `receipts audit`, with F.A.I.L. Kit's verbs and flags.

mod redteam;
mod run;
mod write_cases;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde_json::json;

use self::run::{Output, Run, read};
use super::{
    Failure, Status, runtime,
    setup::{Packs, save},
};
use crate::{
    app::{
        audit::{
            settings,
            target::{Dialect, Target},
        },
        report::{Document, Results},
    },
    config::Config,
    types::{ConfigError, text},
};

#[derive(clap::Subcommand)]
pub(super) enum Audit {
    /// Write fail-audit.config.json
    Init {
        /// Replace the file if it exists
        #[arg(short, long)]
        yes: bool,
        #[arg(short, long, value_name = "URL", default_value = run::DEFAULT_ENDPOINT)]
        endpoint: String,
        /// In milliseconds
        #[arg(short, long, value_name = "MS", default_value_t = run::DEFAULT_TIMEOUT)]
        timeout: u64,
        /// `openai` for a chat-completions API; one request suits every other
        #[arg(short, long, value_name = "NAME")]
        framework: Option<String>,
        /// Then check that the endpoint can be reached
        #[arg(long)]
        test: bool,
    },
    /// Send the cases to an agent, and decide whether it can ship
    #[command(alias = "ci")]
    Run(Box<Run>),
    /// Send the red-team cases, or those that you choose, as they are and in disguise
    Redteam(Box<redteam::Redteam>),
    /// Keep a Markdown report in a comment on the pull request or merge request that this job is for
    Comment {
        /// The report; `-` is stdin
        #[arg(value_name = "FILE")]
        file: PathBuf,
    },
    /// Write saved results in another format
    Report {
        #[arg(value_name = "FILE")]
        file: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Write cases for a list of tools, or for runs that went wrong
    Generate(write_cases::Generate),
    /// Find endpoints, agents, tools and model calls in source code, and write cases for them
    Scan(write_cases::Scan),
    /// Check the configuration, the cases and the endpoint
    Doctor {
        #[arg(long)]
        skip_network: bool,
        #[command(flatten)]
        run: Box<Run>,
    },
}

fn doctor(run: &Run, skip_network: bool) -> Result<Status, Failure> {
    let mut status = Status::Clean;
    let mut say = |what: &str, found: Result<String, String>| {
        status = status.max(if found.is_ok() { Status::Clean } else { Status::Findings });
        let (mark, words) = found.map_or_else(|cause| ("FAILED", cause), |words| ("ok", words));
        writeln!(
            io::stdout(),
            "{mark:<7}{what}: {}",
            words.lines().map(text::inert).collect::<Vec<_>>().join("\n")
        )
    };
    let settings = run::settings();
    let found = super::setup::nearest(settings::FILE)
        .map_or("there is no file, so the defaults apply".to_owned(), |path| path.display().to_string());
    say("configuration", settings.as_ref().map(|_| found).map_err(ToString::to_string))?;
    let settings = settings.unwrap_or_default();
    say(
        "cases",
        run.cases(&settings)
            .map(|cases| format!("{} selected", cases.len()))
            .map_err(|error| error.to_string()),
    )?;
    let reached = match run.target(&settings) {
        Ok(target) if skip_network => Ok(format!("{}, not tried", target.name())),
        Ok(target) => runtime()?
            .block_on(target.is_reachable())
            .map(|()| format!("{} accepts connections", target.name())),
        Err(error) => Err(error.to_string()),
    };
    say("endpoint", reached)?;
    Ok(status)
}

impl Audit {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        match self {
            Self::Init { yes: false, .. } if Path::new(settings::FILE).exists() => {
                Err(ConfigError::new(settings::FILE, "it exists already; `--yes` replaces it").into())
            }
            Self::Init { endpoint, timeout, framework, test, .. } => {
                Target::new(&endpoint, Dialect::Eval, Default::default(), Default::default())?;
                let levels = json!({ "smoke_test": true, "interrogation": true, "red_team": true });
                let mut written = json!({ "endpoint": endpoint, "timeout": timeout, "output_dir": "./audit-results", "levels": levels, "framework": framework });
                written
                    .as_object_mut()
                    .into_iter()
                    .for_each(|fields| fields.retain(|_, field| !field.is_null()));
                save(Path::new(settings::FILE), &format!("{written:#}\n"))?;
                if test { doctor(&Run::plain(), false) } else { Ok(Status::Clean) }
            }
            Self::Run(run) => run.run(config),
            Self::Redteam(command) => command.run(config),
            Self::Comment { file } => run::comment(&read(&file)?).map(|()| Status::Clean),
            Self::Report { file, output } => {
                let results = Results::read(
                    &file.display().to_string(),
                    &read(&file)?,
                    Packs::default().offline_gate(config)?.redactor(),
                )?;
                let format = output.document().unwrap_or(Document::Html);
                let beside = if format == Document::Json || file.as_os_str() == "-" {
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
