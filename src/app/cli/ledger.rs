//! `receipts ledger`.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use pollster::block_on;
use serde_json::json;

use super::{
    exit::Status,
    formats::ListFormat,
    progress::Progress,
    selection::{FilterFlags, ScopeFlags, unambiguous_time},
    storage::StoreFlags,
};
use crate::{
    app::{
        failure::Failure,
        ledger::{
            describe, export,
            filter::Filter,
            legal_hold::LegalHolds,
            prune::{Prune, Pruned},
            report::{Integrity, Report},
            verify::{self, VerifyError},
        },
    },
    config::{self, Config},
    gate::Gate,
    ledger::verify::Totals,
    receipt::Keyring,
    store::{Access, Document, Write as StoreWrite, kind, sql::schema::MIGRATIONS},
    types::{
        ConfigError,
        json::Fields,
        text::{counted, inert},
    },
};

#[derive(clap::Args)]
pub(super) struct LedgerArgs {
    #[command(flatten)]
    storage: StoreFlags,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check the hashes and signatures of the store or of an export, and name the first bad entry
    Verify {
        /// Check this export instead of the store, with the public keys in --keys; `-` is stdin
        #[arg(value_name = "EXPORT")]
        export: Option<PathBuf>,
        /// Also check the ledger against these checkpoints, saved earlier by `receipts ledger checkpoint`
        #[arg(long, value_name = "FILE")]
        checkpoints: Option<PathBuf>,
    },
    /// List decisions, oldest first
    List(ListArgs),
    /// Show everything that the ledger records about a verdict, a hold or a receipt
    Show {
        /// The id of a verdict, a hold or a receipt
        id: String,
        /// Print the verdict's failure packet instead
        #[arg(long, conflicts_with = "format")]
        packet: bool,
        /// How to print the result
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: ListFormat,
    },
    /// Print the ledger in a form that verifies with the public key alone
    Export {
        #[command(flatten)]
        filter: FilterFlags,
        /// The format of the export
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: ExportFormat,
    },
    /// Print each chain's signed checkpoint, to keep somewhere else
    Checkpoint,
    /// Print a report of the evidence for a period, for an auditor
    Report {
        #[command(flatten)]
        filter: FilterFlags,
        /// The format of the report
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: EvidenceFormat,
        /// Also check the ledger against these checkpoints, saved earlier by `receipts ledger checkpoint`
        #[arg(long, value_name = "FILE")]
        checkpoints: Option<PathBuf>,
    },
    /// Erase stored conversations, or all of a caller's data; the ledger still verifies afterwards
    #[command(mut_arg("until", as_before))]
    Prune(PruneFlags),
    /// Place, lift and list legal holds, which keep content from being pruned
    #[command(subcommand)]
    LegalHold(LegalHold),
    /// Copy the store to a new file, while gates go on using it
    Backup {
        /// The file to create
        file: PathBuf,
    },
    /// Fill a new or empty store from a backup, and close the holds that were open then
    Restore {
        /// The backup to restore, from `receipts ledger backup`
        #[arg(required_unless_present = "in_place")]
        file: Option<PathBuf>,
        /// Close the open holds of a store that another tool has restored, and copy nothing
        #[arg(long, conflicts_with = "file")]
        in_place: bool,
    },
    /// Print the SQL that sets up a database, for an administrator to run
    Schema {
        /// The schema version that the database has now
        #[arg(long, value_name = "VERSION", default_value_t = 0)]
        from: usize,
    },
}

/// Pruning knows `--until` as `--before`, and an error names a flag by its main name.
fn as_before(until: clap::Arg) -> clap::Arg {
    until.long("before").visible_alias(None).visible_alias("until").value_parser(unambiguous_time)
}

#[derive(clap::Args)]
struct ListArgs {
    #[command(flatten)]
    filter: FilterFlags,
    /// List only the calls that ran and have this as their latest outcome
    #[arg(long, ignore_case = true, value_parser = ["success", "failed", "pending", "preview", "unknown"])]
    outcome: Option<String>,
    /// Also list the other entries: outcomes, reviews, policies and erasures
    #[arg(long, conflicts_with = "outcome")]
    all: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: ListFormat,
}

