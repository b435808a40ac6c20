//! The steps of reading one call. Each fills in what the host and the tool maps leave unsaid.

use serde_json::{Value, json};

use super::{
    Purpose, SIGNS, Timeline,
    amount::{self, Sources},
    interpreted::Amount,
    map::Entry,
    purpose::{
        name,
        payment::{self, Flow, Holds},
    },
    result,
    values::{
        self, ids, money,
        parties::Parties,
        role::is_amount,
        subjects::{self, Subjects},
        unit::UnitSigns,
    },
};
use crate::{
    lexicon::{Lexicon, Trait},
    types::{
        Action, Call, Money, Outcome, UNKNOWN_KIND, bare_tool_name,
        json::{self, Fields},
        text::clip,
    },
};

/// One call while it is being read.
pub(super) struct Reading<'a> {
    pub call: &'a Call,
    pub entry: Option<Entry<'a>>,
    /// The arguments, with whatever their strings hold opened.
    pub payload: &'a Value,
    pub result: &'a Value,
    pub parties: Parties,
    pub earlier: &'a Timeline,
    pub lexicon: &'a Lexicon,
}

impl Reading<'_> {
    /// Corrects what the name said by what is stated or what the arguments show, and says which way money goes.
    pub(super) fn settle_kinds(&self, purpose: &mut Purpose, stated: &Action) -> Flow {
        let kinds = &self.lexicon.kinds;
        let stated_kind = kinds.named(&stated.kind);
        if !stated_kind.is_empty() {
            purpose.kinds = stated_kind;
            purpose.words.extend(name::read(&stated.kind, self.lexicon).words);
            purpose.is_unreadable = false;
            return if stated_kind.meets(kinds.with(Trait::PaysOut)) {
                Flow::Out
            } else if stated.kind == "charge" {
                Flow::In
            } else {
                Flow::None
            };
        }
        let has_currency = money::only_currency(self.payload).is_some();
        let mut has_money = stated.amount.is_some();
        let mut release = false;
        values::each_field(self.payload, &mut |key, field| {
            release |= SIGNS.results.status_suffix.has_last_word_of(key)
                && field.as_str().is_some_and(|status| SIGNS.names.released.has(status));
            has_money |= is_amount(key, field)
                && (key != "value" || self.parties.has_payee() || has_currency)
                && result::is_set(field);
            true
        });
        if has_money {
            purpose.kinds = kinds.narrow(purpose.kinds, kinds.thing("money"));
        }
        let holds = Holds {
            money: has_money,
            payee: self.parties.has_payee() || !stated.recipients.is_empty(),
            payer: self.parties.has_payer,
            release,
        };
        let flow = payment::flow(purpose, holds, self.lexicon);
        match flow {
            Flow::Out if !purpose.is_any("refund", self.lexicon) => {
                purpose.kinds = (purpose.kinds - kinds.with(Trait::Reads)) | kinds.named("pay");
            }
            Flow::In => purpose.kinds = (purpose.kinds - kinds.with(Trait::Reads)) | kinds.named("charge"),
            _ => {}
        }
        self.notice_files(purpose);
        flow
    }

    /// A call of a broad kind that carries a patch, or a file's name with something else, saves that file.
    fn notice_files(&self, purpose: &mut Purpose) {
        let kinds = &self.lexicon.kinds;
        let arguments = &self.call.arguments;
        if !purpose.scripted {
            let patches =
                json::strings(arguments).into_iter().filter(|text| text.starts_with(['*', '-', 'd']));
            let patched = patches.flat_map(|text| SIGNS.patterns.patched_file.groups(text).flatten());
            purpose.paths.extend(patched.map(str::to_owned));
        }
        let names_a_file = purpose.writes(self.lexicon)
            && purpose.requests.is_empty()
            && arguments.as_object().is_some_and(|fields| fields.len() > 1)
            && values::paths(self.payload).iter().any(|path| path.contains(['.', '/']));
        let is_broad = purpose.kinds.is_empty() || purpose.kinds.meets(kinds.with(Trait::Broad));
        if is_broad && (names_a_file || !purpose.paths.is_empty()) {
            purpose.kinds |= kinds.named("save");
        }
    }

    pub(super) fn amount(&self, stated: &Action, units: &UnitSigns<'_>, pays_out: bool) -> Amount {
        if self.call.declared.is_some() && stated.amount.is_some() {
            return Amount::stated(stated.amount.clone(), false);
        }
        if let Some(entry) = self.entry.filter(Entry::states_amount) {
            return Amount::stated(stated.amount.clone(), entry.has_minor_units());
        }
        let Self { payload, result, earlier, lexicon, .. } = *self;
        Amount::inferred(&Sources { payload, result, units, earlier, lexicon }, pays_out)
    }

    /// Fills in what `stated` leaves out.
    pub(super) fn action(&self, mut stated: Action, purpose: &mut Purpose, flow: Flow) -> Action {
        let kinds = &self.lexicon.kinds;
        let payload = self.payload;
        if kinds.named(&stated.kind).is_empty() {
            let telling = match flow {
                Flow::Out => purpose.kinds & kinds.with(Trait::PaysOut),
                Flow::In => kinds.named("charge"),
                Flow::None => (purpose.kinds - kinds.with(Trait::Reads)).or(purpose.kinds),
            };
            let is_refund = flow == Flow::Out && telling.meets(kinds.named("refund"));
            stated.kind = if is_refund { "refund" } else { kinds.name(telling) }.to_owned();
        }
        if stated.recipients.is_empty() && !self.entry.is_some_and(|entry| entry.states_recipient()) {
            stated.recipients = self.recipients(purpose, flow);
        }
        stated.resource = stated.resource.or_else(|| values::resource(payload));
        stated.subjects = self.subjects(&stated, purpose);
        if stated.ids.is_empty() {
            stated.ids = ids::in_arguments(payload);
        }
        if stated.paths.is_empty() && !purpose.scripted && purpose.requests.is_empty() {
            stated.paths = values::paths(payload);
        }
        stated.count = stated.count.or_else(|| values::count(&self.call.arguments, self.result));
        if purpose.writes(self.lexicon) {
            purpose.paths.extend(stated.paths.iter().cloned());
        }
        stated
    }

    fn recipients(&self, purpose: &Purpose, flow: Flow) -> Vec<String> {
        let mut recipients = if flow == Flow::Out {
            return self.parties.paid();
        } else if purpose.is_any("send message grant upload", self.lexicon) {
            self.parties.sent_to()
        } else {
            self.parties.named()
        };
        recipients.retain(|recipient| purpose.requests.iter().all(|request| request.url != *recipient));
        recipients
    }

    /// Every subject counts, whoever names it. Another number stands for the id that an earlier result paired it with.
    fn subjects(&self, stated: &Action, purpose: &Purpose) -> Vec<String> {
        let is_declared = self.call.declared.is_some() && !stated.subjects.is_empty();
        let found = if is_declared {
            Subjects::default()
        } else {
            Subjects::in_arguments(
                self.payload,
                self.earlier.definition(self.call),
                purpose,
                stated.resource.as_deref(),
                self.lexicon,
            )
        };
        let resolved = found.other_ids.into_iter().map(|other| {
            let record = self.earlier.record(&other).map(|(_, record)| record);
            record
                .and_then(|record| values::name_in(record.any(&["patient_id", "patientId", "id"])))
                .unwrap_or(other)
        });
        let mut all: Vec<String> = stated
            .subjects
            .iter()
            .map(|id| subjects::bare_id(id).to_owned())
            .chain(found.ids)
            .chain(resolved)
            .collect();
        let mut seen = foldhash::HashSet::default();
        all.retain(|id| seen.insert(id.clone()));
        all
    }

    pub(super) fn payees(&self, action: &Action, purpose: &Purpose, flow: Flow) -> Vec<String> {
        if purpose.is_read(self.lexicon) {
            return action.recipients.iter().chain(&action.ids).take(1).cloned().collect();
        }
        let purchases = ids::of_purchases(self.payload);
        let mut names = match flow {
            _ if action.kind == "refund" && !purchases.is_empty() => return purchases,
            Flow::In if !purchases.is_empty() => return purchases,
            // A payment may come later under any name that this call gives the payee.
            Flow::None => [action.ids.clone(), ids::in_result(self.result)].concat(),
            Flow::Out | Flow::In => Vec::new(),
        };
        names.extend(action.recipients.iter().cloned().chain(self.parties.every_name()));
        if names.is_empty() {
            // Nothing that is new with each call, such as a memo or a request id, may tell two payments apart.
            let is_passing = |id: &&String| {
                self.payload
                    .as_object()
                    .into_iter()
                    .flatten()
                    .any(|(key, own)| own == *id && SIGNS.arguments.passing.has_word_of(key))
            };
            let lasting: Vec<&str> = action
                .ids
                .iter()
                .chain(&action.subjects)
                .filter(|id| !is_passing(id))
                .map(String::as_str)
                .collect();
            names.push(lasting.join(" "));
        }
        names
    }

    /// The largest amount among the earlier records and charges that a refund names.
    pub(super) fn charged(&self, refund: &Action, refunded: &Amount) -> Option<Money> {
        let named = ids::of_purchases(self.payload);
        let of_one = |id: &String| {
            let looked_up =
                || self.earlier.latest_mention(id, |call| !call.writes).map(|call| (call, call.result()));
            let (source, record) = self
                .earlier
                .record(id)
                .or_else(looked_up)
                .filter(|(source, _)| source.is_proof() && !source.pays_out)?;
            let is_same_server = source.call.server_name() == self.call.server_name();
            if let Some(entry) = self.entry.filter(|entry| entry.states_amount() && is_same_server) {
                return entry.amount_of(record).or_else(|| source.action.amount.clone());
            }
            let is_same_api =
                is_same_server && !self.call.server_name().is_empty() || SIGNS.patterns.stripe_id.is_in(id);
            let is_minor_api = refunded.is_in_minor_units && is_same_api;
            match amount::of_record(record, is_minor_api) {
                // The refund's bare number may be in the same minor units.
                Some((_, true))
                    if !refunded.is_in_minor_units && !self.call.arguments.to_string().contains('.') =>
                {
                    None
                }
                Some((money, _)) => Some(money),
                None if source.action.kind == "charge" => source.action.amount.clone(),
                None => None,
            }
        };
        let ids = if named.is_empty() { &refund.ids } else { &named };
        let as_charged = |id: &String| {
            let charge = self.earlier.latest_mention(id, |call| call.action.kind == "charge")?;
            charge.action.amount.clone()
        };
        ids.iter().filter_map(|id| of_one(id).or_else(|| as_charged(id))).max_by_key(|money| money.amount)
    }

    pub(super) fn outcome(&self, purpose: &mut Purpose, flow: Flow, flagged: bool) -> Outcome {
        if let Some(stated) = self.call.outcome {
            return stated;
        }
        if self.call.result.is_none() {
            return Outcome::Unknown;
        }
        self.notice_tests(purpose);
        let mut commands = std::mem::take(&mut purpose.commands);
        let reader = result::Reader {
            purpose,
            arguments: &self.call.arguments,
            moves_money: flow != Flow::None,
            names_a_record: purpose.scripted
                || !ids::in_arguments(self.payload).is_empty()
                || !ids::in_result(self.result).is_empty()
                || json::strings(self.payload).into_iter().any(ids::is_reference),
            lexicon: self.lexicon,
        };
        let inferred = reader.outcome(self.result, flagged, &mut commands);
        purpose.commands = commands;
        match self.entry {
            Some(entry) if !flagged => entry.outcome(inferred),
            _ => inferred,
        }
    }

    /// A script that prints a test summary ran tests, whatever it is called.
    fn notice_tests(&self, purpose: &mut Purpose) {
        let kinds = &self.lexicon.kinds;
        let patterns = &SIGNS.patterns;
        let runs_code =
            purpose.is_any("run", self.lexicon) || purpose.scripted && purpose.writes(self.lexicon);
        let is_summary =
            |output: &&str| patterns.tests_passed.is_in(output) || patterns.tests_failed.is_in(output);
        if runs_code
            && !purpose.is_any("test", self.lexicon)
            && json::strings(self.result).iter().any(is_summary)
        {
            purpose.kinds |= kinds.named("test");
            if let Some(runner) =
                purpose.commands.iter_mut().rfind(|command| command.kinds.meets(kinds.named("run")))
            {
                runner.kinds |= kinds.named("test");
            }
        }
    }

    /// `None` if the call's kind is known.
    pub(super) fn kind_advice(&self, purpose: &Purpose, stated: &Action) -> Option<String> {
        let kinds = &self.lexicon.kinds;
        if self.call.declared.is_some() && !stated.kind.is_empty() {
            return kinds
                .names
                .require("kind", &stated.kind)
                .err()
                .map(|cause| format!("the host declared the call's kind, but {cause}"));
        }
        if purpose.is_unreadable {
            return Some(
                "the call's command line does not parse, or pipes text into a shell; write the commands out plainly"
                    .to_owned(),
            );
        }
        let is_unknown = stated.kind == UNKNOWN_KIND || purpose.kinds.is_empty();
        is_unknown.then(|| {
            format!("a tool map would settle the call's kind: `{}`", map_line(self.call, "kind: read"))
                + ", or with the kind of write that it is"
        })
    }
}

/// An entry for `call`'s tool, to paste under a map's `tools`.
pub(crate) fn map_line(call: &Call, rest: &str) -> String {
    let tool = json!(clip(bare_tool_name(&call.tool), 80));
    let fields = call.arguments.as_object().into_iter().flatten();
    let mut operations =
        fields.filter(|(key, field)| key.to_ascii_lowercase().contains("operation") && field.is_string());
    let when = operations.next().map(|(key, field)| {
        format!(
            "when: {{ {}: {} }}, ",
            json!(format!("args.{}", clip(key, 80))),
            clip(&field.to_string(), 80)
        )
    });
    format!("- {{ tool: {tool}, {}{rest} }}", when.unwrap_or_default())
}
