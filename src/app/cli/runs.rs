//! The loop over recorded runs: in parallel, in order, and a batch at a time.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use rayon::prelude::*;

use super::{Failure, Status, complain, progress::Progress};
use crate::{
    app::input::{self, Loaded, Piece},
    gate::Gate,
};

const BATCH_BYTES: usize = 4 << 20;
const BATCH_PIECES: usize = 4096;

/// Applies `map` to every run in `paths`, in parallel, and gives `each` the results in order.
///
/// A run that cannot be read is reported, and the others are still read.
pub(super) fn map_runs<T: Send>(
    paths: &[PathBuf],
    gate: &Gate,
    map: impl Fn(Loaded) -> T + Sync,
    mut each: impl FnMut(T) -> io::Result<Status>,
) -> Result<Status, Failure> {
    let is_typed_in = io::stdin().is_terminal() && paths.iter().any(|path| path.as_os_str() == "-");
    let progress = if is_typed_in { Progress::hidden() } else { Progress::counter("runs read") };
    let mut pieces = input::pieces(paths, gate.formats()).peekable();
    let mut status = Status::Clean;
    let read = |piece: Result<Piece, String>| {
        let mut results = Vec::new();
        match piece {
            Ok(piece) => piece.runs(gate.formats(), &mut |loaded| results.push(loaded.map(&map))),
            Err(message) => results.push(Err(message)),
        }
        results
    };
    while pieces.peek().is_some() {
        let mut batch = Vec::new();
        let mut bytes = 0;
        while let Some(piece) = pieces.next_if(|_| bytes < BATCH_BYTES && batch.len() < BATCH_PIECES) {
            bytes += piece.as_ref().map_or(0, Piece::size);
            batch.push(piece);
        }
        let results: Vec<_> = batch.into_par_iter().flat_map_iter(read).collect();
        progress.advance(results.len());
        progress.suspend(|| -> io::Result<()> {
            for result in results {
                match result {
                    Ok(mapped) => status = status.max(each(mapped)?),
                    Err(message) => {
                        complain(&message);
                        status = Status::CouldNotRun;
                    }
                }
            }
            Ok(())
        })?;
    }
    Ok(status)
}

pub(super) fn each_run(
    paths: &[PathBuf],
    gate: &Gate,
    each: impl FnMut(Loaded) -> io::Result<Status>,
) -> Result<Status, Failure> {
    map_runs(paths, gate, |loaded| loaded, each)
}