#[derive(clap::Args)]
struct PruneFlags {
    #[command(flatten)]
    filter: FilterFlags,
    /// Also erase from this folder of packets; the folders that a gate has written to are found without it
    #[arg(long, value_name = "DIR")]
    packets: Option<PathBuf>,
    /// Also erase from this decision log, such as one that has been rotated; may be repeated
    #[arg(long, value_name = "FILE")]
    decisions: Vec<PathBuf>,
    /// Count what would be erased, and erase nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Subcommand)]
enum LegalHold {
    /// Place a legal hold on a caller, a conversation or a subject; with none of those, it covers everything
    Place {
        /// A name for the legal hold, such as a case number
        name: String,
        #[command(flatten)]
        scope: ScopeFlags,
    },
    /// Lift a legal hold
    Lift {
        /// The name that the legal hold was placed under
        name: String,
    },
    /// List the legal holds that are in force
    List,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum ExportFormat {
    #[default]
    Jsonl,
    Csv,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum EvidenceFormat {
    #[default]
    Markdown,
    Html,
    Json,
}

impl Command {
    fn progress(&self) -> Progress {
        Progress::spinner(match self {
            Self::Verify { .. } => "verifying the ledger",
            Self::List(_) | Self::Report { .. } => "reading the ledger",
            Self::Export { .. } => "exporting the ledger",
            Self::Prune(_) => "pruning the ledger",
            Self::Backup { .. } => "copying the store",
            Self::Restore { .. } => "restoring the store",
            Self::Show { .. } | Self::Checkpoint | Self::LegalHold(_) | Self::Schema { .. } => {
                return Progress::hidden();
            }
        })
    }
}

impl LedgerArgs {
    pub(super) fn run(self, config: &Config) -> Result<Status, Failure> {
        let Self { storage, command } = self;
        let progress = command.progress();
        let out = &mut progress.stdout();
        let open = |access| storage.open(config.builder()?, config, access);
        let read = || open(Access::ReadOnly);
        let write = || open(Access::ReadWrite);
        let mut status = Status::Clean;
        match command {
            Command::Verify { export: None, checkpoints } => {
                let gate = open(Access::LedgerOnly)?;
                let outside = verify::read_checkpoints(checkpoints.as_deref(), gate.keys())?;
                status = print_verification(verify::check_store(&gate, outside), out)?;
            }
            Command::Verify { export: Some(export), checkpoints } => {
                let Some(keys) = storage.keys.clone().or(config.key_file()) else {
                    let cause =
                        "an export is verified with public keys; give `--keys`, from `receipts keys public`";
                    return Err(Failure::Other(cause.to_owned()));
                };
                let keys = config::load(&keys, Keyring::from_json)?;
                let outside = verify::read_checkpoints(checkpoints.as_deref(), &keys)?;
                status = print_verification(verify::check_export(&export, &keys, outside), out)?;
            }
            Command::List(list) => list.run(&read()?, out)?,
            Command::Show { id, packet: true, .. } => {
                writeln!(out, "{}", describe::packet(&read()?, id.trim())?)?
            }
            Command::Show { id, format, .. } => show(&read()?, id.trim(), format, out)?,
            Command::Export { filter, format } => {
                export::write(&read()?, &filter.into(), format == ExportFormat::Csv, out)?
            }
            Command::Checkpoint => {
                for signed in
                    block_on(read()?.store().chains())?.into_iter().filter_map(|chain| chain.checkpoint)
                {
                    writeln!(out, "{signed}")?;
                }
            }
            Command::Report { filter, format, checkpoints } => {
                let gate = open(Access::LedgerOnly)?;
                let outside = verify::read_checkpoints(checkpoints.as_deref(), gate.keys())?;
                let report = Report::new(&gate, &filter.into(), outside)?;
                status = match report.chain {
                    Integrity::Verified => Status::Clean,
                    Integrity::Failed => Status::Findings,
                    Integrity::Empty => Status::CouldNotRun,
                };
                match format {
                    EvidenceFormat::Markdown => write!(out, "{}", report.to_markdown())?,
                    EvidenceFormat::Html => writeln!(out, "{}", report.to_html())?,
                    EvidenceFormat::Json => writeln!(out, "{:#}", json!(report))?,
                }
            }
            Command::Prune(flags) => flags.run(&write()?, config, out)?,
            Command::LegalHold(command @ LegalHold::List) => command.run(&read()?, out)?,
            Command::LegalHold(command) => command.run(&write()?, out)?,
            Command::Backup { file } => back_up(&write()?, &file, out)?,
            Command::Restore { file, .. } => restore(&storage, config, file.as_deref(), out)?,
            Command::Schema { from } => {
                writeln!(out, "BEGIN;\n{}COMMIT;", MIGRATIONS.get(from..).unwrap_or_default().concat())?
            }
        }
        out.flush()?;
        Ok(status)
    }
}

impl ListArgs {
    fn run(self, gate: &Gate, out: &mut impl Write) -> Result<(), Failure> {
        Filter::from(self.filter).each(gate, |entry| {
            if !self.all && entry.text("kind") != "decision" {
                return Ok(());
            }
            if let Some(wanted) = &self.outcome
                && !describe::latest_outcome(gate, entry)?
                    .is_some_and(|outcome| outcome.as_str().eq_ignore_ascii_case(wanted))
            {
                return Ok(());
            }
            match self.format {
                ListFormat::Text => Ok(writeln!(out, "{}", describe::line(entry))?),
                ListFormat::Jsonl => Ok(writeln!(out, "{entry}")?),
            }
        })
    }
}

fn show(gate: &Gate, id: &str, format: ListFormat, out: &mut impl Write) -> Result<(), Failure> {
    let entries = describe::related_entries(gate, id)?;
    match format {
        ListFormat::Jsonl => entries.iter().try_for_each(|entry| writeln!(out, "{entry}"))?,
        ListFormat::Text => describe::account(gate, id, &entries)?
            .iter()
            .try_for_each(|line| writeln!(out, "{}", inert(line)))?,
    }
    Ok(())
}

fn print_verification(checked: Result<Totals, VerifyError>, out: &mut impl Write) -> Result<Status, Failure> {
    let totals @ Totals { chains, entries, .. } = match checked {
        Ok(totals) if totals.entries == 0 => {
            return Err(Failure::Other(
                "nothing was checked: the ledger is empty; name another store with `--store`".to_owned(),
            ));
        }
        Ok(totals) => totals,
        Err(VerifyError::Failed(failure)) => return Err(failure),
        Err(VerifyError::Tampered(first)) => {
            writeln!(out, "FAILED: {}", inert(&first))?;
            return Ok(Status::Findings);
        }
    };
    let entries = counted(entries, "entry");
    let chains = counted(chains, "chain");
    writeln!(out, "verified: {entries} in {chains}, each signed to its end")?;
    totals.remarks().iter().try_for_each(|remark| writeln!(out, "{remark}"))?;
    Ok(Status::Clean)
}

impl PruneFlags {
    fn run(self, gate: &Gate, config: &Config, out: &mut impl Write) -> Result<(), Failure> {
        if let Some(missing) = self.packets.iter().chain(&self.decisions).find(|path| !path.exists()) {
            return Err(ConfigError::new(
                missing.display(),
                "there is no such file or folder; correct `--packets` or `--decisions`",
            )
            .into());
        }
        let prune = Prune {
            filter: self.filter.exactly(),
            packet_folders: config.packet_directory().into_iter().chain(self.packets).collect(),
            decision_logs: self.decisions,
            is_a_dry_run: self.dry_run,
        };
        let Pruned { decisions, kept, packet_files, log_lines } = prune.run(gate)?;
        let done = if self.dry_run { "would erase" } else { "erased" };
        for (count, noun, rest) in
            [(packet_files, "packet file", ""), (log_lines, "line", " of decision logs")]
        {
            if count > 0 {
                writeln!(out, "{done} {}{rest}", counted(count, noun))?;
            }
        }
        let decisions = counted(decisions, "decision");
        Ok(writeln!(
            out,
            "{done} the content of {decisions}; kept that of {kept}, under a legal hold or awaiting review"
        )?)
    }
}

impl LegalHold {
    fn run(self, gate: &Gate, out: &mut impl Write) -> Result<(), Failure> {
        let holds = LegalHolds::load(gate)?;
        match self {
            Self::Place { name, scope } => {
                writeln!(
                    out,
                    "placed; it covers {} so far",
                    counted(holds.place(gate, &name, scope.into())?, "decision")
                )?;
            }
            Self::Lift { name } => holds.lift(gate, &name)?,
            Self::List => holds.describe().try_for_each(|line| writeln!(out, "{}", inert(&line)))?,
        }
        Ok(())
    }
}

fn back_up(gate: &Gate, file: &Path, out: &mut impl Write) -> Result<(), Failure> {
    if file.exists() {
        return Err(ConfigError::new(file.display(), "the file exists already; name a new file").into());
    }
    block_on(gate.store().back_up(file))?;
    Ok(writeln!(
        out,
        "wrote {}; it opens only with the store's key file, so keep a copy of that too",
        file.display()
    )?)
}

fn restore(
    storage: &StoreFlags,
    config: &Config,
    file: Option<&Path>,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let open = || storage.open(config.builder()?, config, Access::ReadWrite);
    match file {
        Some(file) if !file.is_file() => {
            return Err(ConfigError::new(
                file.display(),
                "there is no such file; name one that `receipts ledger backup` wrote",
            )
            .into());
        }
        Some(file) => block_on(storage.location(config)?.restore(file))?,
        None => {
            let marker = Document { kind: kind::RESTORED, ..Document::default() };
            block_on(open()?.store().commit(vec![StoreWrite::Put(marker)]))?;
        }
    }
    // Opening it is what closes its holds.
    open()?;
    Ok(writeln!(
        out,
        "restored; the holds that were open are closed, and the limits do not count what ran after the backup"
    )?)
}
