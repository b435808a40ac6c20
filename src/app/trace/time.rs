//! When a run took place.

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use serde_json::Value;

const KEYS: [&str; 6] = ["timestamp", "started_at", "start_time", "created_at", "created", "time"];
/// Where a trace keeps its own records. A time anywhere else may be a tool's.
const CONTAINERS: [&str; 5] = ["steps", "messages", "events", "run", "response"];
/// In seconds, the year 5138.
const MILLISECONDS_FROM: f64 = 1e11;

fn read(value: &Value) -> Option<Timestamp> {
    let Some(text) = value.as_str() else {
        let number = value.as_f64().filter(|number| *number > 0.0)?;
        return Timestamp::from_second(if number < MILLISECONDS_FROM { number } else { number / 1e3 } as i64)
            .ok();
    };
    text.parse().or_else(|_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?)).ok()
}

/// The first time that a record, or one of the first records in it, is stamped with.
pub(crate) fn started(record: &Value) -> Option<Timestamp> {
    match record {
        Value::Array(records) => records.iter().take(16).find_map(started),
        _ => KEYS
            .iter()
            .find_map(|key| read(record.get(key)?))
            .or_else(|| CONTAINERS.iter().find_map(|key| started(record.get(key)?))),
    }
}
