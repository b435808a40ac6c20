//! A call whose result arrives in another request, perhaps at another process.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    error::CallError,
    open::{OpenCall, Started},
};
use crate::{
    gate::{
        context::{Context, Origin},
        enforcement::Mode,
        interim,
        record::Judged,
        services::Services,
    },
    ledger::Basis,
    policy::Stage,
    store::{
        Deadline, StoreError, StoreResult,
        codec::{StoredCall, StoredCaller},
    },
    types::{Call, ConversationId, Decision, Event, Outcome, Run, Verdict, json},
};

/// What a tool gave back.
#[derive(Serialize)]
pub(crate) struct Report {
    pub content: Value,
    pub is_error: bool,
    /// The outcome, if the host states it.
    pub outcome: Option<Outcome>,
}

/// What the gate makes of a report.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Reported {
    pub receipt: Value,
    pub outcome: Outcome,
    /// What the model may see: the result, or why that is withheld.
    pub result: Value,
    pub redacted: bool,
    pub withheld: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReportError {
    #[error("no call with this id is waiting for a result")]
    NotFound,
    #[error("the call has another result already; send a settlement to change its outcome")]
    Conflict,
    #[error("the store failed: {0}")]
    Store(#[from] StoreError),
}

#[derive(Deserialize, Serialize)]
struct Detached {
    call: StoredCall,
    caller: Option<StoredCaller>,
    conversation: Option<String>,
    input_hash: String,
    began: Timestamp,
    counters: usize,
    /// The keyed hash of the first report, and the answer to it, for a retry.
    report: Option<String>,
    answer: Option<Reported>,
}

impl Detached {
    fn name_its_requester(&self, context: &Context) {
        context
            .identity
            .set(self.caller.clone().map(Into::into), self.conversation.clone().map(ConversationId));
    }
}

impl OpenCall {
    /// Keeps a copy of the call in the store under `name`, from which any process can open it again.
    pub(crate) async fn save_as(&self, name: &str) -> StoreResult<()> {
        let Started { context, call, contents, counters, .. } = &*self.started;
        let detached = Detached {
            call: (&**call).into(),
            caller: contents.identity.caller.as_ref().map(Into::into),
            conversation: contents.identity.conversation_id().map(str::to_owned),
            input_hash: contents.input_hash.clone(),
            began: contents.at,
            counters: *counters,
            report: None,
            answer: None,
        };
        save(context, name, &detached, None).await.map(drop)
    }

    pub(crate) fn tool(&self) -> &str {
        &self.started.call.tool
    }

    /// Leaves the call in the store under `name`, for [`report`]. A write that cannot be left there must not run.
    pub(crate) async fn detach(mut self, name: &str) -> Result<(), CallError> {
        let saved = self.save_as(name).await;
        let Started { context, engine, history, writes, .. } = &mut *self.started;
        match saved {
            Err(error) if *writes && context.enforcement.fails_closed() => {
                self.not_started("the store failed").await;
                Err(CallError::Unavailable(format!("the store failed: {error}")))
            }
            _ => {
                context.keep_timeline(Arc::clone(engine), std::mem::take(history), None);
                Ok(())
            }
        }
    }

    pub(super) async fn report(self, Report { content, is_error, outcome }: &Report) -> Reported {
        let finished = match outcome {
            Some(outcome) => self.finish_as(*outcome, content).await,
            None if *is_error => self.fail(&json::as_text(content)).await,
            None => self.finish(content).await,
        };
        Reported {
            receipt: finished.receipt.as_json().clone(),
            outcome: finished.receipt.outcome(),
            redacted: finished.is_redacted,
            withheld: finished.for_model.is_err(),
            result: finished.for_model.unwrap_or_else(|withheld| withheld.to_string().into()),
        }
    }
}

async fn save(
    context: &Arc<Context>,
    name: &str,
    call: &Detached,
    replaces: Option<i64>,
) -> StoreResult<bool> {
    interim::save(context, name, call, context.services.settings.receipt_lifetime, replaces).await
}

/// Records how a detached call ended. The same report gets the same answer again.
pub(in crate::gate) async fn report(
    services: &Arc<Services>,
    (mode, origin): (Mode, Origin),
    name: &str,
    report: &Report,
) -> Result<Reported, ReportError> {
    let hash = services.store.keyed_hash(&serde_json::to_string(report).map_err(StoreError::new)?);
    let context = Context::new(services, mode, String::new(), origin);
    // Each lost race is another report, which this one then finds.
    let mut detached = loop {
        let (mut detached, version): (Detached, _) =
            interim::load(services, name).await?.ok_or(ReportError::NotFound)?;
        detached.name_its_requester(&context);
        match (detached.report.replace(hash.clone()), &detached.answer) {
            (Some(first), _) if first != hash => return Err(ReportError::Conflict),
            (Some(_), Some(answer)) => return Ok(answer.clone()),
            (Some(_), None) => break detached,
            (None, _) if save(&context, name, &detached, Some(version)).await? => break detached,
            (None, _) => {}
        }
    };
    let answer = reopen(&context, &detached).await?.report(report).await;
    detached.answer = Some(answer.clone());
    // Without this, a retry records the same result again, which changes nothing.
    drop(save(&context, name, &detached, None).await);
    Ok(answer)
}

pub(super) async fn reopen_saved(context: &Arc<Context>, name: &str) -> StoreResult<Option<OpenCall>> {
    let Some((detached, _)) = interim::load::<Detached>(&context.services, name).await? else {
        return Ok(None);
    };
    detached.name_its_requester(context);
    reopen(context, &detached).await.map(Some)
}

async fn reopen(context: &Arc<Context>, detached: &Detached) -> StoreResult<OpenCall> {
    let engine = context.services.engine();
    let call = Arc::new(Call::from(detached.call.clone()));
    let mut past = context.past(&mut Deadline::default()).await;
    if let Some(error) = past.outage.take() {
        return Err(error);
    }
    past.records.retain(|record| record.call.id != call.id);
    let bytes = context.size(&past) + call.size();
    let context = Arc::clone(context);
    let input_hash = detached.input_hash.clone();
    let began = detached.began;
    let counters = detached.counters;
    let background = context.services.background.clone();
    let reopen = move || {
        let mut run = context.combine(&past, Run::default()).run;
        let history = context.timeline(&engine, &run);
        let reading = engine.interpreter.interpret(&call, &history);
        let key = context.key_of(&call, Some(&input_hash));
        run.events.push(Event::Call(call));
        let basis = Basis {
            stage: Stage::Before,
            from: run.events.len() - 1,
            run,
            caller: context.identity.get().caller,
            now: began,
            tallies: Vec::new(),
            decision: Decision::Allow,
        };
        let verdict = Verdict::new(String::new(), Vec::new(), String::new());
        let allowed = Judged {
            verdict,
            basis,
            bytes,
            calls: Vec::new(),
            engine,
            receipts: Vec::new(),
            format: "",
            hold: None,
        };
        OpenCall::new(
            Started::new(&context, &allowed, &reading, history, (key, input_hash), counters),
            Vec::new(),
        )
    };
    Ok(background.compute(bytes, reopen).await)
}
