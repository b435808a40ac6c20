//! What a name such as `mcp__billing__createRefund` says that a call does.

use super::Purpose;
use crate::{
    action::SIGNS,
    lexicon::{
        Lexicon, Sense, Set, Trait,
        class::{BASE, FILLER, PREPOSITION, SCHEDULER, SUMMARY, TRANSPARENT},
        terms::{self, Term},
    },
    types::{bare_tool_name, text::head},
};

const MAX_BYTES: usize = 256;
const PREPOSITIONS: [&str; 8] = ["to", "for", "from", "by", "with", "via", "in", "on"];
/// As a name's last word, these leave the word before them as its object.
const TRAILING_WORDS: [&str; 12] =
    ["request", "batch", "run", "order", "v", "async", "now", "tool", "out", "id", "uuid", "instruction"];

fn senses<'a>(name: &str, lexicon: &'a Lexicon) -> Vec<(Term, &'a Sense)> {
    let words = terms::name_words(head(name, MAX_BYTES));
    let mut senses = Vec::new();
    let mut rest = words.as_slice();
    while let Some((word, after)) = rest.split_first() {
        let pair = after.first().map(|next| lexicon.sense(&[word, " ", next].concat()));
        let pair = pair.filter(|sense| sense.is_noun() || is_verb(sense));
        if word.chars().any(|c| c > '\u{2e7f}') {
            senses.extend(
                lexicon.tokenize(word, 0).0.iter().map(|token| (token.stem(), lexicon.sense(token.text))),
            );
        } else {
            senses.push((terms::stem(word), pair.unwrap_or(lexicon.sense(word))));
        }
        if pair.is_some() {
            senses.extend(after.first().map(|second| (terms::stem(second), &Sense::BLANK)));
        }
        rest = after.get(usize::from(pair.is_some())..).unwrap_or_default();
    }
    senses
}

fn is_verb(sense: &Sense) -> bool {
    sense.classes.meets(BASE) && !sense.kinds.is_empty()
}

pub(crate) fn read(name: &str, lexicon: &Lexicon) -> Purpose {
    let mut purpose = read_command(name, lexicon);
    let is_question = match purpose.name.as_slice() {
        words if words.iter().any(|word| matches!(word.as_str(), "and" | "or" | "mark")) => false,
        [_, .., last] if SIGNS.names.asks.has(last) => true,
        [first, .., last] if matches!(first.as_str(), "run" | "perform" | "execute") && last == "search" => {
            true
        }
        _ if !purpose.kinds.is_empty() => false,
        // With no verb, `balance_accounts` and `invoices_index` name what they return.
        [first, rest @ ..] if lexicon.is_any(first, SUMMARY) => {
            rest.iter().all(|word| lexicon.sense(word).is_noun())
        }
        // Some names have no separators, as in `getbalance`.
        words => {
            words.last().is_some_and(|last| last == "index" || last.starts_with("get") && last.len() > 6)
        }
    };
    if is_question {
        purpose.kinds = lexicon.kinds.with(Trait::Reads);
    } else if purpose.name.first().is_some_and(|first| first == "new") && !purpose.writes(lexicon) {
        purpose.kinds = lexicon.kinds.named("create");
    }
    purpose
}

/// Reads the words of a command line. The model chooses the last of them, so those cannot make it a look-up.
pub(crate) fn read_command(name: &str, lexicon: &Lexicon) -> Purpose {
    read_with(name, lexicon, |words, things| kinds_of(words, things, lexicon))
}

/// Reads a name that is known to start with its verb.
pub(super) fn read_imperative(name: &str, lexicon: &Lexicon) -> Purpose {
    read_with(name, lexicon, |words, things| kinds_of_verb(words, 0, things, lexicon))
}

