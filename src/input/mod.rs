//! Files, folders and stdin, read into runs.

mod files;
mod records;

pub(crate) use self::{
    files::{Source, sources},
    records::{Loaded, runs},
};
