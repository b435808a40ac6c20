//! Finding any verdict in the ledger, and opening it.

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use serde::Serialize;
use serde_json::Value;

use super::{
    access::{Audience, Viewer},
    conversation::{Annotations, ConversationView},
    finding::FindingView,
    marks::{self, Mark},
    masker::Masker,
    message::{Params, param, require_one_of},
    queue::shown_id,
};
use crate::{
    gate::{Gate, ReviewError},
    ledger::{
        Basis,
        read::{self, Cursor},
    },
    store::Place,
    types::{Decision, Finding, Verdict, json::Fields, text::visible},
};

/// After this many entries, a page ends early.
const MAX_READ: usize = 20_000;

/// What a verdict did, which its decision alone does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Effect {
    Allowed,
    /// It would have been stopped, were it enforced.
    Shadow,
    Escalated,
    Rejected,
}

impl Effect {
    pub(crate) fn of(entry: &Value, verdict: &Verdict) -> Self {
        match verdict.decision {
            Decision::Escalate if entry.text("mode") != "shadow" => Self::Escalated,
            Decision::Reject if entry.text("mode") != "shadow" => Self::Rejected,
            _ if marks::is_alarm(verdict) => Self::Shadow,
            _ => Self::Allowed,
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Shadow => "shadow",
            Self::Escalated => "escalated",
            Self::Rejected => "rejected",
        }
    }
}

/// The tools that a decision is about.
pub(crate) fn tools<'a>(entry: &'a Value, verdict: &'a Verdict) -> Vec<&'a str> {
    let called = entry.list("requested").iter().chain([entry.at("tool")]).filter_map(Value::as_str);
    let of_findings = verdict.findings.iter().filter_map(|finding| finding.tool.as_deref());
    let mut tools: Vec<&str> = called
        .chain(of_findings)
        .chain(verdict.claims.iter().filter_map(|claim| claim.tool.as_deref()))
        .collect();
    tools.sort_unstable();
    tools.dedup();
    tools
}

#[derive(Serialize)]
pub(super) struct Row {
    pub id: String,
    pub time: String,
    pub effect: Effect,
    pub stage: String,
    pub caller: Option<String>,
    pub conversation: Option<String>,
    pub tools: Vec<String>,
    /// The rule or code of each finding that counts.
    pub rules: Vec<String>,
    /// What the first of those quotes, or else says.
    pub about: String,
    pub hold: Option<String>,
    pub mark: Option<Mark>,
}

impl Row {
    fn new(gate: &Gate, entry: &Value, verdict: &Verdict) -> Self {
        let alarms = || verdict.findings.iter().filter(|finding| finding.is_alarm());
        let mut rules: Vec<String> = alarms().map(Finding::name).map(str::to_owned).collect();
        rules.dedup();
        Self {
            id: verdict.id.clone(),
            time: entry.text("time").to_owned(),
            effect: Effect::of(entry, verdict),
            stage: entry.text("stage").to_owned(),
            caller: entry.at("caller").as_str().map(|id| shown_id(gate, id)),
            conversation: entry.at("conversation").as_str().map(|id| shown_id(gate, id)),
            tools: tools(entry, verdict).into_iter().map(visible).collect(),
            rules,
            about: alarms()
                .next()
                .map(|first| visible(first.claim.as_ref().unwrap_or(&first.message)))
                .unwrap_or_default(),
            hold: entry.at("hold").as_str().map(str::to_owned),
            mark: None,
        }
    }

    fn matches(&self, query: &Params) -> bool {
        let has_the_effect = match param(query, "effect") {
            "" => true,
            "stopped" => self.effect != Effect::Allowed,
            effect => effect == self.effect.as_str(),
        };
        let names = [&self.id, &self.about].into_iter().chain(&self.caller).chain(&self.conversation);
        let texts: Vec<String> =
            names.chain(&self.tools).chain(&self.rules).map(|text| text.to_lowercase()).collect();
        let wanted = param(query, "q").to_lowercase();
        has_the_effect && wanted.split_whitespace().all(|word| texts.iter().any(|text| text.contains(word)))
    }
}

#[derive(Serialize)]
pub(super) struct Page {
    pub verdicts: Vec<Row>,
    /// The `after` of the next page, if there may be one.
    pub next: Option<String>,
}

/// The start of the day in `name`, or with `days_later` of a later one.
fn day(query: &Params, name: &str, days_later: i64) -> Result<Option<Timestamp>, ReviewError> {
    let start = |text: &str| {
        let date = text.parse::<Date>().ok()?.checked_add(jiff::Span::new().days(days_later)).ok()?;
        TimeZone::UTC.to_timestamp(date.into()).ok()
    };
    match param(query, name).trim() {
        "" => Ok(None),
        text => start(text)
            .map(Some)
            .ok_or_else(|| ReviewError::Invalid(format!("`{name}` must be a date such as 2027-01-31"))),
    }
}

