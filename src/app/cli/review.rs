//! `receipts review`.

use std::{
    collections::HashMap,
    io::{self, Write},
    net::SocketAddr,
};

use pollster::block_on;
use serde_json::json;
use tower::ServiceExt;

use super::{
    Failure, Status, complain, marks, runtime,
    selection::Lines,
    setup::{Packs, RELOAD_INTERVAL, Token},
    storage::Storage,
    tell,
};
use crate::{
    app::relay::{Limits, announce, bind, serve, shutdown_signal},
    config::Config,
    gate::{
        Gate, ReviewError,
        hold::{Ballot, List},
    },
    ledger::chain::digest,
    review::{
        Review,
        access::Viewer,
        auth,
        hold::{self, Detail},
        queue::{self, Summary},
    },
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
    /// List the holds that are waiting, the most urgent first
    List {
        /// List the decided and expired ones instead
        #[arg(long)]
        history: bool,
        /// Only those with all of these words, such as a payee, an amount, a caller or a rule
        #[arg(long, value_name = "WORDS", default_value = "", hide_default_value = true)]
        search: String,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Lines,
    },
    /// Show one hold
    Show {
        id: String,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Lines,
    },
    /// Add your approval to a hold
    Approve(Decide),
    /// Reject a hold
    Reject(Decide),
    /// Take your approval back, if it has not been used
    Retract(Decide),
    /// Reject a hold that is approved, if it has not been used
    Cancel(Decide),
    /// End a reviewer's sessions and their token, at once and on every replica
    Revoke { id: String },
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
    fn run(&self, gate: &Gate, ballot: Ballot) -> Result<Status, Failure> {
        match block_on(hold::vote(gate, &self.id, &self.token.reviewer(gate)?, ballot, &self.reason)) {
            Ok(hold) => writeln!(io::stdout(), "{}", line(&hold))?,
            Err(refusal @ (ReviewError::Closed(_) | ReviewError::Forbidden(_))) => {
                complain(&refusal.to_string());
                return Ok(Status::Findings);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(Status::Clean)
    }
}

fn line(hold: &Summary) -> String {
    let mut line = format!(
        "{}  {:<8}  {}  {}",
        hold.id,
        hold.state,
        hold.caller.as_deref().unwrap_or("anonymous"),
        hold.summary
    );
    if !hold.opening.is_empty() {
        line += &format!(" \"{}\"", hold.opening);
    }
    if !hold.still_needs.is_empty() {
        line += &format!("  [needs {}; {} left]", hold.still_needs, hold.time_left());
    } else if hold.ending.label() != hold.state {
        line += &format!("  [{}]", hold.ending.label());
    }
    inert(&line)
}

fn describe(detail: &Detail) -> Vec<String> {
    let mut lines = vec![line(&detail.hold)];
    lines.extend(detail.releases.iter().map(|act| format!("an approval releases: {}", act.sentence)));
    lines.extend(detail.has_happened.iter().map(|act| format!("has already run: {}", act.sentence)));
    lines.extend(detail.beside.iter().map(|act| format!("not part of this hold: {}", act.sentence)));
    lines.extend(detail.rejected_before.iter().map(|other| format!("rejected before: {}", line(other))));
    for finding in &detail.findings {
        lines.push(format!("{}: {}", finding.rule, finding.message));
        lines.extend(finding.claim.iter().chain(&finding.evidence).map(|evidence| format!("  - {evidence}")));
    }
    lines.push("the conversation (untrusted text):".to_owned());
    lines.extend(detail.steps.lines());
    for vote in &detail.hold.retractions {
        lines.push(format!("approval taken back by {}: {}", vote.reviewer, vote.reason));
    }
    for vote in &detail.hold.votes {
        lines.push(format!(
            "{} by {}: {}",
            if vote.approves { "approved" } else { "rejected" },
            vote.reviewer,
            vote.reason
        ));
    }
    lines
}

fn list(gate: &Gate, list: List, search: String, format: Lines) -> Result<(), Failure> {
    let (mut query, mut out, mut is_empty) = (HashMap::from([("q".to_owned(), search)]), io::stdout(), true);
    loop {
        let page = block_on(queue::page(gate, list, &query, Viewer::Operator, 200))?;
        for hold in &page.holds {
            writeln!(out, "{}", if format == Lines::Text { line(hold) } else { json!(hold).to_string() })?;
            is_empty = false;
        }
        let Some(next) = page.next else { break };
        query.insert("after".to_owned(), next);
    }
    if is_empty {
        tell("there are none");
    }
    Ok(())
}

fn revoke(gate: &Gate, id: &str) -> Result<(), Failure> {
    match block_on(auth::revoke(gate, id))? {
        (0, 0) => {
            return Err(Failure::Other(format!("`{id}` has no session, and no token in the configuration")));
        }
        (sessions, 0) => tell(&format!(
            "sessions ended: {sessions}; to keep them out, take them out of their groups at the provider"
        )),
        (sessions, _) => tell(&format!(
            "sessions ended: {sessions}; their token no longer works, and its entry can be removed"
        )),
    }
    Ok(())
}

impl ReviewCommand {
    pub(super) fn run(self, config: &Config) -> Result<Status, Failure> {
        let (open, mut out) = (
            || self.storage.open(Packs::default().builder(config)?, config, Access::ReadWrite),
            io::stdout(),
        );
        match self.verb {
            Verb::List { history, search, format } => {
                list(&open()?, if history { List::History } else { List::Queue }, search, format)?
            }
            Verb::Show { id, format } => {
                match (block_on(hold::open(&open()?, id.trim(), Viewer::Operator, false))?.1, format) {
                    (detail, Lines::Text) => {
                        describe(&detail).iter().try_for_each(|line| writeln!(out, "{}", inert(line)))?
                    }
                    (detail, Lines::Jsonl) => writeln!(out, "{}", json!(detail))?,
                }
            }
            Verb::Approve(decide) => return decide.run(&open()?, Ballot::Approve),
            Verb::Reject(decide) => return decide.run(&open()?, Ballot::Reject),
            Verb::Retract(decide) => return decide.run(&open()?, Ballot::Retract),
            Verb::Cancel(decide) => return decide.run(&open()?, Ballot::Cancel),
            Verb::Revoke { id } => revoke(&open()?, id.trim())?,
            Verb::Marks(verb) => return verb.run(&open()?),
            Verb::Serve { listen } => {
                super::log::start(tracing::Level::INFO, super::log::Format::Text)?;
                let builder = Packs::default().builder(config)?.reload_every(RELOAD_INTERVAL);
                let review = Review::new(self.storage.open(builder, config, Access::ReadWrite)?);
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
