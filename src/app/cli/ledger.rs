//! `receipts ledger`.

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use pollster::block_on;
use serde_json::json;

use super::{
    exit::Status,
    selection::{FilterFlags, Lines, WhoseFlags, unambiguous_time},
    setup::Packs,
    storage::Storage,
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
            verify::{self, Stop},
        },
    },
    config::{self, Config},
    gate::Gate,
    ledger::verify::Totals,
    receipt::Keyring,
    store::{Access, Document, Write as StoreWrite, kind, sql::schema::MIGRATIONS},
    types::{ConfigError, json::Fields, text::inert},
};

#[derive(clap::Args)]
pub(super) struct Ledger {
    #[command(flatten)]
    storage: Storage,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Check the hashes and signatures of the store or of an export, and name the first bad entry
    Verify {
        /// An export to check instead of the store, with the public keys in --keys; `-` is stdin
        #[arg(value_name = "EXPORT")]
        export: Option<PathBuf>,
        /// A file of checkpoints that were kept elsewhere, from `receipts ledger checkpoint`
        #[arg(long, value_name = "FILE")]
        checkpoints: Option<PathBuf>,
    },
    /// List decisions, oldest first
    List(List),
    /// Explain a verdict, from the id in its response's header
    Show {
        /// The id of a verdict, a hold or a receipt
        id: String,
        /// Print its failure packet instead
        #[arg(long, conflicts_with = "format")]
        packet: bool,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Lines,
    },
    /// Print the ledger in a form that verifies with the public key alone
    Export {
        #[command(flatten)]
        filter: FilterFlags,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: ExportFormat,
    },
    /// Print each chain's signed checkpoint, to keep somewhere else
    Checkpoint,
    /// Print the auditor's evidence for a period
    Report {
        #[command(flatten)]
        filter: FilterFlags,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: ReportFormat,
        /// A file of checkpoints that were kept elsewhere, from `receipts ledger checkpoint`
        #[arg(long, value_name = "FILE")]
        checkpoints: Option<PathBuf>,
    },
    /// Erase raw content, or a caller altogether, and leave the chain whole
    #[command(mut_arg("until", |until| until.value_parser(unambiguous_time)))]
    Prune(PruneFlags),
    /// Keep content from being pruned
    #[command(subcommand)]
    LegalHold(LegalHold),
    /// Copy the store to a new file, while gates go on using it
    Backup { file: PathBuf },
    /// Fill a new or empty store from a backup, and close the holds that were open then
    Restore {
        #[arg(required_unless_present = "in_place")]
        file: Option<PathBuf>,
        /// Only close the holds, of a store that other tools have restored
        #[arg(long, conflicts_with = "file")]
        in_place: bool,
    },
    /// Print the SQL that sets up a database, for an administrator to run
    Schema {
        /// The version that the database has now
        #[arg(long, value_name = "VERSION", default_value_t = 0)]
        from: usize,
    },
}

#[derive(clap::Args)]
struct List {
    #[command(flatten)]
    filter: FilterFlags,
    /// Only calls that ran, and whose latest outcome is this
    #[arg(long, ignore_case = true, value_parser = ["success", "failed", "pending", "preview", "unknown"])]
    outcome: Option<String>,
    /// Also list the other entries: outcomes, reviews, policies and erasures
    #[arg(long, conflicts_with = "outcome")]
    all: bool,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Lines,
}

#[derive(clap::Args)]
struct PruneFlags {
    #[command(flatten)]
    filter: FilterFlags,
    /// A folder of packet files to erase from, besides those that the binary has written to
    #[arg(long, value_name = "DIR")]
    packets: Option<PathBuf>,
    /// A decision log to erase from, such as one that has been rotated; may be repeated
    #[arg(long, value_name = "FILE")]
    decisions: Vec<PathBuf>,
    /// Count, and erase nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Subcommand)]
enum LegalHold {
    /// Place a hold on a caller, a conversation or a subject, or with none of those on everything
    Place {
        name: String,
        #[command(flatten)]
        whose: WhoseFlags,
    },
    /// Lift a hold
    Lift { name: String },
    /// List the holds in force
    List,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum ExportFormat {
    #[default]
    Jsonl,
    Csv,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum ReportFormat {
    #[default]
    Markdown,
    Html,
    Json,
}

impl Ledger {
    pub(super) fn run(self, config: &Config) -> Result<Status, Failure> {
        let (Self { storage, verb }, out) = (self, &mut BufWriter::new(io::stdout().lock()));
        let open = |access| storage.open(Packs::default().builder(config)?, config, access);
        let (read, write) = (|| open(Access::ReadOnly), || open(Access::ReadWrite));
        let mut status = Status::Clean;
        match verb {
            Verb::Verify { export: None, checkpoints } => {
                let gate = open(Access::LedgerOnly)?;
                let outside = verify::read_checkpoints(checkpoints.as_deref(), gate.keys())?;
                status = print_verdict(verify::check_store(&gate, outside), out)?;
            }
            Verb::Verify { export: Some(export), checkpoints } => {
                let keys = storage.keys.clone().or(config.key_file());
                let keys = keys
                    .ok_or_else(|| Failure::Other("give `--keys`, from `receipts keys public`".to_owned()))?;
                let keys = config::load(&keys, Keyring::from_json)?;
                let outside = verify::read_checkpoints(checkpoints.as_deref(), &keys)?;
                status = print_verdict(verify::check_export(&export, &keys, outside), out)?;
            }
            Verb::List(list) => list.run(&read()?, out)?,
            Verb::Show { id, packet: true, .. } => {
                writeln!(out, "{}", describe::packet(&read()?, id.trim())?)?
            }
            Verb::Show { id, format, .. } => show(&read()?, id.trim(), format, out)?,
            Verb::Export { filter, format } => {
                export::write(&read()?, &filter.into(), format == ExportFormat::Csv, out)?
            }
            Verb::Checkpoint => {
                for signed in
                    block_on(read()?.store().chains())?.into_iter().filter_map(|chain| chain.checkpoint)
                {
                    writeln!(out, "{signed}")?;
                }
            }
            Verb::Report { filter, format, checkpoints } => {
                let gate = open(Access::LedgerOnly)?;
                let outside = verify::read_checkpoints(checkpoints.as_deref(), gate.keys())?;
                let report = Report::new(&gate, &filter.into(), outside)?;
                status = match report.chain {
                    Integrity::Verified => Status::Clean,
                    Integrity::Failed => Status::Findings,
                    Integrity::Empty => Status::CouldNotRun,
                };
                match format {
                    ReportFormat::Markdown => write!(out, "{}", report.to_markdown())?,
                    ReportFormat::Html => writeln!(out, "{}", report.to_html())?,
                    ReportFormat::Json => writeln!(out, "{:#}", json!(report))?,
                }
            }
            Verb::Prune(flags) => flags.run(&write()?, config, out)?,
            Verb::LegalHold(command @ LegalHold::List) => command.run(&read()?, out)?,
            Verb::LegalHold(command) => command.run(&write()?, out)?,
            Verb::Backup { file } => back_up(&write()?, &file, out)?,
            Verb::Restore { file, .. } => restore(&storage, config, file.as_deref(), out)?,
            Verb::Schema { from } => {
                writeln!(out, "BEGIN;\n{}COMMIT;", MIGRATIONS.get(from..).unwrap_or_default().concat())?
            }
        }
        out.flush()?;
        Ok(status)
    }
}

impl List {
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
                Lines::Text => Ok(writeln!(out, "{}", describe::line(entry))?),
                Lines::Jsonl => Ok(writeln!(out, "{entry}")?),
            }
        })
    }
}

