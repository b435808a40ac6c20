//! Entries of a tool map that let through what inference would stop.

use super::{Mapping, ToolMap, amount::Units};
use crate::{
    action::{
        SIGNS,
        purpose::{generic::is_generic_name, name},
    },
    lexicon::{Lexicon, Trait},
};

impl ToolMap {
    /// A sentence for each entry that loosens the rules. The map's author may be right, so none is an error.
    pub(crate) fn warnings(&self, lexicon: &Lexicon) -> Vec<String> {
        if self.is_built_in {
            return Vec::new();
        }
        let tools =
            self.tools.iter().flat_map(|mapping| mapping.tool.0.iter().map(move |tool| (tool, mapping)));
        let warnings = tools.flat_map(|(tool, mapping)| {
            let causes = [loose_kind(tool, mapping, lexicon), mixed_units(mapping)];
            causes.into_iter().flatten().map(move |cause| format!("{}: tool `{tool}`: {cause}", self.origin))
        });
        warnings.collect()
    }
}

fn loose_kind(tool: &str, mapping: &Mapping, lexicon: &Lexicon) -> Option<String> {
    let kinds = &lexicon.kinds;
    let kind = &mapping.kind;
    let named = name::read(tool, lexicon);
    if kinds.named(kind).is_empty() || !mapping.when.is_empty() {
        return None;
    }
    let is_runner = |word: &String| {
        SIGNS.names.shell.has(word) || SIGNS.names.database.has(word) || word.starts_with("http")
    };
    let pays_out = kinds.with(Trait::PaysOut);
    if is_generic_name(&named, lexicon) && named.name.iter().any(is_runner) {
        Some(format!(
            "the tool can run anything, and `kind: {kind}` hides what each call does from the rules; leave `kind` out"
        ))
    } else if named.writes(lexicon) && kind == "read" {
        Some(
            "the tool's name says that it writes, and `kind: read` takes it out of every rule about writes"
                .to_owned(),
        )
    } else if (named.kinds - kinds.with(Trait::Light)).within(pays_out) && !kinds.named(kind).meets(pays_out)
    {
        Some(format!(
            "the tool's name says that it pays out, and `kind: {kind}` takes it out of the rules about payments"
        ))
    } else {
        None
    }
}

fn mixed_units(mapping: &Mapping) -> Option<String> {
    let amount = mapping.amount.as_ref().filter(|amount| amount.units == Units::Minor)?;
    let keys: Vec<&str> = amount.value.0.iter().map(|path| path.last_key()).collect();
    let minor = keys.iter().find(|key| SIGNS.money.minor.has_word_of(key))?;
    let other = keys.iter().find(|key| !SIGNS.money.minor.has_word_of(key))?;
    Some(format!(
        "`units: minor` covers `{other}` as well as `{minor}`, so `{other}` may be read as a hundredth of itself"
    ))
}
