//! Retention, erasure, and the legal holds that override them.

use std::path::PathBuf;

use pollster::block_on;
use serde_json::{Value, json};

use super::filter::{Filter, Whose, fits};
use crate::{
    app::cli::Failure,
    config::Config,
    gate::Gate,
    ledger::{Draft, Urgency},
    store::{Document, Which, Write, kind},
    types::{ConfigError, json::Fields, text::inert},
};

/// The label of a content document that has been emptied.
pub(super) const ERASED: &str = "erased";
const BATCH: usize = 1000;
const MAX_LEGAL_HOLDS: usize = 100_000;

#[derive(clap::Args)]
pub(super) struct Prune {
    #[command(flatten)]
    filter: Filter,
    /// A folder of packet files to erase from, besides `[packets] directory`
    #[arg(long, value_name = "DIR")]
    packets: Option<PathBuf>,
    /// Count, and erase nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Subcommand)]
pub(super) enum LegalHold {
    /// Place a hold on a caller, a conversation or a subject, or with none of those on everything
    Place {
        name: String,
        #[command(flatten)]
        whose: Whose,
    },
    /// Lift a hold
    Lift { name: String },
    /// List the holds in force
    List,
}

fn legal_holds(gate: &Gate) -> Result<Vec<(String, Value)>, Failure> {
    let holds = block_on(gate.store().documents(kind::LEGAL_HOLD, Which::Label(""), MAX_LEGAL_HOLDS))?;
    Ok(holds
        .into_iter()
        .map(|hold| (hold.id, serde_json::from_slice(&hold.body).unwrap_or_default()))
        .collect())
}

fn commit(
    gate: &Gate,
    kind: &'static str,
    id: &str,
    fields: Value,
    writes: Vec<Write>,
) -> Result<(), Failure> {
    block_on(gate.append(Draft { writes, ..Draft::new(kind, id, gate.now(), fields) }, Urgency::Essential))?;
    Ok(())
}

impl LegalHold {
    pub(super) fn run(self, gate: &Gate, out: &mut impl std::io::Write) -> Result<(), Failure> {
        let holds = legal_holds(gate)?;
        let exists = |name: &String| holds.iter().any(|(known, _)| known == name);
        match self {
            Self::Place { name, .. } if exists(&name) => {
                Err(Failure::Other(format!("there is a legal hold named `{name}` already")))
            }
            Self::Place { name, whose } => {
                let scope = whose.pattern(gate);
                let hold = Document {
                    kind: kind::LEGAL_HOLD,
                    id: name.clone(),
                    at: gate.now().as_microsecond(),
                    body: json!({ "caller": whose.caller, "conversation": whose.conversation, "subject": scope.at("subject"), "named": whose.subject, "placed": gate.now() }).to_string().into(),
                    ..Document::default()
                };
                commit(
                    gate,
                    "legal_hold",
                    &name,
                    json!({ "action": "place", "scope": scope }),
                    vec![Write::Put(hold)],
                )?;
                let mut covered = 0;
                Filter { whose, ..Filter::default() }.each(gate, |entry| {
                    covered += usize::from(entry.text("kind") == "decision");
                    Ok(())
                })?;
                Ok(writeln!(out, "placed; it covers {covered} decisions so far")?)
            }
            Self::Lift { name } if exists(&name) => commit(
                gate,
                "legal_hold",
                &name,
                json!({ "action": "lift" }),
                vec![Write::Delete(kind::LEGAL_HOLD, name.clone())],
            ),
            Self::Lift { name } => Err(Failure::Other(format!("there is no legal hold named `{name}`"))),
            Self::List => Ok(holds.iter().try_for_each(|(name, scope)| {
                let parts = [
                    ("placed", "placed"),
                    ("caller", "caller"),
                    ("conversation", "conversation"),
                    ("subject", "named"),
                ]
                .map(|(word, key)| {
                    scope.at(key).as_str().map(|text| format!("  {word} {text}")).unwrap_or_default()
                });
                writeln!(out, "{}", inert(&format!("{name}{}", parts.concat())))
            })?),
        }
    }
}

impl Prune {
    /// Returns how many files the verdict with this id had.
    fn erase_packet_files(&self, config: &Config, id: &str) -> Result<usize, Failure> {
        let folders = config.packet_directory().into_iter().chain(self.packets.clone());
        let files = folders
            .flat_map(|folder| ["json", "md"].map(|extension| folder.join(format!("{id}.{extension}"))));
        // An id comes from the store, and must not name a file somewhere else.
        let is_plain = id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let mut count = 0;
        for file in files.filter(|file| is_plain && file.is_file()) {
            if !self.dry_run {
                std::fs::remove_file(&file).map_err(|error| ConfigError::new(file.display(), error))?;
            }
            count += 1;
        }
        Ok(count)
    }

