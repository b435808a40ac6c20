//! `receipts hook`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    Failure, Status, complain,
    flags::{CallerFlags, PackFlags},
    runtime,
    serving::{ModeFlag, ServingFlags},
    storage::StartedBy,
    tell,
};
use crate::{
    action::ToolMap,
    app::hook::{self, Host, install},
    config::Config,
    gate::Gate,
    types::{Caller, ConfigError, text},
};

/// The caller's id, unless `--caller` gives one.
const LOCAL_USER: &str = "local";

#[derive(clap::Subcommand)]
pub(super) enum Hook {
    /// Answer one hook event from Claude Code, read from stdin
    ClaudeCode(AnswerArgs),
    /// Answer one hook event from Codex, read from stdin
    Codex(AnswerArgs),
    /// Answer one hook event from Gemini CLI, read from stdin
    Gemini(AnswerArgs),
    /// Add the hooks to a coding agent's settings, and keep the other settings
    Install {
        #[command(flatten)]
        settings: SettingsFlags,
        #[command(flatten)]
        packs: PackFlags,
    },
    /// Remove the hooks from a coding agent's settings
    Uninstall(SettingsFlags),
}

#[derive(clap::Args)]
pub(super) struct SettingsFlags {
    /// The coding agent whose settings to change
    host: Host,
    /// Use the settings for all of your projects, instead of this folder's
    #[arg(long)]
    user: bool,
}

#[derive(clap::Args)]
pub(super) struct AnswerArgs {
    /// Do not keep a gate running in the background; each event then takes longer
    #[arg(long)]
    no_resident: bool,
    /// Run as the background gate, on this socket
    #[arg(long, hide = true)]
    resident: Option<PathBuf>,
    #[command(flatten)]
    caller_flags: CallerFlags,
    #[command(flatten)]
    mode_flag: ModeFlag,
    #[command(flatten)]
    serving: ServingFlags,
}

impl Hook {
    pub(super) fn run(self, config: Option<&Path>) -> Result<Status, Failure> {
        match self {
            Self::ClaudeCode(answer) => answer.run(Host::ClaudeCode, config),
            Self::Codex(answer) => answer.run(Host::Codex, config),
            Self::Gemini(answer) => answer.run(Host::Gemini, config),
            Self::Install { settings, packs } => {
                settings.set(Some(&command_line(settings.host, config, &packs.packs)?))
            }
            Self::Uninstall(settings) => settings.set(None),
        }
    }
}

/// A host runs it in whichever folder the agent is in, so its paths are absolute.
fn command_line(host: Host, config: Option<&Path>, packs: &[String]) -> Result<String, Failure> {
    let absolute = |path: &Path| std::path::absolute(path).map(|path| path.display().to_string());
    let mut words = vec![absolute(&std::env::current_exe()?)?, "hook".to_owned(), host.name().to_owned()];
    if let Some(config) = config {
        Config::load(config)?;
        words.extend(["--config".to_owned(), absolute(config)?]);
    }
    for pack in packs {
        crate::config::pack(pack, Path::new(""))?;
        let file = Path::new(pack);
        words.extend(["--pack".to_owned(), if file.is_file() { absolute(file)? } else { pack.clone() }]);
    }
    shlex::try_join(words.iter().map(String::as_str)).map_err(|error| Failure::Other(error.to_string()))
}

impl SettingsFlags {
    fn set(&self, command: Option<&str>) -> Result<Status, Failure> {
        let folder = if self.user { etcetera::home_dir().map_err(io::Error::other)? } else { PathBuf::new() };
        let file = self.host.settings_in(&folder);
        let done = match (install::set_hooks(self.host, &file, command)?, command) {
            (true, Some(_)) => "added the hooks to",
            (true, None) => "removed the hooks from",
            (false, _) => "nothing to change in",
        };
        tell(&format!("{done} {}", file.display()));
        if self.host == Host::Codex && command.is_some() {
            tell("Codex runs a hook only once you have trusted it there.");
        }
        Ok(Status::Clean)
    }
}

impl AnswerArgs {
    fn run(mut self, host: Host, config: Option<&Path>) -> Result<Status, Failure> {
        // A host shows stderr to the model or the user.
        self.serving.log.get_or_insert(tracing::Level::ERROR);
        #[cfg(unix)]
        if let Some(socket) = &self.resident {
            let resident = hook::resident::Resident::bind(socket)?;
            let config = Config::load_if_any(config)?;
            let gate = self.gate(host, &config)?;
            let store = self.serving.storage.file(&config, StartedBy::Host)?;
            runtime()?.block_on(resident.serve(gate, host, self.caller(), store))?;
            return Ok(Status::Clean);
        }
        let input = io::read_to_string(io::stdin())?;
        let input = text::decode(input.as_bytes()).map_err(Failure::Other)?;
        let event: Value = input
            .parse()
            .map_err(|error| Failure::Other(format!("the hook's event is not JSON: {error}")))?;
        match self.answer(host, config, &input, &event) {
            Ok(answer) => Ok(writeln!(io::stdout(), "{answer}").map(|()| Status::Clean)?),
            // Exit 2 stops a tool, as it should. After a reply it would make the agent go on for ever.
            Err(failure) if hook::is_before_a_tool(&event) => Err(failure),
            Err(failure) => {
                complain(&failure.to_string());
                Ok(Status::Findings)
            }
        }
    }

    #[cfg_attr(not(unix), allow(unused_variables, reason = "only a resident gate is sent the text"))]
    fn answer(&self, host: Host, path: Option<&Path>, input: &str, event: &Value) -> Result<Value, Failure> {
        let config = Config::load_if_any(path)?;
        #[cfg(unix)]
        if let Some(answered) =
            self.socket(path, &config).and_then(|socket| hook::resident::ask(&socket, input))
        {
            return answered.map_err(Failure::Other);
        }
        let gate = self.gate(host, &config)?;
        let answered = runtime()?.block_on(async {
            let answered = hook::answer(&gate, host, self.caller(), event).await;
            gate.flush().await;
            answered
        });
        // The socket's name depends on the store, which may only now exist.
        #[cfg(unix)]
        if let Some(socket) = self.socket(path, &config) {
            drop(hook::resident::start(&socket));
        }
        answered.map_err(Failure::Other)
    }

    #[cfg(unix)]
    fn socket(&self, path: Option<&Path>, config: &Config) -> Option<PathBuf> {
        if self.no_resident {
            return None;
        }
        let folder = super::storage::state_folder().ok()?;
        let store = self.serving.storage.file(config, StartedBy::Host).ok()?;
        Some(hook::resident::socket_in(&folder.join("hooks"), path, store.as_deref()))
    }

    fn gate(&self, host: Host, config: &Config) -> Result<Gate, Failure> {
        let mut builder = self.mode_flag.apply(self.serving.builder(config, StartedBy::Host)?);
        if matches!(builder.location, Some(crate::gate::Location::Memory)) {
            return Err(ConfigError::new(
                "store",
                "each hook is a process of its own and cannot use `memory`; \
                 name a file or a database with `--store`",
            )
            .into());
        }
        if host != Host::Gemini {
            builder = builder.tool_map(ToolMap::built_in(host.name())?);
        }
        self.serving.start(builder, config)
    }

    fn caller(&self) -> Caller {
        self.caller_flags.caller().unwrap_or_else(|| Caller::new(LOCAL_USER))
    }
}
