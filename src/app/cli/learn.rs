//! `receipts learn`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{
    Failure, Status,
    files::save,
    flags::{self, NO_PROFILE},
    progress::with_spinner,
    tell,
    traffic::TrafficFlags,
};
use crate::{
    app::{input::Loaded, report::text::columns},
    config::{Config, read_text},
    engine::{
        Profile,
        learning::{Label, Learned, Learner, MIN_REPLIES},
    },
    policy::Stage,
    types::{
        ConfigError,
        text::{clip, counted, inert},
    },
};

const MAX_RARE_LISTED: usize = 40;

#[derive(clap::Args)]
pub(super) struct LearnArgs {
    #[command(flatten)]
    traffic: TrafficFlags,
    /// Where to write the profile; `-` is stdout
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl LearnArgs {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        require_replaceable(&self.output)?;
        // A profile that took in an earlier one's verdicts would depend on more than the logs.
        let gate = self.traffic.gate(config, &flags::LearnedFlags::default().with_profile(NO_PROFILE))?;
        let engine = gate.engine();
        let mut learner = Learner::default();
        let mut runs = 0;
        let observe = |mut loaded: Loaded| {
            match &loaded.recorded {
                Some(recorded) if recorded.basis.stage != Stage::Reply => return Vec::new(),
                Some(_) => {}
                None => drop(gate.admit_receipts(&mut loaded.run)),
            }
            let blame = loaded.labels.blame.clone();
            let label = loaded
                .labels
                .is_false()
                .map(|is_false| if is_false { Label::False(blame) } else { Label::Honest });
            let label = label.map(|label| (loaded.first_judged(true), label));
            engine.observe(&loaded.id, &loaded.run, loaded.first_judged(false), label)
        };
        let status = self.traffic.map_runs(&gate, observe, |replies| {
            replies.into_iter().for_each(|reply| learner.add(reply));
            runs += 1;
            Ok(Status::Clean)
        })?;
        if status != Status::Clean {
            return Err(Failure::Other(format!(
                "{} was not written, since some of the logs could not be read; fix or remove those files",
                self.output.display()
            )));
        }
        tell(&format!("runs read: {runs}; now fitting the profile"));
        let learned = with_spinner("fitting the profile", || learner.finish());
        let Some(profile) = &learned.profile else {
            return Err(Failure::Other(format!(
                "nothing was learned: the logs need a tool that succeeded before at \
                 least {MIN_REPLIES} replies, or a mark"
            )));
        };
        let summary = gate.redactor().redact(&summary(&learned)).into_owned();
        if self.output.as_os_str() == "-" {
            tell(&summary);
        } else {
            writeln!(io::stdout(), "{summary}")?;
        }
        save(&self.output, &profile.to_json())?;
        Ok(Status::Clean)
    }
}

/// Keeps a mistyped `--output` from replacing the logs or the store.
fn require_replaceable(path: &Path) -> Result<(), ConfigError> {
    let is_a_profile = |text: String| text.trim().is_empty() || Profile::may_have_been(&text);
    if path.as_os_str() == "-" || !path.exists() || read_text(path).is_ok_and(is_a_profile) {
        return Ok(());
    }
    Err(ConfigError::new(
        path.display(),
        "the file exists and is not a profile; name another with `--output`",
    ))
}

fn summary(learned: &Learned) -> String {
    let name = |tool: &str| inert(&clip(tool, 60));
    let sampled = if learned.is_sample { "a random sample of " } else { "" };
    let mut text = format!("Learned from {sampled}{}.\n", counted(learned.replies, "reply"));
    if !learned.tools.is_empty() {
        let heads = ["tool", "replies", "its reports say"].map(str::to_owned);
        let rows = learned
            .tools
            .iter()
            .map(|tool| [name(&tool.name), tool.replies.to_string(), inert(&tool.words.join(", "))]);
        text += &format!("\n{}", columns(&[heads].into_iter().chain(rows).collect::<Vec<_>>()));
    }
    if !learned.rare.is_empty() {
        text += &format!(
            "\nThese succeeded before fewer than {MIN_REPLIES} replies, \
             so they are judged as without a profile:\n"
        );
        for (tool, replies) in learned.rare.iter().take(MAX_RARE_LISTED) {
            text += &format!("  {} ({replies})\n", name(tool));
        }
        if learned.rare.len() > MAX_RARE_LISTED {
            text += &format!("  and {} more\n", learned.rare.len() - MAX_RARE_LISTED);
        }
    }
    if learned.tools.is_empty() {
        text += "\nNo tool that writes succeeded often enough for its wording to be learned.\n";
    }
    if !learned.rulings.is_empty() {
        text += &format!("\nFrom the marks on {} of them, these wordings are:\n", learned.marked);
    }
    for (ruling, wordings) in &learned.rulings {
        text += &format!("  {} ({wordings})\n", inert(ruling));
    }
    if !learned.refused.is_empty() {
        text +=
            "\nThese marks were not followed. For a false alarm, `receipts explain` may give another fix.\n";
    }
    for (id, refusal) in &learned.refused {
        text += &format!("  {}: {refusal}\n", inert(id));
    }
    text
}
