//! Cuts input into pieces that can be read apart from each other, holding as little of it as its format allows.

use std::{
    io::{self, Read},
    path::PathBuf,
    sync::Arc,
};

use super::{Loaded, Source, limited, records, sources};
use crate::{types::text, wire::Formats};

pub(crate) struct Piece {
    place: String,
    bytes: Vec<u8>,
    is_line: bool,
}

type Pieces = Box<dyn Iterator<Item = Result<Piece, String>>>;

impl Piece {
    pub(crate) fn whole(place: String, bytes: Vec<u8>) -> Self {
        Self { place, bytes, is_line: false }
    }

    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Hands `each` every run in it, or a message that names the place and the cause.
    pub(crate) fn runs(&self, formats: &Arc<Formats>, each: &mut dyn FnMut(Result<Loaded, String>)) {
        (if self.is_line { records::line } else { records::runs })(&self.place, &self.bytes, formats, each);
    }
}

/// An `Err` is a message for the user.
pub(crate) fn pieces(
    paths: &[PathBuf],
    formats: &Arc<Formats>,
) -> impl Iterator<Item = Result<Piece, String>> {
    sources(paths).into_iter().flat_map(|source| {
        let cut = source
            .and_then(|source| cut(&source, formats).map_err(|cause| format!("{}: {cause}", source.name())));
        cut.unwrap_or_else(|message| Box::new(std::iter::once(Err(message))))
    })
}

fn cut(source: &Source, formats: &Formats) -> io::Result<Pieces> {
    let name = source.name();
    let mut reader = source.open()?;
    let mut bytes = Vec::new();
    while bytes.trim_ascii().is_empty() && bytes.len() < 4096 && limited(&mut reader, &mut bytes, false)? > 0
    {
    }
    if !records::stands_alone(&bytes, formats) {
        limited(&mut reader, &mut bytes, true)?;
        return Ok(Box::new(std::iter::once(Ok(Piece::whole(name, bytes)))));
    }
    let mut reader = Some(io::Cursor::new(bytes).chain(reader));
    let mut number = 0;
    let lines = std::iter::from_fn(move || {
        let mut bytes = Vec::new();
        number += 1;
        match limited(reader.as_mut()?, &mut bytes, false) {
            Ok(0) => None,
            Ok(_) => Some(Ok(Piece {
                place: format!("{name}:{number}"),
                bytes: bytes.trim_ascii_end().to_vec(),
                is_line: true,
            })),
            Err(error) => reader.take().map(|_| Err(format!("{name}:{number}: {error}"))),
        }
    });
    Ok(Box::new(lines.filter(|piece| {
        !piece.as_ref().is_ok_and(|piece| text::decode(&piece.bytes).is_ok_and(|line| line.trim().is_empty()))
    })))
}
