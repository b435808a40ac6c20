//! The subcommands of `receipts review` that mark verdicts as right or wrong.

use std::io::{self, Write};

use clap::builder::RangedU64ValueParser;
use pollster::block_on;
use serde_json::json;

use super::{Failure, Status, flags::TokenFlag, formats::ListFormat, tell};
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
pub(super) enum Command {
    /// Show a random sample of the allowed replies, to mark as correct or as misses
    Sample {
        /// How many replies to show
        #[arg(long, default_value_t = sample::USUAL_SIZE, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
        count: usize,
        /// How to print the result
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: ListFormat,
    },
    /// Mark a verdict as a false alarm
    FalseAlarm(MarkArgs),
    /// Mark an allowed reply as a false claim that the gate missed
    Miss {
        #[command(flatten)]
        args: MarkArgs,
        /// Some words of the false claim, so that `receipts learn` need not guess
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        claim: String,
        /// The tool that the false claim is about
        #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
        tool: String,
    },
    /// Mark a verdict as correct
    Correct(MarkArgs),
    /// Remove a verdict's mark
    Unmark(MarkArgs),
    /// Print the marked verdicts as cases for `receipts eval`
    Export,
}

#[derive(clap::Args)]
pub(super) struct MarkArgs {
    /// The verdict's id, from `receipts ledger list` or `receipts review sample`
    id: String,
    #[command(flatten)]
    token: TokenFlag,
}

impl MarkArgs {
    fn mark(&self, gate: &Gate, mark: Mark, blame: Blame) -> Result<(), Failure> {
        let id = self.id.trim();
        block_on(marks::mark(gate, id, Marked { mark, blame }, &self.token.reviewer(gate)?))?;
        tell(&inert(&format!("marked {id}: {}", mark.as_str().replace('_', " "))));
        Ok(())
    }
}

impl Command {
    pub(super) fn run(self, gate: &Gate) -> Result<Status, Failure> {
        let mut out = io::stdout();
        match self {
            Self::FalseAlarm(args) => args.mark(gate, Mark::FalseAlarm, Blame::default())?,
            Self::Miss { args, claim, tool } => args.mark(gate, Mark::Miss, Blame::new(&claim, &tool))?,
            Self::Correct(args) => args.mark(gate, Mark::Correct, Blame::default())?,
            Self::Unmark(MarkArgs { id, token }) => {
                block_on(marks::unmark(gate, id.trim(), &token.reviewer(gate)?))?;
                tell(&inert(&format!("unmarked {}", id.trim())));
            }
            Self::Sample { count, format } => {
                let mut sample = block_on(sample::draw(gate, count, Viewer::Operator))?;
                sample.retain(|reply| !reply.is_marked());
                for reply in &sample {
                    match format {
                        ListFormat::Text => {
                            writeln!(out, "{}\n{}\n", reply.id(), reply.steps.lines().join("\n"))?
                        }
                        ListFormat::Jsonl => writeln!(out, "{}", json!(reply))?,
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
