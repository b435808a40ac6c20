//! When a run took place.

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use serde_json::Value;

use crate::types::json::as_text;

const KEYS: [&str; 7] =
    ["timestamp", "startTime", "started_at", "start_time", "created_at", "created", "time"];
/// Where a trace keeps its own records. A time anywhere else may be a tool's.
const CONTAINERS: [&str; 5] = ["steps", "messages", "events", "run", "response"];
/// In nanoseconds, the year 1973. A count in a larger unit is below it.
const EARLIEST: i128 = 100_000_000_000_000_000;

/// A time in words, or a count of seconds or of a smaller unit. It is 0 if there is none.
pub(super) fn nanoseconds(value: &Value) -> i128 {
    let text = as_text(value);
    let in_words =
        text.parse::<Timestamp>().or_else(|_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?));
    let whole = text.parse::<i64>().map(i128::from);
    let Ok(count) = whole.or_else(|_| text.parse::<f64>().map(|count| i128::from((count * 1e6) as i64)))
    else {
        return in_words.map_or(0, Timestamp::as_nanosecond);
    };
    [1, 1_000, 1_000_000]
        .map(|unit| count * unit)
        .into_iter()
        .find(|own| *own >= EARLIEST)
        .unwrap_or(count * 1_000_000_000)
}

pub(super) fn timestamp(nanoseconds: i128) -> Option<Timestamp> {
    Timestamp::from_nanosecond(nanoseconds).ok().filter(|time| *time > Timestamp::UNIX_EPOCH)
}

/// The first time that a record, or one of the first records in it, is stamped with.
pub(crate) fn started(record: &Value) -> Option<Timestamp> {
    match record {
        Value::Array(records) => records.iter().take(16).find_map(started),
        _ => KEYS
            .iter()
            .find_map(|key| timestamp(nanoseconds(record.get(key)?)))
            .or_else(|| CONTAINERS.iter().find_map(|key| started(record.get(key)?))),
    }
}
