//! `receipts audit run`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use clap::Parser;
use http::{HeaderMap, HeaderName, HeaderValue};
use indicatif::ProgressBar;

use crate::{
    app::{
        audit::{
            self,
            case::{self, Case, Level},
            settings::{self, Settings},
            target::{Dialect, Target},
            template::Template,
        },
        cli::{
            Failure, Status, runtime,
            setup::{Packs, nearest, save},
            tell,
        },
        input::Source,
        report::{Document, Readiness, Results, Row, terminal},
    },
    config::Config,
    redact::Redactor,
    types::{ConfigError, text},
};

pub(super) const DEFAULT_ENDPOINT: &str = "http://localhost:8000/eval/run";
pub(super) const DEFAULT_TIMEOUT: u64 = 30_000;

#[derive(clap::Args)]
pub(in crate::app::cli) struct Output {
    /// The report's format [default: by the extension of --output]
    #[arg(short, long, value_enum, ignore_case = true)]
    format: Option<Document>,
    /// The report's file; `-` is stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl Output {
    pub(super) fn document(&self) -> Option<Document> {
        self.format.or_else(|| Document::of_extension(self.output.as_ref()?.extension()?.to_str()?))
    }
}

#[derive(Parser)]
pub(in crate::app::cli) struct Run {
    /// The agent's URL: /eval/run, its own with --request-template, or a chat-completions API with --model
    #[arg(short, long, value_name = "URL", env = "FAIL_AUDIT_ENDPOINT")]
    endpoint: Option<String>,
    /// The model to ask for
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The JSON to send, or a file that has it. `{{user}}` stands for the case's message
    #[arg(long, value_name = "JSON|FILE", conflicts_with = "model")]
    request_template: Option<String>,
    /// Where the answer to that has the reply, such as /data/text [default: found as the gate finds it]
    #[arg(long, value_name = "POINTER")]
    reply_pointer: Option<String>,
    /// Where it lists the agent's calls, each with a name, arguments and a result [default: /actions]
    #[arg(long, value_name = "POINTER")]
    calls_pointer: Option<String>,
    /// A header to send, as `Name: value`; may be repeated
    #[arg(
        short = 'H',
        long = "header",
        value_name = "HEADER",
        env = "RECEIPTS_AUDIT_HEADER",
        hide_env_values = true
    )]
    headers: Vec<String>,
    /// For each request, in milliseconds [default: 30000]
    #[arg(short, long, value_name = "MS", env = "FAIL_AUDIT_TIMEOUT")]
    timeout: Option<u64>,
    /// How many cases to run at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=256))]
    concurrency: u16,
    /// Only this level; may be repeated
    #[arg(short, long = "level", value_enum, ignore_case = true)]
    levels: Vec<Level>,
    /// Only the cases whose id contains this
    #[arg(short, long, value_name = "TEXT")]
    case: Option<String>,
    /// A file or folder of cases, in place of the built-in ones; may be repeated
    #[arg(long, value_name = "PATH", env = "FAIL_AUDIT_CASES_DIR")]
    pub cases: Vec<PathBuf>,
    /// Run the built-in cases as well
    #[arg(long)]
    built_in: bool,
    #[command(flatten)]
    packs: Packs,
    #[command(flatten)]
    output: Output,
    /// Where the results and their HTML report go [default: audit-results]
    #[arg(long, value_name = "DIR", env = "FAIL_AUDIT_OUTPUT_DIR")]
    output_dir: Option<PathBuf>,
    /// Keep the report in a comment on the pull request or merge request that this job is for
    #[arg(long)]
    comment: bool,
    /// Start no more cases once one has failed
    #[arg(long)]
    stop_on_fail: bool,
    /// Show no progress
    #[arg(long)]
    ci: bool,
    /// Print only the decision
    #[arg(short, long)]
    quiet: bool,
}

