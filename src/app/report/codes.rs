//! What each finding code means, from the manual's page on findings.

use std::collections::HashSet;

use crate::types::{Code, Finding};

const PAGE: &str = include_str!("../../../docs/reference/findings.md");

/// The code with this name, in any case and with `-` or `_`.
pub(crate) fn code_named(name: &str) -> Option<Code> {
    let name = name.trim().replace('-', "_");
    Code::ALL.into_iter().find(|code| code.as_str().eq_ignore_ascii_case(&name))
}

/// The code's section of the page, with its heading.
pub(crate) fn describe_code(code: Code) -> Option<String> {
    let is_about_the_code =
        |section: &&str| section.lines().next().is_some_and(|title| title.trim_matches('`') == code.as_str());
    let section = PAGE.split("\n## ").find(is_about_the_code)?;
    Some(format!("## {}", section.trim_end()))
}

/// The codes of the findings that a command has shown.
#[derive(Default)]
pub(crate) struct FindingCodes(HashSet<Code>);

impl FindingCodes {
    pub(crate) fn add<'a>(&mut self, findings: impl IntoIterator<Item = &'a Finding>) {
        self.0.extend(findings.into_iter().map(|finding| finding.code));
    }

    /// Leaves out the names that are not codes, such as the ids of rules.
    pub(crate) fn from_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(names.into_iter().filter_map(|name| code_named(name.as_ref())).collect())
    }

    /// The line that points to `receipts explain`, if there was a finding.
    pub(crate) fn suggestion(&self) -> Option<String> {
        let names: Vec<&str> =
            Code::ALL.into_iter().filter(|code| self.0.contains(code)).map(Code::as_str).collect();
        match names.as_slice() {
            [] => None,
            [only] => Some(format!("For more about this finding, run `receipts explain {only}`.")),
            several => {
                Some(format!("For more about these findings, run `receipts explain {}`.", several.join(" ")))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_has_a_section_of_its_own() {
        for code in Code::ALL {
            let section = describe_code(code).unwrap_or_else(|| panic!("findings.md has no `## {code}`"));
            assert!(section.lines().count() > 2 && !section.contains("\n## "), "{section}");
        }
    }

    #[test]
    fn a_code_is_found_however_it_is_typed() {
        assert_eq!(code_named("Failed-Action"), Some(Code::FailedAction));
        assert_eq!(code_named("fin.payout"), None);
    }

    #[test]
    fn the_suggestion_names_each_code_once() {
        let suggestion = |names: &[&str]| FindingCodes::from_names(names).suggestion();
        assert_eq!(suggestion(&["fin.payout"]), None);
        assert_eq!(
            suggestion(&["value_mismatch", "failed_action", "value_mismatch"]).unwrap(),
            "For more about these findings, run `receipts explain failed_action value_mismatch`."
        );
    }
}
