//! Who receives what a call sends, shares or pays.

use serde_json::{Map, Value};

use super::{each_field, name_in, role};
use crate::{
    action::{SIGNS, signs::Words},
    lexicon::terms,
    types::is_currency,
};

/// Everyone that the arguments name, by the part that each could play.
#[derive(Debug, Default)]
pub(crate) struct Parties {
    /// Recipients of any call.
    recipients: Vec<String>,
    /// Recipients of money: a vendor, an employee, a destination.
    payees: Vec<String>,
    /// Recipients of a message or a share.
    addresses: Vec<String>,
    /// Bank accounts and wallets.
    accounts: Vec<String>,
    /// Further names of any of these.
    aliases: Vec<String>,
    pub has_payer: bool,
}

impl Parties {
    pub(crate) fn of(payload: &Value) -> Self {
        let signs = &SIGNS.parties;
        let mut parties = Self::default();
        each_field(payload, &mut |key, field| {
            parties.has_payer |= signs.payer.has(key);
            if is_of_the_sender(key) {
                return false;
            }
            let mut names = Vec::new();
            let lists = [
                (is_named(key, &signs.recipient), &mut parties.recipients),
                (is_named(key, &signs.payee), &mut parties.payees),
                (is_named(key, &signs.address), &mut parties.addresses),
                (signs.account.has(key), &mut parties.accounts),
            ];
            for (_, list) in lists.into_iter().filter(|(fits, _)| *fits) {
                for party in field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice) {
                    let own = names_of(party);
                    list.extend(own.first().cloned());
                    names.extend(own);
                }
            }
            if signs.nickname.has(key) {
                names.extend(name_in(field));
            }
            let looks_inside = names.is_empty() || !is_named(key, &signs.recipient);
            parties.aliases.extend(names);
            looks_inside
        });
        parties
    }

    /// Whom money would go to.
    pub(crate) fn paid(&self) -> Vec<String> {
        let named = distinct([&self.recipients, &self.payees]);
        let mailed: Vec<String> = self
            .addresses
            .iter()
            .filter(|address| address.contains('@') || address.starts_with('+'))
            .cloned()
            .collect();
        [named, distinct([&self.accounts]), mailed]
            .into_iter()
            .find(|names| !names.is_empty())
            .unwrap_or_default()
    }

    /// Whether anyone but a customer with an e-mail address is named.
    pub(crate) fn has_payee(&self) -> bool {
        let is_account = |account: &String| {
            !account.contains(' ')
                || account.starts_with(|c: char| c.is_ascii_uppercase()) && account.len() > 15
        };
        !self.recipients.is_empty() || !self.payees.is_empty() || self.accounts.iter().any(is_account)
    }

    /// Whom a message or a share would go to.
    pub(crate) fn sent_to(&self) -> Vec<String> {
        distinct([&self.recipients, &self.addresses])
    }

    /// For any other call, an address is more likely whom it is about.
    pub(crate) fn named(&self) -> Vec<String> {
        distinct([&self.recipients])
    }

    pub(crate) fn every_name(&self) -> Vec<String> {
        distinct([&self.aliases])
    }
}

fn distinct<const N: usize>(lists: [&Vec<String>; N]) -> Vec<String> {
    let mut seen = foldhash::HashSet::default();
    lists.into_iter().flatten().filter(|name| seen.insert(name.as_str())).cloned().collect()
}

fn is_of_the_sender(key: &str) -> bool {
    // To a payment processor, the merchant account is the caller's own.
    terms::words(key).next().is_some_and(|first| SIGNS.parties.sender.has(first))
        || SIGNS.parties.sender.has(key)
}

/// Whether `key` is one of `roles`, with nothing after it but words such as `id` or `email`.
fn is_named(key: &str, roles: &Words) -> bool {
    let from_role = terms::words(key).skip_while(|word| !roles.has(word));
    let mut rest = from_role.map(|word| roles.has(word) || SIGNS.parties.identifier.has(word)).peekable();
    roles.has(key) || rest.peek().is_some() && rest.all(|fits| fits)
}

/// What one party is called, the most telling first: an address, then a name, then an id.
fn names_of(party: &Value) -> Vec<String> {
    let signs = &SIGNS.parties;
    let mut names: Vec<(u8, String)> = name_in(party).map(|name| (0, name)).into_iter().collect();
    each_field(party, &mut |key, field| {
        let is_of_its_bank = terms::words(key)
            .any(|word| matches!(&*word.to_ascii_lowercase(), "routing" | "swift" | "bic" | "sort"))
            || key.to_ascii_lowercase().replace('_', "") == "bankname";
        let is_name = signs.identifier.has_last_word_of(key)
            || signs.account.has(key)
            || key == "value"
            || key == "location";
        if let Some(name) = name_in(field)
            && is_name
            && !is_of_its_bank
        {
            names.push((
                if name.contains('@') {
                    0
                } else if key.to_ascii_lowercase().ends_with("name") {
                    1
                } else {
                    2
                },
                name,
            ));
        }
        true
    });
    names.sort_by_key(|(rank, _)| *rank);
    // `to` can also end a range of dates, or name a currency.
    let is_party = |name: &String| {
        !is_currency(name) && name.get(..10).is_none_or(|day| day.parse::<jiff::civil::Date>().is_err())
    };
    names.into_iter().map(|(_, name)| name).filter(is_party).collect()
}

pub(super) fn names_a_payee(fields: &Map<String, Value>) -> bool {
    fields.keys().any(|key| is_named(key, &SIGNS.parties.recipient) || SIGNS.parties.account.has(key))
}

/// How many recipients are listed beside an amount, with none of their own.
pub(super) fn sharing_an_amount(fields: &Map<String, Value>) -> usize {
    let has_amount = |party: &Value| {
        party.as_object().is_some_and(|own| own.iter().any(|(key, field)| role::is_amount(key, field)))
    };
    let is_party_list = |key: &str| {
        (is_named(key, &SIGNS.parties.recipient) || is_named(key, &SIGNS.parties.payee))
            && !key.ends_with("cc")
    };
    let sizes = fields.iter().filter(|(key, _)| is_party_list(key)).map(|(_, parties)| match parties {
        Value::Array(listed) if !listed.iter().any(has_amount) => listed.len(),
        Value::String(listed) => listed.matches('@').count(),
        _ => 1,
    });
    sizes.max().unwrap_or(1).max(1)
}
