//! The auditor's evidence for a period.

mod evidence;
mod holds;
mod render;
mod sections;

pub(crate) use self::evidence::{Integrity, Report};
