use super::*;

const PAGE: &str = include_str!("../../docs/reference/configuration.md");

/// Each table with a fixed set of keys: the TOML that puts a key in it, and the heading of its section of the page.
const TABLES: [(&str, &str); 14] = [
    ("KEY = 0", "Top-level keys"),
    ("packets.KEY = 0", "`[packets]`"),
    ("redaction.KEY = 0", "`[redaction]`"),
    ("proxy.KEY = 0", "`[proxy]`"),
    ("policy.KEY = 0", "`[policy]`"),
    ("policy.counters.pack.name.KEY = 0", "`[policy]`"),
    ("policy.waivers = [{ KEY = 0 }]", "`[[policy.waivers]]`"),
    ("review.KEY = 0", "`[review]`"),
    ("review.reviewers = [{ KEY = 0 }]", "`[[review.reviewers]]`"),
    ("review.webhooks = [{ KEY = 0 }]", "`[[review.webhooks]]`"),
    ("review.oidc.KEY = 0", "`[review.oidc]`"),
    ("rules.KEY = 0", "`[rules]`"),
    ("rules.model.KEY = 0", "`[rules.model]`"),
    ("kinds.name.KEY = 0", "`[kinds.NAME]`"),
];

/// The keys that a table accepts, which serde lists when it refuses another.
fn accepted_keys(template: &str) -> Vec<String> {
    let error = toml::from_str::<Config>(&template.replace("KEY", "no_such_key")).unwrap_err();
    let (_, expected) =
        error.message().split_once("expected").unwrap_or_else(|| panic!("{template}: {error}"));
    expected.split('`').skip(1).step_by(2).map(str::to_owned).collect()
}

fn section(heading: &str) -> &'static str {
    let (_, rest) =
        PAGE.split_once(&format!("# {heading}\n")).unwrap_or_else(|| panic!("no section {heading}"));
    rest.split("\n##").next().unwrap()
}

#[test]
fn every_key_has_a_row_in_the_reference() {
    for (template, heading) in TABLES {
        let first_cells =
            section(heading).lines().filter_map(|row| row.strip_prefix("| ")?.split(" | ").next());
        let documented: Vec<&str> = first_cells.flat_map(|cell| cell.split(['`', '.'])).collect();
        let keys = accepted_keys(template);
        assert!(!keys.is_empty(), "{template}");
        for key in keys {
            assert!(documented.contains(&key.as_str()), "configuration.md has no `{key}` under {heading}");
        }
    }
}
