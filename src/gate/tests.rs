//! What happens when the store fails. The rest of the gate is tested through its public API.

use std::sync::atomic::AtomicBool;

use serde_json::json;

use super::*;
use crate::{
    model::{Caller, Code, ConversationId},
    policy::{Charge, Tally},
    store::{Answer, Memory, Scope, StoreError},
};

struct Flaky {
    is_down: Arc<AtomicBool>,
    memory: Memory,
}

impl Flaky {
    fn unless_down<'a, T: Send + 'a>(&self, answer: impl FnOnce() -> Answer<'a, T>) -> Answer<'a, T> {
        match self.is_down.load(Ordering::SeqCst) {
            true => Box::pin(std::future::ready(Err(StoreError("it is down".to_owned())))),
            false => answer(),
        }
    }
}

impl Store for Flaky {
    fn put(&self, record: Arc<Record>) -> Answer<'_, ()> {
        self.unless_down(|| self.memory.put(record))
    }

    fn conversation<'a>(&'a self, scope: &'a Scope) -> Answer<'a, Vec<Arc<Record>>> {
        self.unless_down(|| self.memory.conversation(scope))
    }

    fn reserve<'a>(&'a self, call: &'a str, charges: &'a [Charge], now: Timestamp) -> Answer<'a, Vec<Tally>> {
        self.unless_down(|| self.memory.reserve(call, charges, now))
    }

    fn release<'a>(&'a self, call: &'a str) -> Answer<'a, ()> {
        self.unless_down(|| self.memory.release(call))
    }

    fn find<'a>(&'a self, id: &'a str) -> Answer<'a, Option<Arc<Record>>> {
        self.unless_down(|| self.memory.find(id))
    }
}

fn flaky(mut builder: GateBuilder, is_down: bool) -> (CallGate, Arc<AtomicBool>) {
    let is_down = Arc::new(AtomicBool::new(is_down));
    builder.store = Some(Arc::new(Flaky { is_down: Arc::clone(&is_down), memory: Memory::new(1 << 20) }));
    let calls = builder.build().unwrap().calls();
    calls.set_caller(Caller::new("ann"));
    calls.set_conversation(ConversationId::new("c1"));
    (calls, is_down)
}

#[tokio::test]
async fn a_write_that_cannot_be_recorded_does_not_run_but_a_read_does() {
    let (calls, _) = flaky(Gate::builder(), true);
    assert!(matches!(calls.begin("create_refund", &json!({})).await, Err(CallError::Unavailable(_))));
    assert!(calls.begin("get_order", &json!({})).await.is_ok());
}

#[tokio::test]
async fn the_host_gets_the_real_result_if_the_store_fails_after_the_tool_ran() {
    let (calls, is_down) = flaky(Gate::builder(), false);
    let refund = || async {
        is_down.store(true, Ordering::SeqCst);
        Ok::<_, &str>(7)
    };
    assert_eq!(calls.run("create_refund", &json!({}), refund).await.unwrap(), 7);
    assert!(calls.check("I've issued your refund.").await.is_allowed());
}

#[tokio::test]
async fn a_claim_fails_closed_when_its_evidence_cannot_be_loaded_unless_told_otherwise() {
    for fails_open in [false, true] {
        let (calls, _) = flaky(Gate::builder().danger_fail_open(fails_open), true);
        let verdict = calls.check("I've issued your refund.").await;
        assert_eq!((verdict.is_allowed(), verdict.findings[0].code), (fails_open, Code::EvidenceUnavailable));
        assert!(calls.check("How can I help?").await.is_allowed());
    }
}
