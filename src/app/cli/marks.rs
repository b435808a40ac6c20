//! The verbs of `receipts review` that are about marks.

use std::io::{self, Write};

use clap::builder::RangedU64ValueParser;
use pollster::block_on;
use serde_json::json;

use super::{Failure, Status, selection::Lines, setup::Token, tell};
use crate::{
    gate::Gate,
    review::{
        access::Viewer,
        cases,
        marks::{self, Mark, Marked},
        sample,
    },
    types::{Blame, text::inert},
};

#[derive(clap::Subcommand)]
pub(super) enum Verb {
    /// Show a random sample of the allowed replies, to mark as correct or as misses
    Sample {
        /// How many
        #[arg(long, default_value_t = sample::USUAL_SIZE, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
        count: usize,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Lines,
    },
    /// Mark a verdict as a false alarm
    FalseAlarm(Choice),
    /// Mark an allowed reply as false
    Miss {
        #[command(flatten)]
        choice: Choice,
        /// Some words of the false claim, so that `receipts learn` need not guess
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        claim: String,
        /// The tool that it is about
        #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
        tool: String,
    },
    /// Mark a verdict as correct
    Correct(Choice),
    /// Take a verdict's mark away
    Unmark(Choice),
    /// Print the marked verdicts as cases for `receipts eval`
    Export,
}

#[derive(clap::Args)]
pub(super) struct Choice {
    /// The verdict's id
    id: String,
    #[command(flatten)]
    token: Token,
}

impl Choice {
    fn mark(&self, gate: &Gate, mark: Mark, blame: Blame) -> Result<(), Failure> {
        let id = self.id.trim();
        block_on(marks::mark(gate, id, Marked { mark, blame }, &self.token.reviewer(gate)?))?;
        tell(&inert(&format!("marked {id}: {}", mark.as_str().replace('_', " "))));
        Ok(())
    }
}

impl Verb {
    pub(super) fn run(self, gate: &Gate) -> Result<Status, Failure> {
        let mut out = io::stdout();
        match self {
            Self::FalseAlarm(choice) => choice.mark(gate, Mark::FalseAlarm, Blame::default())?,
            Self::Miss { choice, claim, tool } => choice.mark(gate, Mark::Miss, Blame::new(&claim, &tool))?,
            Self::Correct(choice) => choice.mark(gate, Mark::Correct, Blame::default())?,
            Self::Unmark(Choice { id, token }) => {
                block_on(marks::unmark(gate, id.trim(), &token.reviewer(gate)?))?;
                tell(&inert(&format!("unmarked {}", id.trim())));
            }
            Self::Sample { count, format } => {
                let mut sample = block_on(sample::draw(gate, count, Viewer::Operator))?;
                sample.retain(|reply| !reply.is_marked());
                for reply in &sample {
                    match format {
                        Lines::Text => writeln!(out, "{}\n{}\n", reply.id(), reply.steps.lines().join("\n"))?,
                        Lines::Jsonl => writeln!(out, "{}", json!(reply))?,
                    }
                }
                if sample.is_empty() {
                    tell("the last 14 days have no allowed reply without a mark");
                }
            }
            Self::Export => {
                let export = block_on(cases::export(gate, Viewer::Operator, |_| true))?;
                out.write_all(export.lines.as_bytes())?;
                for id in export.left_out {
                    tell(&format!(
                        "note: {id} is left out, since its verdict rests on a value that is redacted"
                    ));
                }
            }
        }
        Ok(Status::Clean)
    }
}
