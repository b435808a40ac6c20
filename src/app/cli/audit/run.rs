//! `receipts audit run`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use clap::Parser;
use http::{HeaderMap, HeaderName, HeaderValue};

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
            Failure, Status,
            files::{nearest, read, save},
            flags::PackFlags,
            process::suggest_explain,
            progress::Progress,
            runtime, tell,
        },
        report::{FindingCodes, Readiness, ReportFormat, Results, Row, terminal},
    },
    config::Config,
    redact::Redactor,
    types::ConfigError,
};

pub(super) const DEFAULT_ENDPOINT: &str = "http://localhost:8000/eval/run";
pub(super) const DEFAULT_TIMEOUT: u64 = 30_000;

#[derive(clap::Args)]
pub(in crate::app::cli) struct ReportFlags {
    /// The report's format [default: chosen by the extension of --output]
    #[arg(short, long, value_enum, ignore_case = true)]
    format: Option<ReportFormat>,
    /// Where to write the report; `-` is stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl ReportFlags {
    pub(super) fn report_format(&self) -> Option<ReportFormat> {
        self.format.or_else(|| ReportFormat::of_extension(self.output.as_ref()?.extension()?.to_str()?))
    }
}

#[derive(Parser)]
pub(in crate::app::cli) struct RunArgs {
    /// The agent's URL: an /eval/run endpoint, any JSON API with --request-template, or a chat-completions API with --model
    #[arg(short, long, value_name = "URL", env = "FAIL_AUDIT_ENDPOINT")]
    endpoint: Option<String>,
    /// The model to ask a chat-completions API for
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The JSON to send, or a file that holds it; `{{user}}` stands for the case's message
    #[arg(long, value_name = "JSON|FILE", conflicts_with = "model")]
    request_template: Option<String>,
    /// A JSON pointer to the reply in the agent's response, such as /data/text [default: found as the gate finds it]
    #[arg(long, value_name = "POINTER")]
    reply_pointer: Option<String>,
    /// A JSON pointer to the calls in the agent's response, each with a name, arguments and a result [default: /actions]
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
    /// How long to wait for each answer, in milliseconds [default: 30000]
    #[arg(short, long, value_name = "MS", env = "FAIL_AUDIT_TIMEOUT")]
    timeout: Option<u64>,
    /// How many cases to run at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=256))]
    concurrency: u16,
    /// Run only the cases of this level; may be repeated
    #[arg(short, long = "level", value_enum, ignore_case = true)]
    levels: Vec<Level>,
    /// Run only the cases whose id contains this text
    #[arg(short, long, value_name = "TEXT")]
    case: Option<String>,
    /// Run the cases in this file or folder instead of the built-in ones; may be repeated
    #[arg(long, value_name = "PATH", env = "FAIL_AUDIT_CASES_DIR")]
    pub cases: Vec<PathBuf>,
    /// Run the built-in cases as well
    #[arg(long)]
    built_in: bool,
    #[command(flatten)]
    packs: PackFlags,
    #[command(flatten)]
    output: ReportFlags,
    /// The folder for the results and their HTML report [default: audit-results]
    #[arg(long, value_name = "DIR", env = "FAIL_AUDIT_OUTPUT_DIR")]
    output_dir: Option<PathBuf>,
    /// Post the report as a comment on this CI job's pull request or merge request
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

impl RunArgs {
    /// Takes everything from the environment and the settings file.
    pub(super) fn without_flags() -> Self {
        Self::parse_from(["run"])
    }

