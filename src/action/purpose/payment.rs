//! Whether a call moves money out. Money with a recipient is a payment, whatever the tool is called.

use super::{Purpose, name};
use crate::{
    action::SIGNS,
    lexicon::{Lexicon, Trait},
};

/// What a call's arguments hold.
#[derive(Clone, Copy)]
pub(crate) struct Holds {
    pub money: bool,
    pub payee: bool,
    /// A customer or a card to take the money from.
    pub payer: bool,
    /// A status such as `approved`.
    pub release: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flow {
    Out,
    In,
    None,
}

pub(crate) fn flow(purpose: &Purpose, holds: Holds, lexicon: &Lexicon) -> Flow {
    let kinds = &lexicon.kinds;
    let names = &SIGNS.names;
    let words = purpose.name.as_slice();
    let verb = name::verb(words, lexicon).unwrap_or_default();
    let object = name::object(words, verb);
    let has_word = |list: &crate::action::signs::Words| words.iter().any(|word| list.has(word));
    let is_paid = holds.money && holds.payee;

    let moves_money = is_paid
        || holds.money
            && (names.collects.has(verb)
                || purpose.kinds.is_empty() && holds.payer && has_payment_word(words));
    let gives_back = holds.money && purpose.is_any("refund", lexicon);
    if !purpose.writes(lexicon) && (name::only_looks_up(words) || !moves_money)
        || names.undoes.has(verb) && !gives_back
    {
        return Flow::None;
    }
    if purpose.is_any("refund", lexicon) && (holds.money || is_plainly(purpose, "refund", lexicon)) {
        return Flow::Out;
    }
    if names.paperwork.has(object) && !names.settles.has(verb) && !is_named_payment(words) {
        return Flow::None;
    }
    // The destination of a trip or a parcel is no payee.
    if purpose.is_any("book ship", lexicon) && !has_word(&names.payment) && !is_named_payment(words) {
        return Flow::None;
    }
    // To take a payment is to "create" one, in most payment APIs.
    let takes_payment =
        holds.payer && !holds.payee && has_payment_word(words) && !matches!(verb, "pay" | "send");
    if (names.collects.has(verb) || purpose.is_any("charge", lexicon)) && !holds.payee || takes_payment {
        return Flow::In;
    }
    let releases_a_payment = (names.payment.has(object) || object == "pay")
        && (names.releases.has(verb) || holds.release)
        || names.settles.has(verb) && matches!(object, "invoice" | "bill" | "invoices" | "bills");
    let names_money =
        has_word(&names.payment) || has_word(&names.valuable) && !purpose.is_any("update", lexicon);
    let is_payment = is_paid
        || releases_a_payment
        || holds.money && (names_money || purpose.kinds.meets(kinds.with(Trait::PaysOut)))
        || holds.money && purpose.kinds == kinds.named("send") && purpose.things.within(kinds.thing("money"))
        || is_plainly(purpose, "pay", lexicon);
    if is_payment { Flow::Out } else { Flow::None }
}

/// Whether `kind` is the only telling kind. `transfer` with no amount may be a call being transferred.
fn is_plainly(purpose: &Purpose, kind: &str, lexicon: &Lexicon) -> bool {
    let kinds = &lexicon.kinds;
    purpose.kinds - kinds.with(Trait::Broad) - kinds.with(Trait::Light) - kinds.with(Trait::Reads)
        == kinds.named(kind)
}

fn has_payment_word(words: &[String]) -> bool {
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
    has(&["payment", "payments", "transaction", "sale"])
        && !has(&["mass", "bulk", "batch", "bill", "outbound", "outgoing", "vendor", "supplier"])
}

/// `send_money_by_email` and `create_bill_payment` are not about the e-mail or the bill.
fn is_named_payment(words: &[String]) -> bool {
    words.iter().any(|word| matches!(word.as_str(), "pay" | "payout" | "money" | "funds"))
}
