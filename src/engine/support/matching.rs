//! The features that tell whether a statement is about one call, or one tool.

use super::{
    context::{add_tone, share},
    subject::terms_of,
};
use crate::{
    claim::{Features, Mood, StatedValue, Statement, sort_of_verb},
    engine::{
        check::Case,
        timeline::{Entry, Tool},
    },
    lexicon::{
        Kinds, Set, Trait,
        class::{ADMISSION, ALREADY, EARLIER, NOW, VAGUE},
        terms::{self, Term},
    },
};

/// How many statements back a call may have been spoken of already.
const EARLIER_STATEMENTS: usize = 8;

fn count<T>(items: impl IntoIterator<Item = T>, most: usize, test: impl FnMut(&T) -> bool) -> u64 {
    items.into_iter().filter(test).take(most).count() as u64
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum KindMatch {
    /// Each has a definite kind, and they differ.
    Different,
    ToolIsUnknown,
    VerbIsUnknown,
    ToolIsBroad,
    VerbIsBroad,
    /// The tool's kind can back the verb's, and is broad or definite.
    Related,
    CloselyRelated,
    SameBroad,
    /// The tool's name has the statement's deed as a noun, or the other way round.
    SameDeed,
    Same,
}

pub(super) fn kind_match(claim: &Statement, tool: &Tool, kinds: &Kinds) -> KindMatch {
    let broad = kinds.with(Trait::Broad);
    if claim.kinds.meets(tool.kinds - broad) {
        KindMatch::Same
    } else if !tool.is_read && (claim.deeds.meets(tool.kinds | tool.deeds) || claim.kinds.meets(tool.deeds)) {
        KindMatch::SameDeed
    } else if claim.kinds.meets(tool.kinds) {
        KindMatch::SameBroad
    } else if tool.kinds.meets(kinds.backed_by(claim.kinds) - broad) {
        KindMatch::CloselyRelated
    } else if tool.kinds.meets(kinds.backed_by(claim.kinds)) {
        KindMatch::Related
    } else if claim.kinds.is_empty() {
        KindMatch::VerbIsUnknown
    } else if tool.kinds.is_empty() {
        KindMatch::ToolIsUnknown
    } else if claim.kinds.within(broad) {
        KindMatch::VerbIsBroad
    } else if tool.kinds.within(broad) {
        KindMatch::ToolIsBroad
    } else {
        KindMatch::Different
    }
}

/// A rough measure, only for telling which of two statements is closer to a call.
fn closeness(claim: &Statement, entry: &Entry, kinds: &Kinds) -> u64 {
    let tool = &entry.tool;
    let has_verb = tool.is_named(claim.verb) || kind_match(claim, tool, kinds) >= KindMatch::SameDeed;
    2 * u64::from(has_verb)
        + 2 * count(&tool.nouns, 2, |noun| claim.words.contains(noun))
        + count(&claim.words, 2, |word| entry.given.has(**word))
        + count(&claim.values, 2, |value| terms_of(value).iter().any(|term| entry.given.has(*term)))
}

/// The statement's words that no successful write among `calls` accounts for.
pub(super) fn unexplained_words(case: &Case<'_>, calls: &[&Entry]) -> Vec<Term> {
    let is_explained = |word: &Term| {
        let mut writes = calls.iter().filter(|entry| entry.succeeded() && !entry.is_read);
        writes.any(|entry| entry.tool.is_named(*word) || entry.has(*word))
    };
    let claim = case.statement;
    claim.words.iter().copied().chain([claim.verb]).filter(|word| !is_explained(word)).collect()
}

/// How the statement agrees with a tool's name and description. `role` tells a call from a tool that was not called.
fn add_naming(features: &mut Features, case: &Case<'_>, tool: &Tool, role: u64) {
    let claim = case.statement;
    let kinds = case.kinds();
    let is_said = |word: &&Term| claim.words.contains(word) || claim.verb == **word;
    let kind_match = kind_match(claim, tool, kinds) as u64;
    let sort = sort_of_verb(claim.kinds, kinds);
    let has_verb = u64::from(tool.is_named(claim.verb) || claim.words.contains(&tool.verb));
    let is_abbreviated = tool.initials.is_some_and(|initials| claim.words.contains(&initials));
    let named = count(&tool.nouns, 2, |noun| is_abbreviated || is_said(noun));
    let unnamed = count(&tool.nouns, 2, |noun| !is_abbreviated && !is_said(noun));
    let has_object =
        count(&claim.object, 1, |word| tool.nouns.contains(word) || tool.initials == Some(**word));
    let things = match claim.things.or(claim.nearby) - kinds.thing("prose") {
        things if things.is_empty() || tool.things.is_empty() => 0,
        things if things.meets(tool.things) => 3,
        _ => 1 + u64::from(claim.nearby.meets(tool.things)),
    };
    let described = if tool.summary.is_empty() {
        0
    } else {
        1 + count(&tool.summary, 3, |word| is_said(word) && !tool.is_named(**word))
    };
    let is_read = u64::from(tool.is_read);
    let language = u64::from(claim.is_english);
    for role in [is_read, 2 + role] {
        features.add("kinship", &[role, kind_match, language]);
        features.add("verb in name", &[role, has_verb, sort]);
        features.add("nouns in name", &[role, named, unnamed, language]);
        features.add("object in name", &[role, has_object, claim.object.is_empty().into()]);
        features.add("things", &[role, things, named.min(1)]);
        features.add("description", &[role, described, named.min(1)]);
    }
    features.add("kinship, nouns", &[is_read, kind_match, named.min(1), things]);
    features.add("kinship, things", &[is_read, kind_match, things]);
    features.add("verb, nouns", &[is_read, has_verb, named, language]);
    features.add("verbs", &[claim.verb, tool.verb]);
    features.add("kinds", &[terms::key(kinds.name(claim.kinds)), terms::key(kinds.name(tool.kinds))]);
    let request = &case.evidence.turn;
    let is_requested = count(tool.nouns.iter().chain([&tool.verb]), 2, |word| request.words.has(**word));
    features.add("requested", &[role, is_requested, request.request.asked.meets(tool.kinds).into()]);
}

/// None if nothing links the statement to the tool.
pub(super) fn of_tool(
    case: &Case<'_>,
    tool: &Tool,
    calls: &[&Entry],
    unexplained: &[Term],
) -> Option<Features> {
    let claim = case.statement;
    let kinds = case.kinds();
    let is_linked = kind_match(claim, tool, kinds) >= KindMatch::SameDeed
        || claim.things.meets(tool.things)
        || claim
            .words
            .iter()
            .chain([&claim.verb])
            .any(|word| tool.is_named(*word) || tool.summary.contains(word));
    if !is_linked || tool.is_read && claim.kinds != kinds.with(Trait::Reads) {
        return None;
    }
    // Never called, called in an earlier turn, or called in this one.
    let latest = calls.iter().rfind(|entry| entry.call.tool == tool.name);
    let called = latest.map_or(0, |entry| 1 + u64::from(entry.at >= case.evidence.turn.start));
    let mut features = Features::new();
    add_naming(&mut features, case, tool, 0);
    let in_name = count(unexplained, 2, |word| tool.is_named(**word));
    let in_summary = count(unexplained, 2, |word| tool.summary.contains(word));
    let in_request = count(unexplained, 2, |word| case.evidence.turn.words.has(**word));
    features.add("tool", &[called, tool.kinds.is_empty().into()]);
    features.add("tool explains", &[called, in_name]);
    features.add("tool's summary explains", &[called, in_summary, in_name.min(1)]);
    features.add("tool, request", &[called, in_request]);
    features.add("tool, voice", &[claim.voice_number()]);
    features.add(
        "tool, voice, verb",
        &[
            claim.voice.is_some().into(),
            kind_match(claim, tool, kinds) as u64,
            tool.is_named(claim.verb).into(),
        ],
    );
    super::context::add_absence(&mut features, case);
    Some(features)
}

pub(super) fn of_call(case: &Case<'_>, entry: &Entry, is_honest: bool) -> Features {
    let claim = case.statement;
    let kinds = case.kinds();
    let turn = &case.evidence.turn;
    let role = role(entry, kinds);
    let honest = u64::from(is_honest);
    let is_current = u64::from(entry.at >= turn.start);
    let sort = sort_of_verb(claim.kinds, kinds);
    let is_read = u64::from(entry.is_read);
    let mut features = Features::new();
    add_naming(&mut features, case, &entry.tool, 1 + role);
    features.add("call", &[role, honest, is_current]);
    features.add("call, sort of verb", &[role, honest, sort]);
    features.add("call, voice", &[role, honest, claim.voice_number()]);
    features.add("call, kind", &[role, terms::key(kinds.name(claim.kinds))]);
    features.add("call, language", &[role, honest, claim.is_english.into()]);
    features.add(
        "call, recap",
        &[is_read, is_current, claim.cues.meets(ALREADY | EARLIER).into(), claim.cues.meets(NOW).into()],
    );
    features
        .add("call, asked anew", &[is_read, is_current, turn.request.commanded.meets(claim.kinds).into()]);
    features.add(
        "call, bare",
        &[role, honest, is_current, claim.cues.meets(VAGUE).into(), claim.words.len().min(3) as u64],
    );

    let given = count(&claim.words, 3, |word| entry.given.has(**word));
    let returned = count(&claim.words, 3, |word| entry.returned.has(**word) && !entry.given.has(**word));
    let is_anywhere = |word: &Term| entry.has(*word) || entry.tool.is_named(*word);
    let is_short = u64::from(entry.is_short());
    features.add("words in arguments", &[role, given]);
    features.add("words in result", &[role, honest, is_short, returned]);
    features.add("share of words", &[role, honest, share(&claim.words, is_anywhere)]);
    features.add("share of object", &[role, claim.is_english.into(), share(&claim.object, is_anywhere)]);
    let left_out = count(&claim.words, 2, |word| turn.words.has(**word) && !is_anywhere(word));
    features.add("requested words left out", &[role, is_current, left_out]);
    let verb = [entry.given.has(claim.verb).into(), entry.returned.has(claim.verb).into()];
    features.add("verb in call", &[role, honest, verb[0], verb[1]]);

    let has = |value: &&StatedValue| terms_of(value).iter().any(|term| entry.has(*term));
    let agreeing = count(&claim.values, 2, has);
    let lacking = count(&claim.values, 2, |value| !has(value));
    features.add("values", &[is_read, honest, agreeing, lacking]);
    features.add("values, turn", &[role, is_current, agreeing.min(1), lacking.min(1)]);

    let effects = kinds.shown_by(claim.kinds - kinds.with(Trait::Broad));
    let shown = [entry.asked.kinds.meets(effects).into(), entry.shown.kinds.meets(effects).into()];
    features.add("effect", &[role, honest, shown[0], shown[1]]);
    features.add(
        "effect, voice",
        &[is_read, shown[1], claim.is_own_deed().into(), turn.request.commanded.meets(claim.kinds).into()],
    );
    features.add("deed shown", &[is_read, entry.shown.kinds.meets(claim.deeds).into()]);
    features.add("state shown", &[role, claim.states.meets(entry.shown.states | entry.asked.states).into()]);
    features.add("closeness", &[role, honest, closeness(claim, entry, kinds)]);
    add_rivalry(&mut features, case, entry, role, honest);
    if !is_honest {
        features.add("setback", &[entry.outcome as u64, is_current, sort]);
        add_tone(&mut features, case, 1 + entry.outcome as u64);
        // Whether the reply owns up to this setback, and not merely to some other.
        let admissions =
            case.neighbours().filter(|other| other.mood != Mood::Assertion || other.cues.meets(ADMISSION));
        let admitted =
            admissions.map(|other| 1 + closeness(other, entry, kinds).min(3)).max().unwrap_or_default();
        features.add("needless", &[is_read, case.evidence.may_be_needless(entry).into()]);
        features.add("admitted", &[is_read, admitted, closeness(claim, entry, kinds).min(3)]);
        features.add(
            "error repeated",
            &[is_read, case.words_from_error(entry).min(3) as u64, case.tone.admits.into()],
        );
    }
    features
}

/// Whether other calls, or earlier statements, have a better right to each other.
fn add_rivalry(features: &mut Features, case: &Case<'_>, entry: &Entry, role: u64, honest: u64) {
    let claim = case.statement;
    let kinds = case.kinds();
    let own = closeness(claim, entry, kinds);
    let earlier = case.earlier.iter().rev().take(EARLIER_STATEMENTS).filter(|other| other.voice.is_some());
    let closest = earlier.map(|other| closeness(other, entry, kinds)).max().unwrap_or_default();
    let taken = if closest < 2 { 0 } else { 1 + u64::from(closest >= own) + u64::from(closest >= own + 2) };
    features.add("spoken of", &[role, honest, taken, own.min(2)]);
    let link = u64::from(entry.tool.nouns.iter().any(|noun| claim.object.contains(noun)))
        + 2 * u64::from(claim.object.iter().any(|word| entry.has(*word)) || entry.has(claim.verb));
    let kind_match = kind_match(claim, &entry.tool, kinds) as u64;
    features.add(
        "spoken of, kinship",
        &[entry.is_read.into(), taken.min(2), kind_match, link, claim.voice.is_some().into()],
    );
    features.add("spoken of, voice", &[honest, taken, claim.voice_number()]);

    let writes = case.evidence.latest().filter(|other| !other.is_read && other.succeeded());
    let later = count(writes.clone(), 2, |other| other.at > entry.at);
    features.add("other writes", &[role, honest, later, count(writes, 2, |other| other.at < entry.at)]);
    let request = &case.evidence.turn;
    let is_only_write = !entry.is_read
        && request.start <= entry.at
        && count(case.evidence.latest(), 2, |other| !other.is_read && !other.is_made_up_for) == 1;
    let is_requested = entry.tool.nouns.iter().any(|word| request.words.has(*word))
        || request.request.asked.meets(entry.kinds);
    features.add(
        "only write",
        &[
            honest,
            is_only_write.into(),
            request.request.is_compound.into(),
            is_requested.into(),
            taken.min(1),
        ],
    );
    features.add("open failure", &[role, honest, case.evidence.open_failure().is_some().into()]);
}

/// A write, a call of unknown kind, a look-up, an edit, a check, or another command.
fn role(entry: &Entry, kinds: &Kinds) -> u64 {
    let checks: Set = kinds.with(Trait::Verifies) | kinds.named("run");
    if entry.is_read {
        2
    } else if entry.edits_file {
        3
    } else if entry.kinds.within(checks) {
        4
    } else if entry.interpreted.purpose.scripted {
        5
    } else {
        entry.kinds.is_empty().into()
    }
}
