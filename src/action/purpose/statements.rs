//! What SQL statements do.

use super::{Purpose, name};
use crate::{
    action::sql::{Class, Statement},
    lexicon::{Lexicon, Trait},
};

pub(in crate::action) fn read(statements: Vec<Statement>, lexicon: &Lexicon) -> Purpose {
    let mut whole = Purpose::default();
    let reads = lexicon.kinds.with(Trait::Reads);
    for statement in statements.iter().filter(|statement| statement.class != Class::Read) {
        let named = name::read(&statement.name, lexicon);
        whole.join(Purpose { kinds: (named.kinds - reads).or(lexicon.kinds.named("run")), ..named });
    }
    Purpose { kinds: whole.kinds.or(reads), statements, ..whole }
}
