//! Files, folders and stdin, read into runs.

mod files;
mod pieces;
mod records;

pub(crate) use self::{
    files::{ShortLines, Source, limited, sources},
    pieces::{Piece, pieces},
    records::Loaded,
};