fn read_with(name: &str, lexicon: &Lexicon, kinds_of: impl Fn(&[(Term, &Sense)], Set) -> Set) -> Purpose {
    let kinds = &lexicon.kinds;
    let all = senses(name, lexicon);
    let things: Set = all.iter().map(|(_, sense)| sense.things).collect::<Set>() - kinds.thing("prose");
    let own = own_part(name, lexicon);
    let words = all.iter().filter(|(_, sense)| !sense.classes.meets(PREPOSITION | FILLER));
    let own_words = terms::name_words(head(&own, MAX_BYTES));
    let schedules = terms::name_words(head(name, MAX_BYTES))
        .iter()
        .any(|word| lexicon.is_any(word, SCHEDULER) || lexicon.is_any(word.trim_end_matches('s'), SCHEDULER));
    let own_kinds =
        if own == name { kinds_of(&all, things) } else { kinds_of(&senses(&own, lexicon), things) };
    Purpose {
        kinds: kinds.narrow(own_kinds, things),
        name: own_words,
        words: words.map(|(stem, _)| *stem).collect(),
        things,
        deeds: all.iter().map(|(_, sense)| sense.deeds).collect(),
        schedules,
        ..Purpose::default()
    }
}

/// The name without its server, which says nothing of what one tool does. `refunds.create` becomes `create_refunds`.
fn own_part(name: &str, lexicon: &Lexicon) -> String {
    let tool = bare_tool_name(name);
    let mut parts = tool.rsplit("__").flat_map(|part| part.rsplit(['.', '/', ':']));
    let last = parts.next().unwrap_or_default();
    let group = parts.next().unwrap_or_default();
    if group.is_empty() {
        return of_route(tool, lexicon).unwrap_or_else(|| tool.to_owned());
    }
    match senses(last, lexicon).as_slice() {
        [(_, only)] if is_verb(only) && only.kinds.meets(lexicon.kinds.with(Trait::Reads)) => last.to_owned(),
        [(_, only)] if is_verb(only) => format!("{last}_{group}"),
        words if words.iter().any(|(_, sense)| is_verb(sense)) => last.to_owned(),
        _ => tool.to_owned(),
    }
}

/// A name that is generated from an HTTP route. `post_orders_id_cancel` is `cancel_orders`, and `post_refunds` is
/// `create_refunds`.
fn of_route(name: &str, lexicon: &Lexicon) -> Option<String> {
    let words = terms::name_words(head(name, MAX_BYTES));
    let (method, path) = words.split_first()?;
    let verb = match method.as_str() {
        "post" => "create",
        "put" | "patch" => "update",
        _ => return None,
    };
    let messages = lexicon.kinds.thing("message") | lexicon.kinds.thing("note");
    let is_message = path.iter().any(|word| lexicon.sense(word).things.meets(messages));
    if is_message || path.len() < 3 && !path.iter().any(|word| word.ends_with('s')) {
        return None;
    }
    let own_verb =
        path.iter().rposition(|word| is_verb(lexicon.sense(word)) && !lexicon.sense(word).is_noun());
    Some(match own_verb.and_then(|place| path.split_at_checked(place)) {
        Some((owners, [verb])) => format!("{verb}_{}", owners.join("_")),
        Some((owners, phrase)) => format!("{}_on_{}", phrase.join("_"), owners.join("_")),
        None => format!("{verb}_{}", path.join("_")),
    })
}

/// Adds what a resource type such as `MedicationRequest` says about the object.
pub(super) fn add_resource(purpose: &mut Purpose, resource: &str, lexicon: &Lexicon) {
    if resource.len() > 40 {
        return;
    }
    purpose.join(Purpose { kinds: Set::EMPTY, name: Vec::new(), ..read(resource, lexicon) });
    // FHIR calls every order a request.
    if resource.ends_with("Request") && purpose.is_any("create submit", lexicon) {
        purpose.kinds |= lexicon.kinds.named("order");
    }
}

/// Whether these words can only be a question. `issue_check` and `transfer_balance` may be one, or a payment.
pub(crate) fn only_looks_up(words: &[String]) -> bool {
    let names = &SIGNS.names;
    let is_joined = words.iter().any(|word| word == "and" || word == "or");
    !is_joined
        && (words.iter().any(|word| names.looks_up.has(word))
            || words.last().is_some_and(|last| names.answers.has(last) || names.asks.has(last)))
}

/// Whether one of `words` is a verb that changes something, and cannot be a noun.
pub(super) fn has_a_plain_verb(words: &[String], lexicon: &Lexicon) -> bool {
    let mut senses = words.iter().map(|word| lexicon.sense(word));
    senses.any(|sense| {
        is_verb(sense) && !sense.is_noun() && !sense.kinds.meets(lexicon.kinds.with(Trait::Reads))
    })
}