    pub(super) fn cases(&self, settings: &Settings) -> Result<Vec<Case>, ConfigError> {
        let mut paths: Vec<PathBuf> = if self.cases.is_empty() {
            settings.cases_dir.iter().cloned().collect()
        } else {
            self.cases.clone()
        };
        let mut cases = if paths.is_empty() || self.built_in { case::built_in()? } else { Vec::new() };
        if paths.is_empty() && Path::new("cases").is_dir() {
            paths.push("cases".into());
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
        if cases.is_empty() {
            return Err(ConfigError::new(
                "the selection",
                "no case matches; check `--level`, `--case` and `--cases`",
            ));
        }
        Ok(cases)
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
                    format!("the template is not JSON: {error}; put each placeholder inside quotes"),
                )
            })
        });
        let reply = self.reply_pointer.clone().or(settings.reply_pointer.clone());
        let calls = self.calls_pointer.clone().or(settings.calls_pointer.clone());
        match (&self.model, given.transpose()?.or(settings.request_template.clone())) {
            (None, Some(body)) => Template::new(body, reply, calls).map(Dialect::Custom),
            _ if self.reply_pointer.is_some() || self.calls_pointer.is_some() => Err(ConfigError::new(
                "--reply-pointer and --calls-pointer",
                "these flags describe the response to a template; give `--request-template` too",
            )),
            (Some(model), _) => Ok(Dialect::Chat(model.clone())),
            (None, None) => Ok(Dialect::Eval),
        }
    }

    /// Selects this level, unless the flags already choose cases.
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
            return Err(ConfigError::new(
                "the endpoint",
                "the URL is a chat-completions API, so give `--model`",
            ));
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

    /// The secrets that the headers may hold. They are redacted, since an endpoint can echo them.
    fn credentials(&self) -> impl Iterator<Item = &str> {
        const MIN_LENGTH: usize = 8;
        let headers = self.headers.iter().filter_map(|line| line.split_once(':'));
        let custom = headers.filter(|(name, _)| {
            !["accept", "content-type", "user-agent"].contains(&&*name.trim().to_lowercase())
        });
        custom
            .filter_map(|(_, value)| value.split_whitespace().next_back())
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
        let target = self.target(&settings)?;
        let gate = builder.build()?;
        let runtime = runtime()?;
        runtime.block_on(target.is_reachable()).map_err(Failure::Other)?;
        let progress = if self.ci || self.quiet {
            Progress::hidden()
        } else {
            Progress::bar("running cases", cases.len())
        };
        let started = Instant::now();
        let should_continue = |row: &Row| {
            progress.advance(1);
            !self.stop_on_fail || row.failures().next().is_none()
        };
        let rows =
            runtime.block_on(audit::run(cases, &target, &gate, self.concurrency.into(), should_continue));
        drop(progress);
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
        self.save_reports(&results, settings)?;
        if self.comment {
            comment(&ReportFormat::Markdown.render(&results))?;
        }
        if !self.quiet {
            let failures = results.results.iter().flat_map(Row::failures);
            suggest_explain(&FindingCodes::from_names(failures.map(|check| &check.name)));
        }
        match results.decision {
            _ if results.errors == results.total => {
                let cause = "no case got an answer; `receipts audit doctor` checks the endpoint";
                Err(Failure::Other(cause.to_owned()))
            }
            Readiness::Ship if results.failed == 0 => Ok(Status::Clean),
            _ => Ok(Status::Findings),
        }
    }

    fn save_reports(&self, results: &Results, settings: Settings) -> Result<(), Failure> {
        let folder = self.output_dir.clone().or(settings.output_dir).unwrap_or("audit-results".into());
        let saved = |format: ReportFormat| {
            folder.join(format!("audit-{}.{}", results.timestamp.replace(':', "-"), format.extension()))
        };
        let format = self.output.report_format().unwrap_or(if self.output.output.is_some() {
            ReportFormat::Json
        } else {
            ReportFormat::Html
        });
        // The JSON is always kept, since every other report can be made from it.
        if format != ReportFormat::Json {
            save(&saved(ReportFormat::Json), &ReportFormat::Json.render(results))?;
        }
        save(&self.output.output.clone().unwrap_or_else(|| saved(format)), &format.render(results))
    }
}

pub(super) fn comment(markdown: &str) -> Result<(), Failure> {
    if !runtime()?.block_on(audit::comment::post(markdown)).map_err(Failure::Other)? {
        tell("note: this job belongs to no pull request, so no comment was posted");
    }
    Ok(())
}
