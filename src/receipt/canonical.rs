//! RFC 8785 canonical JSON.
//!
//! It works from JSON text rather than a `Value` for one reason: the RFC reads every number as a double,
//! so two ids beyond 2^53 would hash alike. Such integers keep their digits here.

use std::collections::BTreeMap;

use serde::de::Error;
use serde_json::value::RawValue;

const MAX_DEPTH: usize = 128;
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

pub(super) fn canonical(json: &str) -> serde_json::Result<String> {
    let mut out = String::with_capacity(json.len());
    write(json.trim(), 0, &mut out)?;
    Ok(out)
}

fn write(json: &str, depth: usize, out: &mut String) -> serde_json::Result<()> {
    if depth > MAX_DEPTH {
        return Err(Error::custom(format!("the value is nested more than {MAX_DEPTH} deep")));
    }
    match json.as_bytes().first() {
        Some(b'{') => {
            let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json)?;
            let mut fields: Vec<_> = fields.into_iter().collect();
            fields.sort_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
            out.push('{');
            for (at, (key, value)) in fields.iter().enumerate() {
                out.push_str(if at == 0 { "" } else { "," });
                out.push_str(&serde_json::to_string(key)?);
                out.push(':');
                write(value.get(), depth + 1, out)?;
            }
            out.push('}');
        }
        Some(b'[') => {
            out.push('[');
            for (at, item) in serde_json::from_str::<Vec<&RawValue>>(json)?.iter().enumerate() {
                out.push_str(if at == 0 { "" } else { "," });
                write(item.get(), depth + 1, out)?;
            }
            out.push(']');
        }
        Some(b'"') => out.push_str(&serde_json::to_string(&serde_json::from_str::<String>(json)?)?),
        Some(b't' | b'f' | b'n') => out.push_str(json),
        _ if is_unsafe_integer(json) => out.push_str(json),
        _ => out.push_str(ryu_js::Buffer::new().format_finite(serde_json::from_str::<f64>(json)?)),
    }
    Ok(())
}

fn is_unsafe_integer(number: &str) -> bool {
    let digits = number.trim_start_matches('-');
    !digits.is_empty()
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && !digits.parse::<u64>().is_ok_and(|value| value <= MAX_SAFE_INTEGER)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    #[test]
    fn large_integers_keep_their_digits() {
        let json = "[9007199254740993,-9007199254740992,340282366920938463463374607431768211455]";
        assert_eq!(canonical(json).unwrap(), json);
    }

    fn values() -> impl Strategy<Value = Value> {
        let scalar = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i32>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            any::<String>().prop_map(Value::from),
        ];
        scalar.prop_recursive(4, 32, 5, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
                prop::collection::vec(("\\PC{0,3}", inner), 0..5).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn agrees_with_another_implementation(value in values()) {
            let pretty = serde_json::to_string_pretty(&value).unwrap();
            prop_assert_eq!(canonical(&pretty).unwrap(), serde_json_canonicalizer::to_string(&value).unwrap());
        }
    }
}
