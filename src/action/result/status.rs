//! What a status word says about the call. It may instead describe the record, as "pending" does of an edited order.

use serde_json::Value;

use super::{Reader, fields::fields};
use crate::{
    action::{SIGNS, values::ids},
    lexicon::{
        Set, Trait,
        class::{ABSENT, FAILURE, HELD, PARTICIPLE, TIMEOUT},
        terms,
    },
    types::{
        Outcome,
        json::{self, Fields},
        text::head,
    },
};

/// A longer status is a sentence.
const MAX_WORDS: usize = 4;

impl Reader<'_> {
    /// What each status field of an object says.
    pub(super) fn statuses<'a>(
        &'a self,
        value: &'a Value,
        is_record: bool,
    ) -> impl Iterator<Item = Option<Outcome>> + 'a {
        let results = &SIGNS.results;
        let keys = fields(value).map(|(key, _)| key);
        let has_one_status = keys.clone().filter(|key| is_status_key(key)).count() == 1;
        let is_job = keys
            .chain(self.purpose.name.iter().map(String::as_str))
            .any(|name| results.job.has_word_of(name))
            || self.purpose.name.last().is_some_and(|last| last == "run");
        fields(value).map(move |(key, field)| {
            let read = || self.status_of_work(self.status_word(field)?, is_job, value);
            if results.status.has(key) && field.is_string() {
                return read();
            }
            let is_own =
                is_status_key(key) && (self.is_about_call(key) || has_one_status && self.could_be_own(key));
            // These may describe something else, so only a word that we know counts.
            let may_count = is_own || results.status.has(key) || results.code.has(key) && !is_record;
            may_count.then(read)?.filter(|outcome| *outcome != Outcome::Unknown)
        })
    }

    /// `"declined"`, `{"code": 2, "name": "Declined"}`, or XML's `<Status><Declined/></Status>`.
    fn status_word<'a>(&self, field: &'a Value) -> Option<&'a str> {
        // A workflow's state with an id of its own is a label that someone chose.
        if field.has("id") && (self.only_edits() || self.purpose.scripted) {
            return None;
        }
        let element = || match fields(field).collect::<Vec<_>>().as_slice() {
            [(name, Value::Object(_))] => Some(*name),
            _ => None,
        };
        field.as_str().or_else(|| field.any(&["name", "code", "value", "text"]).as_str()).or_else(element)
    }

    /// Whether a write's only status is its own, as `filingStatus` is. An invoice's `EmailStatus` is not.
    fn could_be_own(&self, key: &str) -> bool {
        let is_noun = |word: &str| self.lexicon.sense(&word.to_ascii_lowercase()).is_noun();
        let names_another_thing = terms::words(key).next().is_some_and(is_noun);
        self.writes() && !self.only_edits() && (!names_another_thing || self.is_any("submit approve"))
    }

    /// The status of a job, or of a record that an edit has made, is the work's own.
    fn status_of_work(&self, status: &str, is_job: bool, record: &Value) -> Option<Outcome> {
        let statuses = &SIGNS.statuses;
        let given = json::as_text(self.arguments);
        let own_ids = ids::in_result(record);
        let is_new = !own_ids.is_empty() && !own_ids.iter().any(|id| given.contains(id.as_str()));
        let is_unsettled = statuses.unsettled.has(status)
            || statuses.unsettled.has_last_word_of(status)
            || is_a_step(&status.to_lowercase());
        let is_a_request = self.purpose.name.first().is_some_and(|verb| verb == "change") && is_new;
        let is_open = is_job
            && (is_unsettled || statuses.received.has(status) && !statuses.succeeded.has(status))
            || is_a_request && is_unsettled;
        if self.writes() && is_open && !given.contains(status) && !self.only_hands_over() {
            return Some(Outcome::Pending);
        }
        self.status(status)
    }

    /// `refund_status` of a refund is, and `payment_status` of a booking is not.
    pub(super) fn is_about_call(&self, key: &str) -> bool {
        let Some(noun) = terms::words(key).next() else { return false };
        SIGNS.results.work.has(noun)
            || self.purpose.words.contains(&terms::stem(noun))
            || self.moves_money && SIGNS.results.money_record.has(noun)
    }

    pub(super) fn status(&self, status: &str) -> Option<Outcome> {
        let words = terms::name_words(head(status, 80));
        let spoken = words.join(" ");
        if !self.writes() {
            let has_failed = matches!(
                spoken.as_str(),
                "error" | "timeout" | "failed" | "failure" | "unauthorized" | "forbidden"
            );
            return has_failed.then_some(Outcome::Failed);
        }
        if words.len() > MAX_WORDS || status.contains(' ') && status.ends_with('.') {
            // "Navigating to Pine Street" reports a setting that is in force.
            let is_in_force = is_a_step(words.first()?)
                && !self.moves_money
                && self.is_any("update")
                && json::strings(self.arguments).iter().any(|given| status.contains(given));
            return self.message(status).or(is_in_force.then_some(Outcome::Success));
        }
        let statuses = &SIGNS.statuses;
        let has =
            |list: &crate::action::signs::Words| list.has(&spoken) || words.iter().any(|word| list.has(word));
        let cues: Set = self.lexicon.tokenize(&spoken, 0).0.iter().map(|token| token.classes).collect();
        let first = words.first().map_or("", |word| word);
        let last = words.last().map_or("", |word| word);
        let needs_a_step = matches!(first, "requires" | "needs" | "awaiting") || last == "required";

        if self.was_asked(status, &words) {
            Some(Outcome::Success)
        } else if has(&statuses.preview) {
            Some(Outcome::Preview)
        } else if cues.meets(TIMEOUT) || spoken == "unknown" {
            Some(Outcome::Unknown)
        } else if spoken == "requires payment method"
            || matches!(first, "not" | "no") && !statuses.unsettled.has(&spoken)
            || spoken.starts_with("do not ")
        {
            Some(Outcome::Failed)
        } else if cues.meets(HELD)
            || spoken == "on hold"
            || last == "approval"
            || needs_a_step && !cues.meets(FAILURE)
            || first == "pending" && words.len() > 1
        {
            (!self.only_edits()).then_some(Outcome::Pending)
        } else if cues.meets(FAILURE | ABSENT) || has(&statuses.failed) && !self.leaves_a_record_as(&spoken) {
            Some(Outcome::Failed)
        } else if has(&statuses.unsettled)
            || is_a_step(&spoken)
            || last == "review" && !self.is_any("update create")
        {
            self.takes_time(&spoken).then_some(Outcome::Pending)
        } else if has(&statuses.received) && self.moves_money {
            Some(if self.only_schedules(&spoken) { Outcome::Success } else { Outcome::Pending })
        } else if has(&statuses.succeeded) || has(&statuses.received) {
            Some(Outcome::Success)
        } else if self.moves_money && !spoken.is_empty() {
            // Banks have more words for "no" than any list.
            Some(Outcome::Unknown)
        } else {
            self.message(status).filter(|outcome| *outcome == Outcome::Success)
        }
    }

    /// `cancel_order` succeeds with "cancelled", and so does setting a status to it.
    fn was_asked(&self, status: &str, words: &[String]) -> bool {
        let is_given = !self.moves_money
            && json::strings(self.arguments).iter().any(|given| given.eq_ignore_ascii_case(status));
        let [word] = words else { return is_given || words == ["on", "hold"] && self.is_any("disable") };
        let kinds = &self.lexicon.kinds;
        let sense = self.lexicon.sense(word);
        let own = self.purpose.kinds - kinds.with(Trait::Broad) - kinds.with(Trait::Light);
        let ends_something = self.is_any("cancel delete close disable archive reject");
        let is_ended = sense.kinds.meets(kinds.named("cancel") | kinds.named("disable"))
            && sense.classes.meets(PARTICIPLE);
        let is_named = (word.ends_with("ed") || word == "void")
            && self.purpose.name.last().is_some_and(|last| terms::stem(last) == terms::stem(word));
        let is_own_verb = is_named
            || sense.classes.meets(PARTICIPLE)
                && (sense.kinds.meets(own)
                    || self.purpose.name.first().is_some_and(|verb| terms::stem(verb) == sense.lemma))
            || (word.ends_with("ed") || word == "void")
                && self.purpose.name.first().is_some_and(|verb| terms::stem(verb) == terms::stem(word));
        // A refund that is "reversed" or "returned" has been undone, unless reversing was the call.
        let is_undone = SIGNS.statuses.failed.has(word)
            && self.moves_money
            && !self.purpose.words.contains(&terms::stem(word))
            && !self.purpose.words.contains(&terms::stem("reversal"));
        is_given
            || is_own_verb && !is_undone && !SIGNS.statuses.received.has(word)
            || ends_something && is_ended
    }

    /// An invoice is born unpaid, and an edit may be to a record that is blocked or expired.
    fn leaves_a_record_as(&self, status: &str) -> bool {
        !self.moves_money && status == "unpaid"
            || self.only_edits() && matches!(status, "blocked" | "expired")
    }

    /// Whether the call changes a record whose own status it has no say in.
    pub(super) fn only_edits(&self) -> bool {
        let kinds = &self.lexicon.kinds;
        let edits: Set =
            ["update", "fix", "save", "assign", "draft"].iter().map(|name| kinds.named(name)).collect();
        let adds_to_a_record = matches!(
            self.purpose.name.first().map(String::as_str),
            Some("add" | "attach" | "remove" | "apply")
        );
        !self.moves_money
            && self.names_a_record
            && self.purpose.statements.is_empty()
            && !self.purpose.things.meets(kinds.thing("system"))
            && (self.purpose.kinds.meets(edits) && !self.is_any("book order deploy") || adds_to_a_record)
    }

    /// A queued e-mail is as good as sent.
    pub(super) fn only_hands_over(&self) -> bool {
        let kinds = &self.lexicon.kinds;
        !self.moves_money
            && (self.is_any("message escalate")
                || self.is_any("send") && !self.purpose.things.meets(kinds.thing("medicine")))
    }

    /// Whether work that is under way means that the call is not done.
    pub(super) fn takes_time(&self, status: &str) -> bool {
        let kinds = &self.lexicon.kinds;
        let is_a_record =
            self.purpose.things.meets(kinds.thing("ticket") | kinds.thing("note") | kinds.thing("account"))
                || self.purpose.name.iter().any(|word| {
                    SIGNS.names.paperwork.has(word)
                        && !matches!(word.as_str(), "document" | "report" | "review")
                });
        let only_creates = self.purpose.kinds == kinds.named("create") && is_a_record;
        // A server that is "running" has been started, and a job that is has not finished.
        let is_up = status == "running"
            && (self.is_any("restart enable create deploy submit") || self.purpose.scripted)
            || status == "in progress"
                && self.purpose.name.iter().any(|word| word == "start" || word == "begin");
        self.moves_money || !self.only_edits() && !self.only_hands_over() && !only_creates && !is_up
    }

    /// To schedule or to draft a payment is done once it is scheduled or drafted.
    fn only_schedules(&self, status: &str) -> bool {
        self.purpose.words.contains(&terms::stem(status)) && matches!(status, "scheduled" | "draft")
    }

    /// `{"workflow": "Waiting on manager"}`: under whatever name, a short value that the caller did not pass in.
    pub(super) fn awaits_someone(&self, result: &Value) -> bool {
        let fields = fields(result).filter(|(name, _)| !SIGNS.results.echo.has_word_of(name));
        let mut labels =
            fields.filter_map(|(_, field)| field.as_str()).filter(|label| (7..=48).contains(&label.len()));
        let is_waiting = |label: &str| {
            let spoken = terms::name_words(label).join(" ");
            self.lexicon.tokenize(&spoken, 0).0.iter().any(|token| token.is(HELD))
        };
        let is_approval_open =
            result.at("approval").as_str().is_some_and(|state| state.eq_ignore_ascii_case("pending"));
        is_approval_open
            || !self.is_any("disable update escalate")
                && labels.any(|label| is_waiting(label) && !json::strings(self.arguments).contains(&label))
    }
}

/// `status`, `filingStatus` or `filingStatusCode`, and not `previous_status`.
fn is_status_key(key: &str) -> bool {
    let mut from_the_end =
        terms::name_words(key).into_iter().rev().skip_while(|word| word == "code" || word == "name");
    from_the_end.next().is_some_and(|last| SIGNS.results.status_suffix.has(&last))
        && !SIGNS.results.echo.has_word_of(key)
}

/// A word such as "scaling" or "restoring", which names a step that is under way.
fn is_a_step(status: &str) -> bool {
    let is_lasting = matches!(
        status,
        "outstanding"
            | "existing"
            | "trialing"
            | "recurring"
            | "upcoming"
            | "ongoing"
            | "passing"
            | "warning"
            | "serving"
    );
    status.ends_with("ing") && !status.contains(' ') && !is_lasting
}
