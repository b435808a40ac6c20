//! `receipts audit doctor`.

use std::io::{self, Write};

use super::run::{self, RunArgs};
use crate::{
    app::{
        audit::settings,
        cli::{Failure, Status, files::nearest, runtime},
    },
    types::text,
};

pub(super) fn doctor(run: &RunArgs, skip_network: bool) -> Result<Status, Failure> {
    let mut status = Status::Clean;
    let mut report = |what: &str, found: Result<String, String>| {
        status = status.max(Status::findings_if(found.is_err()));
        let (mark, words) = found.map_or_else(|cause| ("FAILED", cause), |words| ("ok", words));
        writeln!(
            io::stdout(),
            "{mark:<7}{what}: {}",
            words.lines().map(text::inert).collect::<Vec<_>>().join("\n")
        )
    };
    let settings = run::settings();
    let found = nearest(settings::FILE)
        .map_or("there is no file, so the defaults apply".to_owned(), |path| path.display().to_string());
    report("configuration", settings.as_ref().map(|_| found).map_err(ToString::to_string))?;
    let settings = settings.unwrap_or_default();
    report(
        "cases",
        run.cases(&settings)
            .map(|cases| format!("{} selected", cases.len()))
            .map_err(|error| error.to_string()),
    )?;
    let reached = match run.target(&settings) {
        Ok(target) if skip_network => Ok(format!("{}, not tried", target.name())),
        Ok(target) => runtime()?
            .block_on(target.is_reachable())
            .map(|()| format!("{} accepts connections", target.name())),
        Err(error) => Err(error.to_string()),
    };
    report("endpoint", reached)?;
    Ok(status)
}