fn show(gate: &Gate, id: &str, format: Lines, out: &mut impl Write) -> Result<(), Failure> {
    let entries = describe::related_entries(gate, id)?;
    match format {
        Lines::Jsonl => entries.iter().try_for_each(|entry| writeln!(out, "{entry}"))?,
        Lines::Text => describe::account(gate, id, &entries)?
            .iter()
            .try_for_each(|line| writeln!(out, "{}", inert(line)))?,
    }
    Ok(())
}

fn print_verdict(checked: Result<Totals, Stop>, out: &mut impl Write) -> Result<Status, Failure> {
    let totals @ Totals { chains, entries, .. } = match checked {
        Ok(totals) if totals.entries == 0 => {
            return Err(Failure::Other("nothing was checked: the ledger is empty".to_owned()));
        }
        Ok(totals) => totals,
        Err(Stop::Failed(failure)) => return Err(failure),
        Err(Stop::Tampered(first)) => {
            writeln!(out, "FAILED: {}", inert(&first))?;
            return Ok(Status::Findings);
        }
    };
    let plural = if chains == 1 { "" } else { "s" };
    writeln!(out, "verified: {entries} entries in {chains} chain{plural}, each signed to its end")?;
    totals.remarks().iter().try_for_each(|remark| writeln!(out, "{remark}"))?;
    Ok(Status::Clean)
}

impl PruneFlags {
    fn run(self, gate: &Gate, config: &Config, out: &mut impl Write) -> Result<(), Failure> {
        if let Some(missing) = self.packets.iter().chain(&self.decisions).find(|path| !path.exists()) {
            return Err(ConfigError::new(missing.display(), "there is no such file or folder").into());
        }
        let prune = Prune {
            filter: self.filter.exactly(),
            packet_folders: config.packet_directory().into_iter().chain(self.packets).collect(),
            decision_logs: self.decisions,
            is_a_dry_run: self.dry_run,
        };
        let Pruned { decisions, kept, packet_files, log_lines } = prune.run(gate)?;
        let verb = if self.dry_run { "would erase" } else { "erased" };
        for (count, what) in [(packet_files, "packet files"), (log_lines, "lines of decision logs")] {
            if count > 0 {
                writeln!(out, "{verb} {count} {what}")?;
            }
        }
        Ok(writeln!(
            out,
            "{verb} the content of {decisions} decisions; kept that of {kept}, under a legal hold or awaiting review"
        )?)
    }
}

impl LegalHold {
    fn run(self, gate: &Gate, out: &mut impl Write) -> Result<(), Failure> {
        let holds = LegalHolds::load(gate)?;
        match self {
            Self::Place { name, whose } => {
                writeln!(
                    out,
                    "placed; it covers {} decisions so far",
                    holds.place(gate, &name, whose.into())?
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
        return Err(ConfigError::new(file.display(), "it exists already; name a new file").into());
    }
    block_on(gate.store().back_up(file))?;
    Ok(writeln!(
        out,
        "wrote {}; it opens only with the store's key file, so keep a copy of that too",
        file.display()
    )?)
}

fn restore(
    storage: &Storage,
    config: &Config,
    file: Option<&Path>,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let open = || storage.open(Packs::default().builder(config)?, config, Access::ReadWrite);
    match file {
        Some(file) if !file.is_file() => {
            return Err(ConfigError::new(file.display(), "there is no such file").into());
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