fn place(text: &str) -> Option<Place> {
    let (at, rest) = text.split_once('.')?;
    let (seq, chain) = rest.split_once('.')?;
    Some((at.parse().ok()?, chain.replace('\0', ""), seq.parse().ok()?))
}

/// The verdicts that `query` chooses, by its `q`, `effect`, `mark`, `from`, `to` and `after`,
/// the latest first.
pub(super) async fn page(
    gate: &Gate,
    query: &Params,
    viewer: Viewer<'_>,
    limit: usize,
) -> Result<Page, ReviewError> {
    require_one_of(query, "effect", &["allowed", "shadow", "escalated", "rejected", "stopped"])?;
    require_one_of(query, "mark", &["none", "false_alarm", "miss", "correct"])?;
    let store = &**gate.store();
    let mut verdicts = Vec::new();
    if let Some((verdict, entry)) = read::decision(store, param(query, "q").trim()).await? {
        Audience::of_decision(gate, &entry).require(viewer)?;
        let row = Row { mark: marks::of(gate, &verdict.id).await?, ..Row::new(gate, &entry, &verdict) };
        return Ok(Page { verdicts: vec![row], next: None });
    }
    let mut cursor = Cursor::new(store, day(query, "from", 0)?, day(query, "to", 1)?, true);
    if let Some(after) = query.get("after") {
        let invalid = || ReviewError::Invalid("`after` must be the `next` of an earlier page".to_owned());
        cursor = cursor.beyond(place(after).ok_or_else(invalid)?);
    }
    let mut next = None;
    for read in 0.. {
        let Some(stored) = cursor.next_as_stored().await? else { return Ok(Page { verdicts, next: None }) };
        if read == MAX_READ {
            break;
        }
        let entry = read::whole(store, &stored).await;
        let row = read::verdict(&entry).map(|verdict| Row::new(gate, &entry, &verdict));
        if let Some(row) = row.filter(|row| row.matches(query))
            && Audience::of_decision(gate, &entry).may_open(viewer)
        {
            let mark = marks::of(gate, &row.id).await?;
            let wanted = param(query, "mark");
            if wanted.is_empty() || wanted == mark.map_or("none", Mark::as_str) {
                if verdicts.len() == limit {
                    break;
                }
                verdicts.push(Row { mark, ..row });
            }
        }
        next = Some(format!("{}.{}.{}", stored.at, stored.seq, stored.chain));
    }
    Ok(Page { verdicts, next })
}

#[derive(Serialize)]
pub(crate) struct Detail {
    #[serde(flatten)]
    pub(super) verdict: Row,
    pub findings: Vec<FindingView>,
    /// Empty if its content is erased, or was never kept.
    pub steps: ConversationView,
    /// Whether the viewer's roles leave out all that came before.
    pub is_withheld: bool,
}

impl Detail {
    /// None if there is no such verdict. It records nothing.
    pub(super) async fn load(gate: &Gate, id: &str, viewer: Viewer<'_>) -> Result<Option<Self>, ReviewError> {
        let Some((verdict, entry)) = read::decision(&**gate.store(), id).await? else { return Ok(None) };
        let audience = Audience::of_decision(gate, &entry);
        audience.require(viewer)?;
        let (run, from) =
            Basis::load(&**gate.store(), id).await?.map(Basis::into_judged_run).unwrap_or_default();
        let masker = Masker::masking(gate.redactor().for_run(&run));
        let may_read_all = audience.with_the_calls_of(gate, &run).await?.may_read_all(viewer);
        let annotations = Annotations { from, claims: &verdict.claims, findings: &verdict.findings };
        Ok(Some(Self {
            verdict: Row { mark: marks::of(gate, id).await?, ..Row::new(gate, &entry, &verdict) },
            findings: FindingView::all(&verdict.findings, &masker, may_read_all),
            steps: ConversationView::new(
                &run,
                gate.engine().timeline(&run).calls(),
                annotations,
                may_read_all,
                &masker,
            ),
            is_withheld: !may_read_all,
        }))
    }

    #[cfg(feature = "cli")]
    pub(crate) fn id(&self) -> &str {
        &self.verdict.id
    }

    pub(crate) fn is_marked(&self) -> bool {
        self.verdict.mark.is_some()
    }
}

/// Opens a verdict, which goes into the ledger first.
pub(super) async fn open(gate: &Gate, id: &str, viewer: Viewer<'_>) -> Result<Detail, ReviewError> {
    let detail = Detail::load(gate, id, viewer).await?.ok_or(ReviewError::NotFound)?;
    viewer.record(gate, "view", id).await?;
    Ok(detail)
}