    pub(super) fn run(
        self,
        gate: &Gate,
        config: &Config,
        out: &mut impl std::io::Write,
    ) -> Result<(), Failure> {
        let scope = self.filter.whose.pattern(gate);
        if self.filter.until.is_none()
            && ["caller", "conversation", "subject"].iter().all(|name| !scope.has(name))
        {
            return Err(Failure::Other(
                "say what to erase, with --before, --caller, --conversation or --subject".to_owned(),
            ));
        }
        let (store, mut holds) = (gate.store(), legal_holds(gate)?);
        let (mut erased, mut kept, mut writes, mut in_batch) = (0, 0, Vec::new(), 0);
        let mut files = 0;
        let flush = |writes: Vec<Write>, count: usize| match writes.is_empty() || self.dry_run {
            true => Ok(()),
            false => commit(
                gate,
                "erasure",
                &gate.new_id("era"),
                json!({ "decisions": count, "scope": scope, "before": self.filter.until }),
                writes,
            ),
        };
        self.filter.each(gate, |entry| {
            let (id, is_outcome) = (entry.text("id").to_owned(), entry.text("kind") == "outcome");
            // An outcome names no subject, so any hold on a subject may cover it.
            let is_held =
                holds.iter().any(|(_, hold)| fits(hold, entry) || is_outcome && hold.has("subject"));
            // A row that cannot be read is erased like any other.
            let is_erased = || {
                let content = block_on(store.document(kind::CONTENT, &id));
                content.is_ok_and(|content| content.is_some_and(|content| content.label == ERASED))
            };
            let is_decision = entry.text("kind") == "decision";
            if is_outcome && !is_held && !matches!(block_on(store.find(&id)), Ok(None)) {
                writes.push(Write::DeleteRecord(id));
            } else if is_decision && is_erased() {
                files += if is_held { 0 } else { self.erase_packet_files(config, &id)? };
            } else if is_decision {
                let is_open =
                    entry.has("hold") && block_on(gate.hold(&id))?.is_some_and(|hold| hold.state.is_open());
                if is_held || is_open {
                    kept += 1;
                    return Ok(());
                }
                files += self.erase_packet_files(config, &id)?;
                writes.extend(
                    [kind::PACKET, kind::HOLD, kind::MARK].map(|kind| Write::Delete(kind, id.clone())),
                );
                // Its key stays spent, so that a retry still runs nothing.
                let responses = block_on(store.documents(kind::RESPONSE, Which::Group(id.clone()), 1))?;
                writes.extend(
                    responses
                        .into_iter()
                        .map(|response| Write::Put(Document { body: Vec::new(), ..response })),
                );
                writes.extend(entry.at("call").as_str().map(|call| Write::DeleteRecord(call.to_owned())));
                writes.push(Write::Put(Document {
                    kind: kind::CONTENT,
                    id,
                    label: ERASED.to_owned(),
                    at: gate.now().as_microsecond(),
                    ..Document::default()
                }));
                (erased, in_batch) = (erased + 1, in_batch + 1);
            }
            if writes.len() >= BATCH {
                flush(std::mem::take(&mut writes), std::mem::take(&mut in_batch))?;
                holds = legal_holds(gate)?;
            }
            Ok(())
        })?;
        flush(writes, in_batch)?;
        let verb = if self.dry_run { "would erase" } else { "erased" };
        if files > 0 {
            writeln!(out, "{verb} {files} packet files")?;
        }
        Ok(writeln!(
            out,
            "{verb} the content of {erased} decisions; kept that of {kept}, under a legal hold or awaiting review"
        )?)
    }
}
