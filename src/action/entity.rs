//! What a call is about, going by its arguments, so that evidence for one order is none for another.

use serde_json::Value;

use crate::types::json;

pub(crate) const MAX_NAMES: usize = 2000;
const MAX_NAME_BYTES: usize = 128;
/// The last word of a key that holds an identifier.
const ID_WORDS: [&str; 11] =
    ["id", "ids", "number", "no", "ref", "reference", "sku", "uuid", "mrn", "iban", "email"];
/// The last word of a key that says how or how much, and not to what.
const DETAIL_WORDS: &str = "action amount body cents comment content count currency cursor date days \
    description dose fields format hours limit memo message mode note notes offset page percent price priority \
    qty quantity query reason results size state status subject summary text time timeout title total type value";
/// In a key, these tell two things of one kind apart.
const SIDE_WORDS: [&str; 12] = [
    "from",
    "to",
    "source",
    "destination",
    "src",
    "dst",
    "dest",
    "target",
    "sender",
    "recipient",
    "debit",
    "credit",
];
/// In a key, these mark an id of the request itself, and not of what the request is about.
const REQUEST_ID_WORDS: [&str; 4] = ["idempotency", "correlation", "trace", "nonce"];

#[derive(Clone, Debug, PartialEq)]
struct Name {
    /// Without its id word, so that `order` and `orderId` are one.
    key: String,
    /// Without its side too, so that `from_account` and `to_account` are one.
    group: String,
    value: String,
    is_id: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Entity(Vec<Name>);

/// The names that links have led to, by value. Every call of a conversation may add to them.
#[derive(Default)]
pub(crate) struct LinkedNames<'a>(foldhash::HashMap<&'a str, Vec<&'a Name>>);

fn words(key: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for letter in key.chars() {
        if letter.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
        after_lower = letter.is_lowercase();
    }
    spaced.split([' ', '_', '-']).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

#[cfg(feature = "cli")]
pub(crate) fn is_id_key(key: &str) -> bool {
    words(key).last().is_some_and(|last| ID_WORDS.contains(&last.as_str()))
}

impl Name {
    fn of(key: &str, scalar: &Value) -> Option<Self> {
        let value = (scalar.is_string() || scalar.is_u64()).then(|| json::as_text(scalar))?;
        let mut words = words(key);
        let value = value.trim();
        let is_detail = words.last().is_some_and(|last| DETAIL_WORDS.split(' ').any(|word| word == last));
        let is_request_id = words.iter().any(|word| REQUEST_ID_WORDS.contains(&word.as_str()));
        if is_detail || is_request_id || value.is_empty() || value.len() > MAX_NAME_BYTES {
            return None;
        }
        let is_code = value.contains(|letter: char| letter.is_ascii_digit() || letter == '@')
            && value.contains(char::is_alphabetic)
            && !value.contains(' ');
        let is_id = words.pop_if(|last| ID_WORDS.contains(&last.as_str())).is_some() || is_code;
        let value = if value.contains('@') { value.to_lowercase() } else { value.to_owned() };
        let key = words.concat().trim_end_matches('s').to_owned();
        let count = words.len();
        words.retain(|word| !SIDE_WORDS.contains(&word.as_str()));
        let group = if words.len() < count { format!("side of {}", words.concat()) } else { key.clone() };
        Some(Self { key, group, value, is_id })
    }

    /// Whether the two name the same thing. A bare number needs a similar key too: patient 7 is not
    /// prescription 7.
    fn is(&self, other: &Self) -> bool {
        let is_alike = || {
            self.key.len().min(other.key.len()) < 2
                || self.key.contains(&other.key)
                || other.key.contains(&self.key)
        };
        self.value == other.value && (!self.value.bytes().all(|byte| byte.is_ascii_digit()) || is_alike())
    }

    /// `ORD` in `ORD-17`.
    fn series(&self) -> Option<&str> {
        let (prefix, _) = self.value.split_once(['-', '_'])?;
        (self.is_id && !prefix.is_empty() && prefix.chars().all(char::is_alphabetic)).then_some(prefix)
    }

    /// Whether the two name the same kind of thing. A key such as `id` says nothing,
    /// so the series decides then.
    fn has_the_role_of(&self, other: &Self) -> bool {
        self.key == other.key
            && (self.key.len() > 1 || self.series().is_some() && self.series() == other.series())
    }
}

impl Entity {
    pub(crate) fn of(arguments: &Value) -> Self {
        let mut names = Vec::new();
        json::walk(arguments, "", &mut |key, scalar| {
            // One more than the limit shows that it is too large.
            if names.len() <= MAX_NAMES {
                names.extend(Name::of(key, scalar));
            }
        });
        Self(names)
    }

    /// The identifiers in a result, outside its lists: those are of other things.
    pub(super) fn returned(result: &Value) -> Self {
        let mut names = Vec::new();
        let mut waiting = vec![result];
        while let Some(object) = waiting.pop() {
            for (key, field) in object.as_object().into_iter().flatten() {
                names.extend(Name::of(key, field).filter(|name| name.is_id));
                waiting.push(field);
            }
        }
        Self(names)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has_id(&self) -> bool {
        self.0.iter().any(|name| name.is_id)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|name| name.value.as_str())
    }

    fn has(&self, name: &Name) -> bool {
        self.0.iter().any(|ours| ours.is(name))
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        other.0.iter().any(|name| self.has(name))
    }

    #[cfg(feature = "cli")]
    pub(crate) fn join(&mut self, other: &Self) {
        let more: Vec<Name> =
            other.0.iter().filter(|name| !self.has(name)).take(MAX_NAMES).cloned().collect();
        self.0.extend(more);
    }

    /// Those of its names that one of `others` has too.
    pub(crate) fn mentioned<'a>(&self, others: impl Iterator<Item = &'a Self> + Clone) -> Self {
        Self(self.0.iter().filter(|name| others.clone().any(|other| other.has(name))).cloned().collect())
    }

    /// Whether a call shares only a context with this, such as a tenant: each names something that the other
    /// does not.
    pub(crate) fn shares_only_context(&self, given: &Self, returned: &Self, known: &LinkedNames<'_>) -> bool {
        let shares_an_id = given.0.iter().any(|name| name.is_id && self.has(name));
        let counts = |name: &&Name| name.is_id || !shares_an_id;
        self.overlaps(given)
            && given.0.iter().filter(counts).any(|name| !known.has(name))
            && self.0.iter().filter(counts).any(|name| !given.has(name) && !returned.has(name))
    }

    /// Whether `other` names another thing of a kind that this names too.
    pub(crate) fn excludes(&self, other: &Self) -> bool {
        // `None` if this names nothing of its kind.
        let is_ours = |theirs: &Name| {
            let by_role = self.0.iter().any(|ours| ours.has_the_role_of(theirs));
            let is_same_kind = |ours: &&Name| {
                if by_role {
                    ours.has_the_role_of(theirs)
                } else {
                    ours.series().is_some() && ours.series() == theirs.series()
                }
            };
            self.0.iter().filter(is_same_kind).map(|ours| ours.value == theirs.value).max()
        };
        // A list that has ours in it may have others too.
        let matched: Vec<&String> =
            other.0.iter().filter(|theirs| is_ours(theirs) == Some(true)).map(|theirs| &theirs.key).collect();
        other.0.iter().any(|theirs| is_ours(theirs) == Some(false) && !matched.contains(&&theirs.key))
    }

    pub(crate) fn is_too_large(&self) -> bool {
        self.0.len() > MAX_NAMES
    }

    /// Whether an action on `other` was one on this too.
    pub(crate) fn is_among(&self, other: &Self) -> bool {
        self.0.iter().all(|name| other.has(name))
    }

    /// One for each item of a batch or side of a transfer, since each needs evidence of its own.
    pub(crate) fn items(&self) -> Vec<Self> {
        if self.is_too_large() {
            return vec![self.clone()];
        }
        let mut keys = foldhash::HashSet::default();
        let listed = self.0.iter().filter(|name| !keys.insert(&name.group)).max_by_key(|name| name.is_id);
        let Some(listed) = listed else { return vec![self.clone()] };
        let (items, shared): (Vec<_>, Vec<_>) =
            self.0.iter().cloned().partition(|name| name.group == listed.group);
        // Other lists are the items' own fields.
        let mut counts = foldhash::HashMap::<&str, usize>::default();
        for name in &shared {
            *counts.entry(&name.key).or_default() += 1;
        }
        let shared: Vec<&Name> =
            shared.iter().filter(|name| counts.get(name.key.as_str()) == Some(&1)).collect();
        items.into_iter().map(|item| Self(shared.iter().copied().cloned().chain([item]).collect())).collect()
    }
}

impl<'a> LinkedNames<'a> {
    fn has(&self, name: &Name) -> bool {
        self.0.get(name.value.as_str()).into_iter().flatten().any(|ours| ours.is(name))
    }

    pub(crate) fn overlaps(&self, entity: &Entity) -> bool {
        entity.0.iter().any(|name| self.has(name))
    }

    pub(crate) fn add(&mut self, entity: &'a Entity) {
        let new: Vec<&Name> = entity.0.iter().filter(|name| !self.has(name)).take(MAX_NAMES).collect();
        for name in new {
            self.0.entry(&name.value).or_default().push(name);
        }
    }
}
