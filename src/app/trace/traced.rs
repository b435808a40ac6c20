//! A run as a trace gives it.

use crate::types::Run;

/// A run with the id that its trace gives it, if any.
pub(crate) type Traced = (String, Run);