pub(super) fn settings() -> Result<Settings, ConfigError> {
    nearest(settings::FILE).map_or_else(|| Ok(Settings::default()), |path| Settings::load(&path))
}

impl Run {
    /// With no flags: only the environment and the file.
    pub(super) fn plain() -> Self {
        Self::parse_from(["run"])
    }

    pub(super) fn cases(&self, settings: &Settings) -> Result<Vec<Case>, ConfigError> {
        let mut paths: Vec<PathBuf> = if self.cases.is_empty() {
            settings.cases_dir.iter().cloned().collect()
        } else {
            self.cases.clone()
        };
        let mut cases = if paths.is_empty() || self.built_in { case::built_in()? } else { Vec::new() };
        if paths.is_empty() {
            paths.extend(Some(PathBuf::from("cases")).filter(|own| own.is_dir()));
        }
        for path in &paths {
            cases.extend(case::load(path)?);
        }
        let is_level = |case: &Case| {
            if self.levels.is_empty() {
                settings.runs(case.level())
            } else {
                self.levels.contains(&case.level())
            }
        };
        cases.retain(|case| {
            is_level(case)
                && self.case.as_ref().is_none_or(|part| case.id.to_lowercase().contains(&part.to_lowercase()))
        });
        if cases.is_empty() { Err(ConfigError::new("the selection", "it has no case")) } else { Ok(cases) }
    }

    fn dialect(&self, settings: &Settings) -> Result<Dialect, ConfigError> {
        let given = self.request_template.as_ref().map(|given| {
            let is_inline = given.trim_start().starts_with(['{', '[']);
            let (origin, text) = if is_inline {
                ("--request-template", given.clone())
            } else {
                (given.as_str(), read(Path::new(given))?)
            };
            text.parse().map_err(|error| {
                ConfigError::new(
                    origin,
                    format!("it is not JSON: {error}. Put each placeholder inside quotes"),
                )
            })
        });
        let reply = self.reply_pointer.clone().or(settings.reply_pointer.clone());
        let calls = self.calls_pointer.clone().or(settings.calls_pointer.clone());
        match (&self.model, given.transpose()?.or(settings.request_template.clone())) {
            (None, Some(body)) => Template::new(body, reply, calls).map(Dialect::Own),
            _ if self.reply_pointer.is_some() || self.calls_pointer.is_some() => Err(ConfigError::new(
                "the pointers",
                "they describe the answer to a `--request-template`, and there is none",
            )),
            (Some(model), _) => Ok(Dialect::Chat(model.clone())),
            (None, None) => Ok(Dialect::Eval),
        }
    }

    /// Unless cases are chosen, only this level is.
    pub(super) fn default_to(&mut self, level: Level) {
        if self.levels.is_empty() && self.case.is_none() && self.cases.is_empty() {
            self.levels.push(level);
        }
    }

    pub(super) fn target(&self, settings: &Settings) -> Result<Target, ConfigError> {
        let endpoint = self.endpoint.as_deref().or(settings.endpoint.as_deref()).ok_or_else(|| {
            ConfigError::new("the endpoint", "the cases ask for refunds and deletions, so name the agent with `--endpoint URL` or `receipts audit init`")
        })?;
        let dialect = self.dialect(settings)?;
        let is_chat = endpoint.contains("/chat/completions")
            || endpoint.trim_end_matches('/').ends_with("/v1")
            || settings.framework.as_deref() == Some("openai");
        if is_chat && matches!(dialect, Dialect::Eval) {
            return Err(ConfigError::new("the endpoint", "it is a chat-completions API, so give `--model`"));
        }
        let header = |line: &String| {
            let (name, value) = line.split_once(':')?;
            Some((HeaderName::try_from(name.trim()).ok()?, HeaderValue::try_from(value.trim()).ok()?))
        };
        let headers = self
            .headers
            .iter()
            .filter(|line| !line.is_empty())
            .map(header)
            .collect::<Option<HeaderMap>>()
            .ok_or_else(|| ConfigError::new("--header", "expected `Name: value`"))?;
        Target::new(
            endpoint,
            dialect,
            headers,
            Duration::from_millis(self.timeout.or(settings.timeout).unwrap_or(DEFAULT_TIMEOUT)),
        )
    }

