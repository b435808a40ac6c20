//! Reads each tool call once: what it does, what it moves and about whom, and how it ended.
//!
//! The [`Interpreter`] turns a call into an [`Interpreted`] and a run into a [`Timeline`]. Where the sources leave
//! doubt, the strictest reading stands. Nothing here is learned, so retraining cannot change which call is held.

mod amount;
pub(crate) mod entity;
mod interpreted;
mod interpreter;
mod map;
mod purpose;
mod reading;
mod result;
mod shell;
mod signs;
mod sql;
mod stack;
#[cfg(test)]
mod tests;
mod timeline;
mod values;

pub use self::map::ToolMap;
pub(crate) use self::{
    interpreted::Interpreted,
    interpreter::Interpreter,
    purpose::Purpose,
    reading::map_line,
    result::{envelope, is_set},
    shell::{Command, Script},
    signs::SIGNS,
    timeline::{Tested, Timeline},
    values::{role::NO_CURRENCY, subjects::Subjects},
};
