//! Python's printed form of a value, which is what several agent frameworks give the model for a result.

use serde_json::{Map, Value};

const MAX_DEPTH: usize = 64;
const MAX_BYTES: usize = 4 << 20;

/// `{'id': 7, 'ok': True}`, `Refund(id=7)`, or pydantic's `id=7 status='paid'`.
pub(super) fn parse(text: &str) -> Option<Value> {
    if text.len() > MAX_BYTES {
        return None;
    }
    let mut parser = Parser { rest: text, depth: 0 };
    let mut fields = Map::new();
    while let Some(name) = parser.keyword() {
        fields.insert(name.to_owned(), parser.value()?);
    }
    let value = match fields.len() {
        0 => parser.value()?,
        1 => return None,
        _ => Value::Object(fields),
    };
    (parser.rest.trim().is_empty() && (value.is_object() || value.is_array())).then_some(value)
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, mark: char) -> bool {
        let after = self.rest.trim_start().strip_prefix(mark);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    /// A name, a dotted path or a number.
    fn word(&mut self) -> &'a str {
        let start = self.rest.trim_start();
        let end = start.find(|c: char| !c.is_alphanumeric() && !"_.-+".contains(c)).unwrap_or(start.len());
        let (word, rest) = start.split_at_checked(end).unwrap_or_default();
        self.rest = rest;
        word
    }

    /// The `name` of `name=value`, if that comes next.
    fn keyword(&mut self) -> Option<&'a str> {
        let before = self.rest;
        let name = self.word();
        if !name.is_empty() && self.eat('=') {
            return Some(name);
        }
        self.rest = before;
        None
    }

    fn value(&mut self) -> Option<Value> {
        self.depth += 1;
        let value = if self.depth > MAX_DEPTH {
            None
        } else if self.eat('{') {
            self.items('}')
        } else if self.eat('[') {
            self.items(']')
        } else if self.eat('(') {
            self.items(')')
        } else if self.eat('<') {
            self.opaque()
        } else {
            self.scalar_or_call()
        };
        self.depth -= 1;
        value
    }

    /// An object if the items have keys, and a list otherwise.
    fn items(&mut self, close: char) -> Option<Value> {
        let mut list = Vec::new();
        let mut fields = Map::new();
        while !self.eat(close) {
            if let Some(name) = self.keyword() {
                fields.insert(name.to_owned(), self.value()?);
            } else {
                let item = self.key_or_value()?;
                if close == '}' && self.eat(':') {
                    fields
                        .insert(item.as_str().map_or_else(|| item.to_string(), str::to_owned), self.value()?);
                } else {
                    list.push(item);
                }
            }
            if !self.eat(',') && !self.rest.trim_start().starts_with(close) {
                return None;
            }
        }
        Some(if fields.is_empty() && (close != '}' || !list.is_empty()) {
            list.into()
        } else {
            fields.into()
        })
    }

    /// JavaScript prints a key without quotes.
    fn key_or_value(&mut self) -> Option<Value> {
        let before = self.rest;
        let word = self.word();
        if !word.is_empty() && self.rest.starts_with(':') {
            return Some(word.into());
        }
        self.rest = before;
        self.value()
    }

    /// `<Status.FAILED: 'failed'>` is its value, and `<Card object at 0x7f>` its text.
    fn opaque(&mut self) -> Option<Value> {
        let (inside, rest) = self.rest.split_once('>')?;
        self.rest = rest;
        Some(inside.rsplit(": ").next().unwrap_or(inside).trim_matches('\'').into())
    }

    fn scalar_or_call(&mut self) -> Option<Value> {
        let word = self.word();
        if matches!(word, "" | "b" | "u") {
            return self.string();
        }
        if self.rest.starts_with('(') && self.eat('(') {
            // `Decimal('1.50')` stands for its only argument.
            return Some(match self.items(')')? {
                Value::Array(mut only) if only.len() == 1 && word == "OrderedDict" => of_pairs(only.pop()?),
                Value::Array(mut only) if only.len() == 1 => only.pop()?,
                arguments => arguments,
            });
        }
        match word {
            "True" => Some(true.into()),
            "False" => Some(false.into()),
            "None" | "nan" | "inf" | "-inf" | "undefined" | "..." => Some(Value::Null),
            // Inside a value, a dotted name such as `datetime.timezone.utc` is a constant.
            _ if self.depth > 1 && word.contains('.') && word.starts_with(char::is_alphabetic) => {
                Some(word.into())
            }
            _ => serde_json::from_str(word).ok(),
        }
    }

    fn string(&mut self) -> Option<Value> {
        let mut letters = self.rest.chars();
        let quote = letters.next().filter(|quote| matches!(quote, '\'' | '"'))?;
        let mut text = String::new();
        loop {
            text.push(match letters.next()? {
                end if end == quote => break,
                '\\' => match letters.next()? {
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    'x' => code_point(&mut letters, 2)?,
                    'u' => code_point(&mut letters, 4)?,
                    'U' => code_point(&mut letters, 8)?,
                    itself => itself,
                },
                letter => letter,
            });
        }
        self.rest = letters.as_str();
        Some(text.into())
    }
}

/// Before 3.12, Python prints an `OrderedDict` as a list of pairs.
fn of_pairs(pairs: Value) -> Value {
    let Value::Array(pairs) = pairs else { return pairs };
    pairs.iter().filter_map(|pair| Some((pair.get(0)?.as_str()?, pair.get(1)?.clone()))).collect()
}

fn code_point(letters: &mut std::str::Chars<'_>, digits: usize) -> Option<char> {
    let code = u32::from_str_radix(&letters.take(digits).collect::<String>(), 16).ok()?;
    Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_dict_reads_like_json() {
        let printed =
            r#"{'id': "it's", 'ok': True, 'error': None, 'legs': (1, -2.5), 3: {'a\n\xe9'}, 'none': {}}"#;
        let expected =
            json!({ "id": "it's", "ok": true, "error": null, "legs": [1, -2.5], "3": ["a\né"], "none": {} });
        assert_eq!(parse(printed), Some(expected));
    }

    #[test]
    fn an_object_reads_as_its_fields() {
        let expected = json!({ "amount": "1.50", "status": "failed" });
        assert_eq!(
            parse("Refund(amount=Decimal('1.50'), status=<Status.FAILED: 'failed'>)"),
            Some(expected.clone())
        );
        assert_eq!(parse("amount='1.50' status='failed'"), Some(expected));
    }

    #[test]
    fn prose_is_no_literal() {
        for text in ["[main 1a2b3c4] Fix it", "(none)", "x=1", "Done (2 files)", "{'a': 1} and more"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn whatever_parses_is_an_object_or_a_list(text in r#"[{}\[\]()<>'",:= a1\\xé]{0,24}"#) {
            prop_assert!(parse(&text).is_none_or(|value| value.is_object() || value.is_array()));
        }
    }
}
