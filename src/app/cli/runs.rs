//! The loop over recorded runs: in parallel, in order, and a batch at a time.

use std::{io, path::PathBuf};

use indicatif::ProgressBar;
use rayon::prelude::*;

use super::{Failure, Status, complain};
use crate::{
    app::input::{self, Loaded, Piece},
    gate::Gate,
};

const BATCH_BYTES: usize = 4 << 20;
const BATCH_PIECES: usize = 4096;

/// Hands `each` what `work` makes of every run in `paths`. What cannot be read is reported, and the rest still is.
pub(super) fn each_worked<T: Send>(
    paths: &[PathBuf],
    gate: &Gate,
    work: impl Fn(Loaded) -> T + Sync,
    mut each: impl FnMut(T) -> io::Result<Status>,
) -> Result<Status, Failure> {
    let (mut pieces, mut status, mut runs) =
        (input::pieces(paths, gate.formats()).peekable(), Status::Clean, 0_u64);
    // It draws only on a terminal.
    let progress = ProgressBar::new_spinner().with_finish(indicatif::ProgressFinish::AndClear);
    let read = |piece: Result<Piece, String>| {
        let mut worked = Vec::new();
        match piece {
            Ok(piece) => piece.runs(gate.formats(), &mut |loaded| worked.push(loaded.map(&work))),
            Err(message) => worked.push(Err(message)),
        }
        worked
    };
    while pieces.peek().is_some() {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while let Some(piece) = pieces.next_if(|_| bytes < BATCH_BYTES && batch.len() < BATCH_PIECES) {
            bytes += piece.as_ref().map_or(0, Piece::size);
            batch.push(piece);
        }
        let worked: Vec<_> = batch.into_par_iter().flat_map_iter(read).collect();
        runs += worked.len() as u64;
        progress.suspend(|| {
            worked.into_iter().try_for_each(|worked| {
                let own = worked
                    .inspect_err(|message| complain(message))
                    .map_or(Ok(Status::CouldNotRun), &mut each);
                own.map(|own| status = status.max(own))
            })
        })?;
        progress.set_message(format!("{runs} runs"));
    }
    Ok(status)
}

pub(super) fn each_run(
    paths: &[PathBuf],
    gate: &Gate,
    each: impl FnMut(Loaded) -> io::Result<Status>,
) -> Result<Status, Failure> {
    each_worked(paths, gate, |loaded| loaded, each)
}
