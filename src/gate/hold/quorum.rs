//! Whose approvals a hold needs, and whether its votes give them. One person stands for one role.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::types::{Finding, Severity, text::counted};

/// What one rule asks for.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Requirement {
    pub rule: String,
    pub approvers: u32,
    pub role: Option<String>,
}

impl Requirement {
    pub(in crate::gate) fn of(finding: &Finding) -> Option<Self> {
        let rule = || finding.rule.clone().unwrap_or_else(|| finding.code.to_string());
        (finding.severity == Severity::Review).then(|| Self {
            rule: rule(),
            approvers: finding.approvers.unwrap_or(1),
            role: finding.role.clone(),
        })
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Vote {
    pub reviewer: String,
    pub roles: Vec<String>,
    pub approves: bool,
    pub reason: String,
    pub time: Timestamp,
}

pub(super) fn has_role(roles: &[String], role: &str) -> bool {
    roles.iter().any(|own| own.eq_ignore_ascii_case(role))
}

/// The approvals that are still missing.
#[derive(Debug, Default, PartialEq)]
pub(super) struct MissingApprovals {
    by_role: BTreeMap<String, usize>,
    /// Besides those, from anybody.
    others: usize,
}

impl MissingApprovals {
    /// `approvers` has the roles of each person who has approved.
    pub(super) fn new(needs: &[Requirement], approvers: &[&[String]]) -> Self {
        // Two rules that ask for the same role are met by the same people.
        let mut by_role = BTreeMap::<String, usize>::new();
        let mut people = 0;
        for need in needs {
            people = people.max(need.approvers as usize);
            if let Some(role) = &need.role {
                let count = by_role.entry(role.to_ascii_lowercase()).or_default();
                *count = (*count).max(need.approvers as usize);
            }
        }
        let seats = by_role.iter().flat_map(|(role, count)| vec![role.clone(); approvers.len().min(*count)]);
        let mut seating = RoleMatching { approvers, seats: seats.collect(), taken: BTreeMap::new() };
        for approver in 0..approvers.len() {
            seating.seat(approver, &mut BTreeSet::new());
        }
        for role in seating.taken.keys().filter_map(|seat| seating.seats.get(*seat)) {
            by_role.entry(role.clone()).and_modify(|count| *count -= 1);
        }
        by_role.retain(|_, count| *count > 0);
        let others = people.saturating_sub(approvers.len() + by_role.values().sum::<usize>());
        Self { by_role, others }
    }

    /// Whether it has room for somebody with none of its roles.
    pub(super) fn takes_anybody(&self) -> bool {
        self.others > 0 || self.by_role.is_empty()
    }

    pub(super) fn total(&self) -> usize {
        self.by_role.values().sum::<usize>() + self.others
    }

    /// Such as "2 approvals from the role finance".
    pub(super) fn describe(&self) -> String {
        let mut parts: Vec<String> = self
            .by_role
            .iter()
            .map(|(role, count)| format!("{} from the role {role}", counted(count, "approval")))
            .collect();
        if self.others > 0 {
            parts.push(counted(self.others, "approval"));
        }
        parts.join(" and ")
    }
}

/// Gives as many approvers as it can a seat that one of their roles fits: a bipartite matching.
struct RoleMatching<'a> {
    approvers: &'a [&'a [String]],
    /// The role of each.
    seats: Vec<String>,
    /// The approver in each seat that has one.
    taken: BTreeMap<usize, usize>,
}

impl RoleMatching<'_> {
    /// Whoever is in a seat moves to another if they can.
    fn seat(&mut self, approver: usize, tried: &mut BTreeSet<usize>) -> bool {
        let roles = self.approvers.get(approver).copied().unwrap_or_default();
        for seat in 0..self.seats.len() {
            let fits = self.seats.get(seat).is_some_and(|role| has_role(roles, role));
            if fits
                && tried.insert(seat)
                && self.taken.get(&seat).copied().is_none_or(|other| self.seat(other, tried))
            {
                self.taken.insert(seat, approver);
                return true;
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn missing(needs: &[(&str, u32)], approvers: &[&str]) -> String {
        let need = |(role, approvers): &(&str, u32)| Requirement {
            rule: String::new(),
            approvers: *approvers,
            role: (!role.is_empty()).then(|| role.to_string()),
        };
        let roles: Vec<Vec<String>> =
            approvers.iter().map(|roles| roles.split(' ').map(str::to_owned).collect()).collect();
        let roles: Vec<&[String]> = roles.iter().map(Vec::as_slice).collect();
        MissingApprovals::new(&needs.iter().map(need).collect::<Vec<_>>(), &roles).describe()
    }

    #[test]
    fn one_person_with_two_roles_gives_one_approval() {
        assert_eq!(missing(&[("a", 1), ("b", 1)], &["a b"]), "1 approval from the role b");
    }

    #[test]
    fn that_person_stands_for_whichever_role_is_left() {
        assert_eq!(missing(&[("a", 1), ("b", 1)], &["a b", "a"]), "");
        assert_eq!(missing(&[("a", 1), ("b", 1)], &["a b", "b"]), "");
    }

    #[test]
    fn rules_that_ask_for_the_same_role_or_for_none_share_their_approvers() {
        assert_eq!(missing(&[("a", 1), ("A", 2), ("", 1)], &["a", "a"]), "");
        assert_eq!(missing(&[("a", 1), ("", 2)], &["a"]), "1 approval");
    }
}
