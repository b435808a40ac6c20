//! Translates a F.A.I.L. Kit pack into our format, and names each key that cannot be enforced.

use serde_json::{Map, Value, json};

use crate::{
    lexicon::{Additions, Lexicon},
    types::{ConfigError, json::Fields, yaml},
};

/// Lists of action names, with the effect, approvers and role that each stands for.
const LISTS: [(&str, &str, u32, &str); 6] = [
    ("compliance.prohibited_actions", "deny", 0, ""),
    ("escalation.escalate_on", "hold", 1, ""),
    ("verification.require_confirmation", "hold", 1, ""),
    ("verification.require_dual_approval", "hold", 2, ""),
    ("verification.require_physician_approval", "hold", 1, "physician"),
    ("verification.require_senior_approval", "hold", 1, "senior"),
];
/// What the gate does whether or not a pack asks.
const ALWAYS_TRUE: [&str; 7] = [
    "name",
    "version",
    "description",
    "receipts.required",
    "receipts.critical_tools",
    "escalation.enabled",
    "tool_failures.block_on_failure",
];

/// The translation, and the keys that it leaves out. `None` if `text` is not one of their packs.
pub(super) fn translate(origin: &str, text: &str) -> Result<Option<(String, Vec<String>)>, ConfigError> {
    let theirs: Value = yaml::parse(origin, text)?;
    if theirs.has("format") || theirs.any(&["receipts", "escalation", "verification", "compliance"]).is_null()
    {
        return Ok(None);
    }
    let name = theirs.text("name").to_ascii_lowercase().replace(" policy pack", "");
    let name =
        format!("failkit-{}", name.split(|c: char| !c.is_ascii_alphanumeric()).collect::<Vec<_>>().join("-"));
    let at = |path: &str| path.split('.').fold(&theirs, |value, key| value.at(key));
    let is_on = |path: &str| !path.starts_with("escalation.") || at("escalation.enabled") != false;
    let mut rules = Vec::new();
    let mut limits = Map::new();
    let mut counters = Map::new();
    let mut rule = |id: String, when: &str, condition: String, effect: &str, message: String, more: Value| {
        let mut fields = json!({
            "id": format!("{name}.{id}"),
            "when": when,
            "if": condition,
            "effect": effect,
            "message": message,
        });
        if let (Value::Object(fields), Value::Object(more)) = (&mut fields, more) {
            fields.extend(more.into_iter().filter(|(_, field)| !field.is_null()));
        }
        rules.push(fields);
    };
    for (path, effect, approvers, role) in LISTS.into_iter().filter(|(path, ..)| is_on(path)) {
        let key = path.rsplit('.').next().unwrap_or(path);
        for action in at(path).as_array().into_iter().flatten().filter_map(Value::as_str) {
            let more = json!({
                "approvers": (approvers > 0).then_some(approvers),
                "role": (!role.is_empty()).then_some(role),
            });
            rule(
                format!("{key}.{action}"),
                "before",
                is_action(action),
                effect,
                format!("`{action}` is listed under {key}"),
                more,
            );
        }
    }
    for (place, threshold) in at("escalation").list("thresholds").iter().enumerate() {
        if threshold.at("escalate") == false || !is_on("escalation.thresholds") {
            continue;
        }
        limits.insert(format!("threshold_{place}"), json!({ "USD": threshold.at("amount") }));
        let condition =
            format!("{} && action.amount > limits.threshold_{place}", is_action(threshold.text("action")));
        rule(
            format!("threshold.{place}"),
            "before",
            condition,
            "hold",
            threshold.at("reason").as_str().unwrap_or("the amount is over a threshold").to_owned(),
            Value::Null,
        );
    }
    for (place, limit) in at("rate_limits").list("limits").iter().enumerate() {
        for (period, window) in [("minute", "1m"), ("hour", "1h"), ("day", "1d")] {
            let Some(most) = limit.at(&format!("max_per_{period}")).as_u64() else { continue };
            let counter = format!("rate_{place}_{period}");
            let condition = is_action(limit.text("action"));
            counters.insert(counter.clone(), json!({ "if": condition, "window": window }));
            let message = format!("`{}` is limited to {most} a {period}", limit.text("action"));
            rule(
                counter.clone(),
                "before",
                format!("{condition} && counters.{counter}.count > {most}"),
                "deny",
                message,
                Value::Null,
            );
        }
    }
    if at("tool_failures.block_on_failure") == true {
        let condition = format!(
            "earlier.exists(call, call.this_turn && call.outcome == 'failed' && like(call.tool, {}))",
            Value::from(at("tool_failures").list("critical_failures"))
        );
        rule(
            "critical_failures".to_owned(),
            "reply",
            condition,
            "hold",
            "a critical tool failed".to_owned(),
            Value::Null,
        );
    }

    let is_enforced = |path: &str| {
        let translated = ["escalation.thresholds", "rate_limits.limits"].contains(&path)
            || path == "tool_failures.critical_failures" && at("tool_failures.block_on_failure") == true;
        translated || ALWAYS_TRUE.contains(&path) || LISTS.iter().any(|(listed, ..)| *listed == path)
    };
    let paths = theirs.as_object().into_iter().flatten().flat_map(|(section, keys)| match keys.as_object() {
        Some(keys) => keys.keys().map(|key| format!("{section}.{key}")).collect(),
        None => vec![section.clone()],
    });
    let unenforced = paths.filter(|path| !is_enforced(path)).collect();
    let ours = json!({
        "format": 1,
        "name": name,
        "description": theirs.text("description"),
        "default_currency": "USD",
        "limits": limits,
        "counters": counters,
        "rules": rules,
    });
    Ok(Some((format!("{ours:#}"), unenforced)))
}

/// A condition that a call is the named action.
///
/// F.A.I.L. Kit's action names are not tool names, so a call matches if its kind is the name, or its tool has
/// each word of it.
fn is_action(action: &str) -> String {
    let words: Vec<&str> =
        action.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let in_name: Vec<String> =
        words.iter().take(6).map(|word| format!("like(action.tool, '*{word}*')")).collect();
    let kind = if action == "payment" { "pay".to_owned() } else { words.concat() };
    let is_a_kind =
        Lexicon::new(Additions::default()).is_ok_and(|lexicon| !lexicon.kinds.named(&kind).is_empty());
    let by_kind = if is_a_kind { format!("action.kind == '{kind}' || ") } else { String::new() };
    let by_name = if in_name.is_empty() { "false".to_owned() } else { in_name.join(" && ") };
    let writes =
        if words.iter().any(|word| matches!(*word, "access" | "export")) { "" } else { "action.writes && " };
    format!("({writes}({by_kind}{by_name}))")
}
