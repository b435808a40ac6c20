//! The report as Markdown, and as HTML that prints on A4.

use askama::Template;

use super::evidence::{Integrity, Report};
use crate::types::text::{code_span, visible};

#[derive(Template)]
#[template(path = "ledger.html")]
struct Page<'a> {
    report: &'a Report,
}

fn markdown_cell(cell: &str) -> String {
    if cell.bytes().all(|byte| byte.is_ascii_digit()) {
        return cell.to_owned();
    }
    code_span(&cell.replace('\n', "; ")).replace('\\', "\\\\").replace('|', "\\|")
}

impl Report {
    pub(crate) fn to_html(&self) -> String {
        Page { report: self }.render().unwrap_or_default()
    }

    pub(crate) fn to_markdown(&self) -> String {
        let mut text =
            format!("# Ledger report\n\n{} Integrity: {}\n", self.period(), code_span(&self.integrity));
        for caveat in self.caveats() {
            text += &format!("\n**Note:** {}\n", code_span(&caveat));
        }
        for section in self.sections() {
            text += &format!("\n## {}\n\n", section.title);
            if section.rows.is_empty() {
                text += "None.\n";
                continue;
            }
            text += &format!(
                "| {} |\n|{}\n",
                section.headings.join(" | "),
                "---|".repeat(section.headings.len())
            );
            for row in &section.rows {
                text += &format!(
                    "| {} |\n",
                    row.iter().map(|cell| markdown_cell(cell)).collect::<Vec<_>>().join(" | ")
                );
            }
            if !section.note.is_empty() {
                text += &format!("\n{}\n", section.note);
            }
        }
        text
    }
}