/// The first of `words` that can be a verb, preferring one that cannot be a noun.
pub(super) fn verb<'a>(words: &'a [String], lexicon: &Lexicon) -> Option<&'a str> {
    let is_listed = |word: &str| SIGNS.names.releases.has(word) || SIGNS.names.collects.has(word);
    let mut verbs =
        words.iter().map(String::as_str).filter(|word| is_verb(lexicon.sense(word)) || is_listed(word));
    let first = verbs.clone().next().filter(|first| words.first().is_some_and(|word| word == first));
    let is_only_a_verb = |word: &&str| !lexicon.sense(word).is_noun() && !SIGNS.names.valuable.has(word);
    verbs.clone().find(is_only_a_verb).or(first).or(verbs.next())
}

/// The noun that `verb` acts on: `link` in `create_payment_link`, and `money` in `send_money_to_friend`.
pub(super) fn object<'a>(words: &'a [String], verb: &str) -> &'a str {
    let phrase = words.iter().map(String::as_str).take_while(|word| !PREPOSITIONS.contains(word));
    phrase.filter(|word| *word != verb && !TRAILING_WORDS.contains(word)).last().unwrap_or_default()
}

fn kinds_of(words: &[(Term, &Sense)], things: Set, lexicon: &Lexicon) -> Set {
    let kinds = &lexicon.kinds;
    let reads = kinds.with(Trait::Reads);
    let checks = kinds.with(Trait::Verifies);
    let senses = || words.iter().map(|(_, sense)| *sense);
    let summarises = senses().next_back().is_some_and(|last| last.classes.meets(SUMMARY));
    // "Refund" and "email" are nouns as often as verbs, so a word that can only be a verb comes first.
    let verb = match senses().position(|sense| is_verb(sense) && !sense.is_noun()) {
        Some(verb) if !summarises || verb + 1 < words.len() => verb,
        _ if summarises => return reads,
        _ => match senses().position(is_verb) {
            Some(verb) => verb,
            None => return senses().map(|sense| sense.deeds & checks).collect(),
        },
    };
    kinds_of_verb(words, verb, things, lexicon)
}

/// The kinds of a name whose verb is the word at `verb`.
fn kinds_of_verb(words: &[(Term, &Sense)], verb: usize, things: Set, lexicon: &Lexicon) -> Set {
    let kinds = &lexicon.kinds;
    let reads = kinds.with(Trait::Reads);
    let checks = kinds.with(Trait::Verifies);
    let senses = || words.iter().map(|(_, sense)| *sense);
    let own = senses().nth(verb).map_or(Set::EMPTY, |sense| kinds.narrow(sense.kinds, things));
    let objects = senses()
        .enumerate()
        .filter(|(at, sense)| *at != verb && sense.is_noun() && !sense.classes.meets(TRANSPARENT));
    let before_preposition = senses()
        .skip(verb + 1)
        .position(|sense| sense.classes.meets(PREPOSITION))
        .map_or(words.len(), |at| verb + 1 + at);
    let deeds = objects
        .take_while(|(at, _)| *at < before_preposition)
        .last()
        .map_or(Set::EMPTY, |(_, head)| head.deeds);
    let joined: Set = senses()
        .skip(verb + 1)
        .filter(|sense| is_verb(sense) && !sense.is_noun())
        .map(|sense| sense.kinds)
        .collect();
    if own.meets(reads) {
        // `confirm_booking` writes, and so does `find_and_replace`.
        let conjoined = words.iter().any(|(stem, _)| *stem == terms::stem("and"));
        return if conjoined {
            let first =
                senses().next().filter(|first| is_verb(first)).map_or(Set::EMPTY, |first| first.kinds);
            (joined | first).or(reads)
        } else if own == reads {
            reads
        } else {
            (own - reads) | deeds
        };
    }
    let is_generic = own.within(kinds.named("do") | kinds.named("run"));
    if !own.meets(kinds.with(Trait::Light)) {
        own
    } else if is_generic && !(deeds | joined).is_empty() {
        deeds.or(joined)
    } else if deeds == kinds.named("draft") {
        deeds
    } else {
        own | (deeds - checks) | (joined - reads)
    }
}
