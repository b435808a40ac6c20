//! `receipts review`.

use std::{
    io::{self, Write},
    net::SocketAddr,
};

use pollster::block_on;
use serde_json::json;
use tower::ServiceExt;

use super::{
    Failure, Status, complain, marks, runtime,
    setup::{Packs, Token},
    storage::Storage,
    tell,
};
use crate::{
    app::relay::{Limits, announce, bind, serve, shutdown_signal},
    config::Config,
    gate::{Gate, ReviewError},
    ledger::chain::digest,
    review::{Review, view},
    store::{Access, random},
    types::text::inert,
};

#[derive(clap::Args)]
pub(super) struct ReviewCommand {
    #[command(flatten)]
    storage: Storage,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the holds that are waiting
    List {
        /// List the decided and expired ones instead
        #[arg(long)]
        history: bool,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: super::selection::Lines,
    },
    /// Show one hold
    Show {
        id: String,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: super::selection::Lines,
    },
    /// Add your approval to a hold
    Approve(Decide),
    /// Reject a hold
    Reject(Decide),
    #[command(flatten)]
    Marks(marks::Verb),
    /// Serve the review pages and their API
    Serve {
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8789")]
        listen: SocketAddr,
    },
    /// Make a reviewer's token, and print their entry for receipts.toml
    Token {
        /// The id that they have as a caller, if they have one
        id: String,
        /// One of their roles; may be repeated
        #[arg(long = "role", value_name = "ROLE")]
        roles: Vec<String>,
    },
}

#[derive(clap::Args)]
struct Decide {
    id: String,
    /// Why, for the ledger
    #[arg(long)]
    reason: String,
    #[command(flatten)]
    token: Token,
}

impl Decide {
    fn run(&self, gate: &Gate, approves: bool) -> Result<Status, Failure> {
        match block_on(gate.holds().vote(&self.id, &self.token.reviewer(gate)?, approves, &self.reason)) {
            Ok(hold) => writeln!(io::stdout(), "{}", line(&view::summary(gate, &hold)))?,
            Err(refusal @ (ReviewError::Closed(_) | ReviewError::Forbidden(_))) => {
                complain(&refusal.to_string());
                return Ok(Status::Findings);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(Status::Clean)
    }
}

fn line(hold: &view::Summary) -> String {
    let waiting = (!hold.still_needs.is_empty())
        .then(|| format!("  [needs {}; {} left]", hold.still_needs, hold.time_left));
    inert(&format!(
        "{}  {:<8}  {}  {}{}",
        hold.id,
        hold.state,
        hold.caller.as_deref().unwrap_or("anonymous"),
        hold.summary,
        waiting.unwrap_or_default()
    ))
}

fn describe(detail: &view::Detail) -> Vec<String> {
    let mut lines = vec![line(&detail.hold)];
    lines.extend(
        detail
            .hold
            .has_run
            .then(|| "It has already run. A decision covers only whether the reply is sent.".to_owned()),
    );
    for finding in &detail.findings {
        lines.push(format!("{}: {}", finding.rule, finding.message));
        lines.extend(finding.claim.iter().chain(&finding.evidence).map(|evidence| format!("  - {evidence}")));
    }
    for (name, text) in [("request", &detail.request), ("reply", &detail.reply)]
        .into_iter()
        .chain(detail.arguments.iter().map(|arguments| ("arguments", arguments)))
        .chain([("result", &detail.result)])
    {
        lines.extend((!text.is_empty()).then(|| format!("{name} (untrusted text):")));
        lines.extend(text.lines().map(|line| format!("  | {line}")));
    }
    lines.extend(detail.earlier.iter().map(|call| {
        format!(
            "receipt: {} {} ({}) {} -> {}",
            call.tool, call.outcome, call.trust, call.arguments, call.result
        )
    }));
    lines.extend(detail.hold.votes.iter().map(|vote| {
        format!(
            "{} by {}: {}",
            if vote.approves { "approved" } else { "rejected" },
            vote.reviewer,
            vote.reason
        )
    }));
    lines
}

impl ReviewCommand {
    pub(super) fn run(self, config: &Config) -> Result<Status, Failure> {
        use super::selection::Lines::{Jsonl, Text};
        let (open, mut out) = (
            || self.storage.open(Packs::default().builder(config)?, config, Access::ReadWrite),
            io::stdout(),
        );
        match self.verb {
            Verb::List { history, format } => {
                let holds = block_on(view::list(&open()?, !history))?;
                holds.iter().try_for_each(|hold| {
                    writeln!(out, "{}", if format == Text { line(hold) } else { json!(hold).to_string() })
                })?;
                if holds.is_empty() {
                    tell("there are none");
                }
            }
            Verb::Show { id, format } => match (block_on(view::detail(&open()?, &id, None))?.1, format) {
                (detail, Text) => {
                    describe(&detail).iter().try_for_each(|line| writeln!(out, "{}", inert(line)))?
                }
                (detail, Jsonl) => writeln!(out, "{}", json!(detail))?,
            },
            Verb::Approve(decide) => return decide.run(&open()?, true),
            Verb::Reject(decide) => return decide.run(&open()?, false),
            Verb::Marks(verb) => return verb.run(&open()?),
            Verb::Serve { listen } => {
                super::log::start(tracing::Level::INFO, super::log::Format::Text)?;
                let review = Review::new(open()?);
                runtime()?.block_on(async {
                    let (stop, listener) = (shutdown_signal()?, bind(listen).await?);
                    announce("listening on", &listener);
                    let answer = move |request, _| {
                        let answering = review.clone().oneshot(request);
                        async {
                            answering.await.unwrap_or_else(|never| match never {}).map(axum::body::Body::new)
                        }
                    };
                    serve(listener, Limits::default(), answer, stop).await;
                    Ok::<_, Failure>(())
                })?;
            }
            Verb::Token { id, roles } => {
                let token = format!("rvw_{}", hex::encode(random::<24>()?));
                tell(&format!("The token, which is shown only now: {token}"));
                writeln!(
                    out,
                    "\n[[review.reviewers]]\nid = {}\nroles = {}\ntoken_sha256 = \"{}\"",
                    json!(id),
                    json!(roles),
                    digest(&token)
                )?;
            }
        }
        Ok(Status::Clean)
    }
}
