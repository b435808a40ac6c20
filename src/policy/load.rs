//! Reading a pack from its text.

use super::{compile, failkit, pack::Pack};
use crate::types::ConfigError;

impl Pack {
    /// Reads a pack in our format or in F.A.I.L. Kit's. `origin` names it in errors.
    ///
    /// # Errors
    ///
    /// Fails if the text is not a pack, or if a condition does not parse or has an unknown name in it. A
    /// F.A.I.L. Kit pack also fails if it asks for something that cannot be enforced, and the error names
    /// each such key.
    ///
    /// # Examples
    ///
    /// ```
    /// use tower_receipts::{Gate, Pack};
    ///
    /// let text = r#"
    /// format: 1
    /// name: support
    /// rules:
    ///   - id: support.keep-accounts
    ///     when: before
    ///     if: action.tool == 'close_account'
    ///     effect: deny
    ///     message: only a person may close an account
    /// "#;
    /// let gate = Gate::builder().memory().pack(Pack::from_yaml("support.yaml", text)?).build()?;
    ///
    /// // A misspelt name is an error, so it cannot switch a rule off unnoticed.
    /// let misspelt = text.replace("action.tool", "action.tol");
    /// let error = Pack::from_yaml("support.yaml", &misspelt).unwrap_err();
    /// assert!(error.to_string().contains("`tol` is not a known field of `action`"));
    /// # Ok::<(), tower_receipts::ConfigError>(())
    /// ```
    pub fn from_yaml(origin: &str, text: &str) -> Result<Self, ConfigError> {
        let (pack, unenforced) = Self::translated(origin, text)?;
        if unenforced.is_empty() {
            return Ok(pack);
        }
        let cause = format!(
            "these keys cannot be enforced: `{}`; remove them, or load what `receipts policy show \
             {origin}` prints",
            unenforced.join("`, `")
        );
        Err(ConfigError::new(origin, cause))
    }

    /// Also gives the keys of a F.A.I.L. Kit pack that the translation leaves out.
    pub(crate) fn translated(origin: &str, text: &str) -> Result<(Self, Vec<String>), ConfigError> {
        // The digest must not depend on how an editor ends its lines.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let (source, unenforced) = failkit::translate(origin, &text)?.unwrap_or((text, Vec::new()));
        let pack = Self::new(origin.to_owned(), &source);
        compile::compile(&pack).map(|_| (pack, unenforced))
    }

    /// The ids of its own rules.
    #[cfg(feature = "cli")]
    pub(crate) fn rule_ids(&self) -> Result<Vec<String>, ConfigError> {
        Ok(compile::read(self)?.rules.into_iter().map(|rule| rule.id.value).collect())
    }

    /// The ids of every rule that is in force with it.
    #[cfg(feature = "cli")]
    pub(crate) fn rule_ids_with_included(&self) -> Result<std::collections::BTreeSet<String>, ConfigError> {
        let mut ids: std::collections::BTreeSet<String> =
            [self.rule_ids()?, Self::always().rule_ids()?].concat().into_iter().collect();
        for included in compile::read(self)?.include.iter().filter_map(|name| Self::named(&name.value)) {
            ids.extend(included.rule_ids_with_included()?);
        }
        Ok(ids)
    }
}
