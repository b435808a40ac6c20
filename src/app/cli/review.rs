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
    Failure, Status, complain, flags::TokenFlag, formats::ListFormat, marks, runtime,
    serving::RELOAD_INTERVAL, storage::StoreFlags, tell,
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
pub(super) struct ReviewArgs {
    #[command(flatten)]
    storage: StoreFlags,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the holds that are waiting, the most urgent first
    List {
        /// List the decided and expired holds instead
        #[arg(long)]
        history: bool,
        /// List only the holds with all of these words, such as a payee, an amount, a caller or a rule
        #[arg(long, value_name = "WORDS", default_value = "", hide_default_value = true)]
        search: String,
        /// How to print the result
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: ListFormat,
    },
    /// Show a hold with its findings, its conversation and its votes
    Show {
        /// The hold's id, from `receipts review list`
        id: String,
        /// How to print the result
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: ListFormat,
    },
    /// Add your approval to a hold
    Approve(VoteArgs),
    /// Reject a hold
    Reject(VoteArgs),
    /// Take your approval back, if it has not been used
    Retract(VoteArgs),
    /// Reject a hold that is already approved, if the approval has not been used
    Cancel(VoteArgs),
    /// End a reviewer's sessions and their token, at once and on every replica
    Revoke {
        /// The reviewer's id
        id: String,
    },
    #[command(flatten)]
    Marks(marks::Command),
    /// Serve the review pages and their API
    Serve {
        /// The address to listen on
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8789")]
        listen: SocketAddr,
    },
    /// Make a reviewer's token, and print their entry for receipts.toml
    Token {
        /// The reviewer's id; if they are also a caller, give the same id
        id: String,
        /// One of the reviewer's roles; may be repeated
        #[arg(long = "role", value_name = "ROLE")]
        roles: Vec<String>,
    },
}

#[derive(clap::Args)]
struct VoteArgs {
    /// The hold's id, from `receipts review list`
    id: String,
    /// The reason for your decision, which the ledger records
    #[arg(long)]
    reason: String,
    #[command(flatten)]
    token: TokenFlag,
}

impl VoteArgs {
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

fn list(gate: &Gate, list: List, search: String, format: ListFormat) -> Result<(), Failure> {
    let mut query = HashMap::from([("q".to_owned(), search)]);
    let mut out = io::stdout();
    let mut is_empty = true;
    loop {
        let page = block_on(queue::page(gate, list, &query, Viewer::Operator, 200))?;
        for hold in &page.holds {
            writeln!(
                out,
                "{}",
                if format == ListFormat::Text { line(hold) } else { json!(hold).to_string() }
            )?;
            is_empty = false;
        }
        let Some(next) = page.next else { break };
        query.insert("after".to_owned(), next);
    }
    if is_empty {
        tell("no hold was found");
    }
    Ok(())
}

fn revoke(gate: &Gate, id: &str) -> Result<(), Failure> {
    match block_on(auth::revoke(gate, id))? {
        (0, 0) => {
            return Err(Failure::Other(format!(
                "reviewer `{id}` has no session, and no token in the configuration; check the id"
            )));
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

fn serve_pages(storage: &StoreFlags, config: &Config, listen: SocketAddr) -> Result<(), Failure> {
    super::log::start(tracing::Level::INFO, super::log::Format::Text)?;
    let builder = config.builder()?.reload_every(RELOAD_INTERVAL);
    let review = Review::new(storage.open(builder, config, Access::ReadWrite)?);
    runtime()?.block_on(async {
        let stop = shutdown_signal()?;
        let listener = bind(listen).await?;
        announce("listening on", &listener);
        let answer = move |request, _| {
            let answering = review.clone().oneshot(request);
            async { answering.await.unwrap_or_else(|never| match never {}).map(axum::body::Body::new) }
        };
        serve(listener, Limits::default(), answer, stop).await;
        Ok(())
    })
}

impl ReviewArgs {
    pub(super) fn run(self, config: &Config) -> Result<Status, Failure> {
        let open = || self.storage.open(config.builder()?, config, Access::ReadWrite);
        let mut out = io::stdout();
        match self.command {
            Command::List { history, search, format } => {
                list(&open()?, if history { List::History } else { List::Queue }, search, format)?
            }
            Command::Show { id, format } => {
                let (_, detail) = block_on(hold::open(&open()?, id.trim(), Viewer::Operator, false))?;
                match format {
                    ListFormat::Text => {
                        describe(&detail).iter().try_for_each(|line| writeln!(out, "{}", inert(line)))?
                    }
                    ListFormat::Jsonl => writeln!(out, "{}", json!(detail))?,
                }
            }
            Command::Approve(vote) => return vote.run(&open()?, Ballot::Approve),
            Command::Reject(vote) => return vote.run(&open()?, Ballot::Reject),
            Command::Retract(vote) => return vote.run(&open()?, Ballot::Retract),
            Command::Cancel(vote) => return vote.run(&open()?, Ballot::Cancel),
            Command::Revoke { id } => revoke(&open()?, id.trim())?,
            Command::Marks(command) => return command.run(&open()?),
            Command::Serve { listen } => serve_pages(&self.storage, config, listen)?,
            Command::Token { id, roles } => {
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
