//! The caller's trace, from a W3C `traceparent` header.

use http::HeaderMap;

/// Both ids are hexadecimal.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Trace {
    pub id: String,
    pub parent_span: String,
}

impl Trace {
    pub(crate) fn of(headers: &HeaderMap) -> Option<Self> {
        let mut parts = headers.get("traceparent")?.to_str().ok()?.split('-').skip(1);
        let mut next_id = |digits: usize| {
            let id = parts.next()?;
            let is_valid = id.len() == digits && u128::from_str_radix(id, 16).is_ok_and(|id| id != 0);
            (is_valid && !id.starts_with('+')).then(|| id.to_ascii_lowercase())
        };
        Some(Self { id: next_id(32)?, parent_span: next_id(16)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_header_names_a_trace() {
        let read = |value: String| {
            Trace::of(&HeaderMap::from_iter([("traceparent".parse().unwrap(), value.parse().unwrap())]))
        };
        let trace = "a1".repeat(16);
        let span = "b2".repeat(8);
        assert_eq!(
            read(format!("00-{trace}-{span}-01")),
            Some(Trace { id: trace.clone(), parent_span: span.clone() })
        );
        for bad in [format!("00-{}-{span}-01", "0".repeat(32)), format!("00-{trace}-xyz-01"), trace] {
            assert_eq!(read(bad), None);
        }
    }
}