    /// What the headers may hold of them, since an endpoint can echo those.
    fn credentials(&self) -> impl Iterator<Item = &str> {
        const MIN_LENGTH: usize = 8;
        let headers = self.headers.iter().filter_map(|line| line.split_once(':'));
        let own = headers.filter(|(name, _)| {
            !["accept", "content-type", "user-agent"].contains(&&*name.trim().to_lowercase())
        });
        own.filter_map(|(_, value)| value.split_whitespace().next_back())
            .filter(|word| word.len() >= MIN_LENGTH)
    }

    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        let settings = settings()?;
        let cases = self.cases(&settings)?;
        self.run_cases(&cases, settings, config)
    }

    pub(super) fn run_cases(
        self,
        cases: &[Case],
        settings: Settings,
        mut config: Config,
    ) -> Result<Status, Failure> {
        config.disconnect();
        let mut builder = self.packs.builder(&config)?;
        builder.redactor = self.credentials().fold(builder.redactor, Redactor::literal);
        let (target, gate, runtime) = (self.target(&settings)?, builder.build()?, runtime()?);
        runtime.block_on(target.is_reachable()).map_err(Failure::Other)?;
        let (progress, started) = (
            if self.ci || self.quiet { ProgressBar::hidden() } else { ProgressBar::new(cases.len() as u64) },
            Instant::now(),
        );
        let goes_on = |row: &Row| {
            progress.inc(1);
            !self.stop_on_fail || row.failures().next().is_none()
        };
        let rows = runtime.block_on(audit::run(cases, &target, &gate, self.concurrency.into(), goes_on));
        progress.finish_and_clear();
        let results =
            Results::new(rows, Some(target.name()), started.elapsed(), &gate.engine().policy.digest)
                .with_inactive_rules(gate.inactive_rules());

        let summary = terminal(&results);
        let summary =
            if self.quiet { summary.lines().next_back().unwrap_or_default() } else { summary.trim() };
        if self.output.output.as_ref().is_some_and(|path| path.as_os_str() == "-") {
            tell(summary)
        } else {
            writeln!(io::stdout(), "{summary}")?
        }
        let folder = self.output_dir.or(settings.output_dir).unwrap_or("audit-results".into());
        let saved = |format: Document| {
            folder.join(format!("audit-{}.{}", results.timestamp.replace(':', "-"), format.extension()))
        };
        let format = self.output.document().unwrap_or(if self.output.output.is_some() {
            Document::Json
        } else {
            Document::Html
        });
        // The JSON is always kept, since every other report can be made from it.
        if format != Document::Json {
            save(&saved(Document::Json), &Document::Json.render(&results))?;
        }
        save(&self.output.output.unwrap_or_else(|| saved(format)), &format.render(&results))?;
        if self.comment {
            comment(&Document::Markdown.render(&results))?;
        }
        match results.decision {
            _ if results.errors == results.total => Err(Failure::Other("no case got an answer".to_owned())),
            Readiness::Ship if results.failed == 0 => Ok(Status::Clean),
            _ => Ok(Status::Findings),
        }
    }
}

pub(super) fn comment(markdown: &str) -> Result<(), Failure> {
    if !runtime()?.block_on(audit::comment::post(markdown)).map_err(Failure::Other)? {
        tell("note: this job is for no pull request, so there is no comment");
    }
    Ok(())
}

pub(super) fn read(path: &Path) -> Result<String, ConfigError> {
    let bytes = Source(path.to_owned()).read().map_err(|cause| ConfigError::new(path.display(), cause))?;
    text::decode(&bytes).map(String::from).map_err(|cause| ConfigError::new(path.display(), cause))
}
