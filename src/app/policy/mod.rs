//! Tools for the authors of packs and maps.

pub(super) mod cases;
pub(super) mod describe;
pub(super) mod draft;
mod scenario;

pub(super) use self::scenario::Step;
