//! Files, folders and stdin, read into runs.

mod document;
mod files;
mod loaded;
mod pieces;
mod records;

pub(crate) use self::{
    files::{ShortLines, Source, limited, sources},
    loaded::Loaded,
    pieces::{Piece, pieces},
};
