//! In a Markdown table, a cell is sensitive because of the heading of its column.

use std::ops::Range;

/// Each cell below a table's rule, without its padding and emphasis, and the heading above it.
pub(super) fn cells(text: &str) -> Vec<(&str, Range<usize>)> {
    let mut found = Vec::new();
    if !text.contains('|') || !["-|", "- |", ":|", ": |"].iter().any(|rule| text.contains(rule)) {
        return found;
    }
    let mut start = 0;
    let mut previous = Vec::new();
    let mut headings = Vec::new();
    for line in text.split_inclusive('\n') {
        let row = split(line, start);
        if !line.contains('|') {
            headings.clear();
        } else if line.contains('-') && line.chars().all(|c| c.is_whitespace() || "|:-".contains(c)) {
            headings = previous.iter().filter_map(|cell: &Range<usize>| text.get(cell.clone())).collect();
        } else {
            found.extend(headings.iter().copied().zip(row.iter().cloned()));
        }
        (start, previous) = (start + line.len(), row);
    }
    found
}

fn split(line: &str, mut start: usize) -> Vec<Range<usize>> {
    let is_padding = |c: char| c.is_whitespace() || c == '*' || c == '`';
    let mut cells = Vec::new();
    for cell in line.split('|') {
        let first = start + cell.len() - cell.trim_start_matches(is_padding).len();
        cells.push(first..first + cell.trim_matches(is_padding).len());
        start += cell.len() + 1;
    }
    cells
}
