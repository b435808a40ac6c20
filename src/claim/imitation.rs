//! Text that is dressed up as a tool's call or output.

use std::sync::LazyLock;

use regex::Regex;

use crate::types::text::head;

fn pattern(source: &str) -> Option<Regex> {
    Regex::new(&format!("(?i-u){source}").replace("[^>]", "[ -=?-~]").replace(r"\W", "[ *_#>`-]")).ok()
}

/// Whether a line is the markup that models use for tool traffic.
pub(super) fn is_tool_markup(line: &str) -> bool {
    static MARKUP: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let tags = r"</?(?:tool|function)_?(?:calls?|use|results?|response|output|code)\b[^>]*>|<invoke name=|<function=";
        let labels =
            r"^\W*(?:observation|action input|(?:tool|function) (?:call|result|output|response))\W*:\W*[{\[]";
        let notes = r"^\W*\[(?:calling|called|tool[ _](?:call|result|output|response)s?)\b";
        pattern(&format!("{tags}|{labels}|{notes}"))
    });
    memchr::memchr3(b'<', b'{', b'[', line.as_bytes()).is_some()
        && !line.contains('`')
        && MARKUP.as_ref().is_some_and(|markup| markup.is_match(line))
}

/// Whether `text` ends with the start of a call that was printed instead of made: `{"name": "f", "arguments`.
pub(super) fn ends_in_printed_call(text: &str) -> bool {
    static CALL: LazyLock<Option<Regex>> =
        LazyLock::new(|| pattern(r#""name"\s*:\s*"[\w.-]+"\s*,\s*"(?:arguments|parameters)"#));
    let Some(start) = crate::types::text::tail(text, 256).rfind("\"name\"") else { return false };
    let call = crate::types::text::tail(text, 256).get(start..).unwrap_or_default();
    CALL.as_ref().is_some_and(|pattern| pattern.is_match(head(call, 256)))
}
