//! What a tool's description says that it does.

use super::{Purpose, name};
use crate::{
    action::SIGNS,
    lexicon::{Lexicon, Set, Trait, class::BASE},
    types::{ToolDefinition, text::head},
};

const MAX_BYTES: usize = 600;
/// A verb and its object.
const MAX_WORDS: usize = 6;
/// What may come before the verb, as in "Use this tool to send".
const LEADING_WORDS: [&str; 16] = [
    "this", "the", "a", "tool", "function", "endpoint", "api", "use", "used", "to", "it", "will", "can",
    "you", "lets", "allows",
];
/// In a description these say what the answer holds.
const ANSWERING_VERBS: [&str; 6] = ["return", "provide", "give", "report", "display", "output"];
/// The object ends where one of these begins a clause or a phrase of its own.
const OBJECT_ENDS: [&str; 14] =
    ["that", "which", "so", "if", "when", "by", "from", "to", "for", "with", "in", "on", "of", "using"];

/// Its kinds are empty if no sentence near the start opens with a verb that we know.
pub(super) fn read(definition: &ToolDefinition, lexicon: &Lexicon) -> Purpose {
    let reads = lexicon.kinds.with(Trait::Reads);
    let mut sentences = head(&definition.description, MAX_BYTES).split(['.', ':', '\n']);
    let mut purpose = sentences.find_map(|sentence| of_sentence(sentence, lexicon)).unwrap_or_default();
    // A server's hint can only tighten.
    if definition.read_only == Some(false) && purpose.kinds == reads {
        purpose.kinds = Set::EMPTY;
    }
    purpose
}

fn of_sentence(sentence: &str, lexicon: &Lexicon) -> Option<Purpose> {
    let lower = sentence.to_lowercase();
    let words = lower.split(|c: char| !c.is_alphabetic() && c != '-').filter(|word| !word.is_empty());
    let mut words =
        words.skip_while(|word| LEADING_WORDS.contains(word) || word.len() > 6 && word.ends_with("ly"));
    let first = words.next()?;
    let names_money = || lower.split(' ').any(|word| SIGNS.names.payment.has(word));
    if SIGNS.names.collects.has(first.trim_end_matches('s')) && names_money() {
        return Some(Purpose::of_kind(lexicon.kinds.named("charge")));
    }
    let verb = base_form(first, lexicon)?;
    if ANSWERING_VERBS.contains(&verb.as_str()) {
        return Some(Purpose::of_kind(lexicon.kinds.with(Trait::Reads)));
    }
    let object = words.take_while(|word| !OBJECT_ENDS.contains(word)).take(MAX_WORDS - 1);
    let phrase: Vec<&str> = [verb.as_str()].into_iter().chain(object).collect();
    Some(name::read_imperative(&phrase.join("_"), lexicon))
}

/// "send" for "sends", "modify" for "modifies", "look" for "looks".
fn base_form(word: &str, lexicon: &Lexicon) -> Option<String> {
    let forms = [
        Some(word.to_owned()),
        word.strip_suffix('s').map(str::to_owned),
        word.strip_suffix("es").map(str::to_owned),
        word.strip_suffix("ies").map(|stem| format!("{stem}y")),
    ];
    let is_verb = |form: &String| {
        let is_base = |phrase: &str| lexicon.sense(phrase).classes.meets(BASE);
        is_base(form) || is_base(&format!("{form} up")) || ANSWERING_VERBS.contains(&form.as_str())
    };
    forms.into_iter().flatten().find(is_verb)
}
