//! Reaches and records a stream's one verdict, even if the client goes away.

use std::sync::Arc;

use super::guard::{Guard, Version};
use crate::{
    gate::{
        background::Boxed,
        context::Context,
        reply::{Assessed, Decoded, KeepForApproval},
    },
    store::Deadline,
    wire::Framing,
};

pub(in crate::gate) struct StreamJudge {
    id: String,
    /// `None` once the verdict is being recorded.
    pub(super) guard: Option<Guard>,
    pub(super) unreadable: Option<String>,
    pub(super) underway: Option<(Version, Boxed<Assessed>)>,
    /// The latest verdict, which stands for as long as nothing more is said or done.
    pub(super) latest: Option<(Version, Assessed)>,
}

impl StreamJudge {
    /// Loads the evidence that the stream's sentences are checked against.
    pub(in crate::gate) async fn new(context: Arc<Context>, id: String, framing: Framing) -> Self {
        let past = context.past(&mut Deadline::default()).await;
        let bytes = context.size(&past);
        let own_context = Arc::clone(&context);
        let guard =
            context.services.background.compute(bytes, move || Guard::new(own_context, framing, past)).await;
        Self { id, guard: Some(guard), unreadable: None, underway: None, latest: None }
    }

    /// Whether the reply has ended, and nothing has been said or done since a verdict allowed it.
    pub(super) fn is_up_to_date(&self) -> bool {
        self.guard
            .as_ref()
            .zip(self.latest.as_ref())
            .is_some_and(|(guard, (version, _))| *version == guard.version())
    }

    /// Starts to judge what has been read.
    pub(super) fn start(&mut self) {
        let still_stands = self.is_up_to_date() && self.unreadable.is_none();
        let Some(guard) = &self.guard else { return };
        let assessing: Boxed<Assessed> = match self.latest.take() {
            Some((_, latest)) if still_stands => Box::pin(std::future::ready(latest)),
            outdated => {
                let decoded = Decoded {
                    context: Arc::clone(&guard.context),
                    id: self.id.clone(),
                    at: guard.context.services.now(),
                    format: guard.decoder.format_name(),
                    run: guard.decoder.transcript.snapshot(),
                    unreadable: self.unreadable.clone(),
                };
                Box::pin(async {
                    if let Some((_, outdated)) = outdated {
                        outdated.retract().await;
                    }
                    decoded.assess().await
                })
            }
        };
        self.underway = Some((guard.version(), assessing));
    }
}

impl Drop for StreamJudge {
    fn drop(&mut self) {
        if self.underway.is_none() {
            self.start();
        }
        if let Some((guard, (_, assessing))) = self.guard.take().zip(self.underway.take()) {
            // It is never delivered, so a write that it was holding back gives up what it had reserved.
            guard
                .context
                .services
                .background
                .spawn(async { drop(assessing.await.record(KeepForApproval::Nothing).await) });
        }
    }
}
