//! Files, folders and stdin, read into runs.

mod files;
mod pieces;
mod records;

pub(crate) use self::{
    files::{Source, sources},
    pieces::{Piece, pieces},
    records::Loaded,
};
