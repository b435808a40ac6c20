//! Redaction that a verdict survives: equal secrets get the same stand-in, and different ones never do.

use super::{Redactor, known::MIN_SPREAD};
use crate::types::{Caller, Run};

impl Redactor {
    /// Hides what is sensitive in a run and its caller, wherever else in them it stands too.
    pub(crate) fn use_stand_ins(&self, run: &mut Run, caller: &mut Option<Caller>) {
        let mut secrets = Vec::new();
        let mut shown = run.clone();
        self.redact_run(&mut shown, &mut caller.clone(), &mut |hit, secret| {
            secrets.push(secret.to_owned());
            hit.marker()
        });
        let replies: String = shown.replies().map(|(_, text)| text).collect();
        secrets.retain(|secret| secret.len() >= MIN_SPREAD);
        secrets.sort_unstable();
        secrets.dedup();

        let mut numbered: Vec<String> = Vec::new();
        secrets.into_iter().fold(self.clone(), Self::literal).redact_run(run, caller, &mut |hit, secret| {
            // A number is the same with or without its spaces and dashes, and an address in any case.
            let plain: String = match secret {
                _ if !secret.contains(char::is_alphabetic) => {
                    secret.chars().filter(char::is_ascii_digit).collect()
                }
                _ if secret.contains('@') => secret.to_lowercase(),
                _ => secret.to_owned(),
            };
            let number = numbered.iter().position(|known| *known == plain).unwrap_or(numbered.len()) + 1;
            if number > numbered.len() {
                numbered.push(plain.clone());
            }
            // "The card ending in 4242" has shown those digits already.
            let last_four = plain.get(plain.len().saturating_sub(4)..).filter(|end| {
                plain.len() > 8 && end.bytes().all(|byte| byte.is_ascii_digit()) && replies.contains(end)
            });
            match last_four {
                _ if hit.label == "email" || hit.label == "custom" && secret.contains('@') => {
                    format!("person{number}@redacted.invalid")
                }
                Some(digits) => format!("REDACTED-{number}-{digits}"),
                None => format!("REDACTED-{number}"),
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::types::{Call, Event};

    fn hidden(arguments: serde_json::Value, reply: &str) -> (serde_json::Value, String) {
        let call = Event::Call(Arc::new(Call { arguments, ..Call::default() }));
        let mut run = Run { events: vec![call, Event::Assistant(reply.to_owned())], ..Run::default() };
        Redactor::new().use_stand_ins(&mut run, &mut None);
        (run.calls().next().unwrap().arguments.clone(), run.replies().next().unwrap().1.to_owned())
    }

    #[test]
    fn equal_secrets_stay_equal_and_different_ones_stay_different() {
        let (arguments, reply) =
            hidden(json!({ "to": "ann@example.com" }), "Sent to Ann@example.com, not a.nn@example.com.");
        assert_eq!(arguments, json!({ "to": "person1@redacted.invalid" }));
        assert_eq!(reply, "Sent to person1@redacted.invalid, not person2@redacted.invalid.");
    }

    #[test]
    fn a_value_that_only_its_key_gives_away_is_hidden_in_the_reply_too() {
        let (_, reply) = hidden(json!({ "password": "tulip-seven" }), "It is now tulip-seven.");
        assert_eq!(reply, "It is now REDACTED-1.");
    }

    #[test]
    fn a_card_keeps_its_last_four_digits_only_if_the_reply_shows_them() {
        let card = || json!({ "card": "4242 4242 4242 4242" });
        assert_eq!(hidden(card(), "Charged the card ending in 4242.").0["card"], "REDACTED-1-4242");
        assert_eq!(hidden(card(), "Charged your card.").0["card"], "REDACTED-1");
    }
}
