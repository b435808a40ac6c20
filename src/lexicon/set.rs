//! Small sets of kinds, things, states or word classes.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Set(u128);

impl Set {
    pub(crate) const EMPTY: Self = Self(0);
    pub(super) const CAPACITY: usize = 128;

    /// The set holding only `member`, which is below [`Self::CAPACITY`].
    pub(crate) const fn only(member: usize) -> Self {
        Self(1 << (member % Self::CAPACITY))
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn len(self) -> u32 {
        self.0.count_ones()
    }

    /// Whether the two sets share a member.
    pub(crate) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether the set has members, and all of them are in `other`.
    pub(crate) fn within(self, other: Self) -> bool {
        !self.is_empty() && (self - other).is_empty()
    }

    /// This set, or `fallback` if it is empty.
    pub(crate) fn or(self, fallback: Self) -> Self {
        if self.is_empty() { fallback } else { self }
    }

    pub(crate) fn members(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let member = (!self.is_empty()).then(|| self.0.trailing_zeros() as usize)?;
            self.0 &= self.0 - 1;
            Some(member)
        })
    }
}

impl BitOr for Set {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Set {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Set {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Set {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl FromIterator<Set> for Set {
    fn from_iter<I: IntoIterator<Item = Set>>(sets: I) -> Self {
        sets.into_iter().fold(Self::EMPTY, BitOr::bitor)
    }
}

/// Gives each name a place in a [`Set`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Names(Vec<String>, foldhash::HashMap<String, Set>);

impl Names {
    pub(crate) fn get(&self, name: &str) -> Option<Set> {
        self.1.get(name).copied()
    }

    pub(super) fn add(&mut self, name: &str) -> Result<Set, String> {
        if let Some(known) = self.get(name) {
            return Ok(known);
        }
        if self.0.len() == Set::CAPACITY {
            return Err(format!("`{name}` is one name too many; the limit is {}", Set::CAPACITY));
        }
        self.1.insert(name.to_owned(), Set::only(self.0.len()));
        self.0.push(name.to_owned());
        Ok(Set::only(self.0.len() - 1))
    }

    /// The set for space-separated `names`. `what` says what they are, for the error.
    pub(crate) fn require(&self, what: &str, names: &str) -> Result<Set, String> {
        let unknown =
            |name| format!("`{name}` is not a known {what}; expected one of: {}", self.0.join(", "));
        names.split_whitespace().map(|name| self.get(name).ok_or_else(|| unknown(name))).collect()
    }

    pub(crate) fn of(&self, set: Set) -> impl Iterator<Item = &str> {
        set.members().filter_map(|member| self.0.get(member)).map(String::as_str)
    }
}
