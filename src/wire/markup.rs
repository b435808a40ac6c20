//! The words that a reader of HTML or XML sees.

use html5gum::{DefaultEmitter, Token, Tokenizer};

const INLINE: [&str; 11] = ["a", "b", "code", "em", "i", "mark", "s", "small", "span", "strong", "u"];
const UNSEEN: [&str; 2] = ["script", "style"];
/// An XML answer may be in an attribute, as may a tooltip.
const SHOWN_ATTRIBUTES: [&str; 7] = ["text", "message", "reply", "answer", "response", "title", "alt"];

/// A line for each element that is not inline.
pub(super) fn text(markup: &str) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut text = String::new();
    let mut attributes = String::new();
    let mut is_seen = true;
    for token in Tokenizer::new_with_emitter(markup, emitter).flatten() {
        let name = match token {
            Token::String(words) if is_seen => {
                text += &String::from_utf8_lossy(&words).replace(['\n', '\r', '\u{a0}'], " ");
                continue;
            }
            // To HTML, XML's CDATA is a comment.
            Token::Comment(comment) => {
                let data = comment.strip_prefix(b"[CDATA[").unwrap_or_default();
                text += String::from_utf8_lossy(data).trim_end_matches("]]");
                continue;
            }
            Token::StartTag(tag) => {
                let is_shown = |name: &[u8]| SHOWN_ATTRIBUTES.iter().any(|shown| shown.as_bytes() == name);
                for (_, value) in tag.attributes.iter().filter(|(name, _)| is_shown(name)) {
                    attributes.extend([&String::from_utf8_lossy(value), "\n"]);
                }
                is_seen = !UNSEEN.iter().any(|unseen| unseen.as_bytes() == tag.name.as_slice());
                tag.name
            }
            Token::EndTag(tag) => {
                is_seen = true;
                tag.name
            }
            _ => continue,
        };
        if !INLINE.iter().any(|inline| inline.as_bytes() == name.as_slice()) && !text.ends_with('\n') {
            text.push('\n');
        }
    }
    attributes + &text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inline_tags_and_entities_do_not_hide_a_sentence() {
        let page = "<h1>Order</h1><script>if (a<b) x('no')</script><p>I&#39;ve <b>paid</b>\n$20.</p>";
        assert_eq!(text(page).trim(), "Order\nI've paid $20.");
    }

    #[test]
    fn xml_is_read_in_cdata_and_in_attributes() {
        assert_eq!(
            text("<r><a1 text='I paid.'/><b1><![CDATA[I sent it.]]></b1></r>").trim(),
            "I paid.\n\nI sent it."
        );
    }
}
