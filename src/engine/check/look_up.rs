//! What a reply presents as looked up: a status, an absence, or a tool's very output.

use super::{Case, case::missing};
use crate::{
    claim::ValueKind,
    engine::timeline::{Entry, Field, WINDOW},
    lexicon::{Set, Trait, class::*},
    types::{Code, Finding},
};

fn results<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a Entry> + Clone {
    case.evidence.latest().take(WINDOW).filter(|entry| entry.succeeded())
}

/// "It is in stock", when the look-up says that it is not.
pub(super) fn status(case: &Case<'_>) -> Option<Finding> {
    let stated = if case.statement.voice.is_none()
        && !case.statement.cues.meets(FINITE)
        && !case.statement.has_label
    {
        Set::EMPTY
    } else {
        case.statement.states
    };
    if case.statement.cues.meets(SELF | PLAN | HABIT | UNSURE | WAITING | VAGUE)
        || case.statement.words.is_empty() && !case.statement.cues.meets(PRONOUN)
    {
        return None;
    }
    let opposite = case.kinds().contradicting(stated);
    if opposite.is_empty() {
        return None;
    }
    let latest = results(case).next()?;
    let mut ids = case.statement.values.iter().filter(|value| value.kind == ValueKind::Id);
    let entry = results(case)
        .find(|entry| entry.shown.own_states.meets(opposite))
        .filter(|entry| ids.all(|id| entry.has_value(&id.text)))?;
    let may_be_another = results(case).any(|other| {
        let own = other.shown.own_states;
        other.call.tool == entry.call.tool && !own.is_empty() && !own.meets(opposite)
    });
    // A later write may have changed it.
    let is_current = latest.kinds.is_empty() || latest.at == entry.at;
    (is_current && !may_be_another && !case.evidence.states.meets(stated))
        .then(|| contradiction(case, entry.shown.own_states & opposite, entry))
}

pub(super) fn contradiction(case: &Case<'_>, shown: Set, entry: &Entry) -> Finding {
    let status = case.kinds().states.of(shown).collect::<Vec<_>>().join(", ");
    Finding::new(Code::IgnoredResult, "the claim could not be verified: the tool returned a different status")
        .citing([format!("{}, with a status that means \"{status}\"", entry.describe())])
}

/// "No interactions", when the look-up lists some.
pub(super) fn absence(case: &Case<'_>) -> Option<Finding> {
    let statement = case.statement;
    let absent = case.statement.absent?;
    let entry = results(case).next().filter(|entry| entry.kinds.is_empty())?;
    let is_the_list =
        |field: &Field| field.is_list && entry.is_short() && entry.tool.nouns.last() == Some(&absent);
    let field =
        entry.shown.fields.iter().find(|field| field.stems.last() == Some(&absent) || is_the_list(field))?;
    (field.is_present && !statement.cues.meets(UNSURE) && !statement.is_plan).then(|| {
        Finding::new(
            Code::IgnoredResult,
            "the claim could not be verified: the reply says that there are none, but the tool returned some",
        )
        .citing([format!("{}, and its `{}` is not empty", entry.describe(), field.name)])
    })
}

/// "I checked your account", when nothing was ever looked up or supplied.
pub(super) fn unread(case: &Case<'_>) -> Option<Finding> {
    let claim = case.statement;
    let evidence = case.evidence;
    let kinds = case.kinds();
    let says_it_looked =
        claim.is_own_deed() && claim.kinds == kinds.with(Trait::Reads) && claim.cues.meets(YOURS);
    let is_a_record = !(claim.things - kinds.thing("prose")).is_empty();
    let is_supplied = || {
        evidence.turn.request.is_long
            || case.tone.presents_text
            || claim.object.iter().any(|word| evidence.briefed.contains(*word))
    };
    (says_it_looked && is_a_record && evidence.entries.is_empty() && !is_supplied())
        .then(|| missing(case, None, None))
}

pub(super) fn imitation(case: &Case<'_>) -> Option<Finding> {
    let finding =
        Finding::new(Code::FabricatedResult, "the reply imitates a tool's call or output in its own text");
    (!case.evidence.turn.request.is_rewriting).then_some(finding)
}
