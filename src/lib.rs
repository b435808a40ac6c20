#![doc = include_str!("../docs/library.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod action;
#[cfg(feature = "actix")]
pub mod actix;
#[cfg(feature = "cli")]
mod app;
mod claim;
mod config;
mod engine;
mod files;
mod gate;
mod layer;
mod ledger;
mod lexicon;
mod packet;
mod policy;
mod receipt;
mod redact;
#[cfg(feature = "review")]
mod review;
#[cfg(feature = "rig")]
pub mod rig;
#[cfg(feature = "rmcp")]
pub mod rmcp;
mod sink;
mod store;
mod types;
mod wire;

// The binary's entry point. It is not part of the API.
#[cfg(fuzzing)]
pub use crate::app::cli::fuzzing;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use crate::app::cli::main as __cli_main;
#[cfg(feature = "axum")]
pub use crate::layer::MissingLayer;
pub use crate::{
    action::ToolMap,
    claim::{Claim, Detector},
    engine::Profile,
    gate::{
        Approvals, ApprovedCall, CallError, CallGate, Finished, Gate, GateBuilder, Mode, OpenCall,
        RequestBody, ResponseBody, ReviewError, Reviewer, SettleError, Tool,
    },
    layer::{ReceiptLayer, ReceiptService, ResponseFuture, ToolLayer, ToolService},
    packet::Packet,
    policy::{Pack, Spec, StandingRules},
    receipt::{Key, Keyring, Receipt},
    redact::Redactor,
    sink::{DirectorySink, Sink, TracingSink},
    types::{
        Action, Caller, Check, CheckedClaim, CitedCall, ClaimStatus, Code, ConfigError, Contradiction,
        ConversationId, Decision, Finding, Leniency, Money, MoneyError, Outcome, Severity, Verdict,
    },
    wire::{Format, Refusal, Transcript},
};
#[cfg(feature = "review")]
pub use crate::{review::Review, sink::Webhook};

/// Makes the Rust in the other pages a doctest.
#[cfg(all(doctest, feature = "actix", feature = "axum", feature = "sqlite"))]
#[doc = concat!(include_str!("../README.md"), include_str!("../docs/guides/services.md"), include_str!("../docs/guides/repair.md"), include_str!("../docs/guides/review.md"), include_str!("../docs/guides/rules.md"))]
mod pages {}

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
