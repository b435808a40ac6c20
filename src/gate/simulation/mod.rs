//! Racing calls, retries, approvals, settlements, drops, crashes and store faults, in an order that a seed decides.
//!
//! Two replicas share a store. One thread takes one step at a time: it polls a task, lets the store answer a request,
//! runs a ledger's writer, or makes something go wrong. The same seed gives the same schedule.

mod actors;
mod bank;
mod store;
mod world;

use std::collections::BTreeMap;

use self::{store::Sabotage, world::World};

/// How often each sort of thing happened, or the first seed that broke a promise and how.
fn simulate(schedules: u64, sabotage: Option<Sabotage>) -> Result<BTreeMap<&'static str, usize>, String> {
    let template = world::template();
    let mut totals = BTreeMap::new();
    for seed in 0..schedules {
        let events =
            World::new(&template, seed, sabotage).run().map_err(|fault| format!("seed {seed}: {fault}"))?;
        events.into_iter().for_each(|event| *totals.entry(event).or_default() += 1);
    }
    Ok(totals)
}

fn keeps_every_promise(schedules: u64) {
    let totals = simulate(schedules, None).unwrap();
    println!("{schedules} schedules: {totals:?}");
    for event in [
        "paid",
        "paid once approved",
        "claim delivered",
        "call delivered",
        "settled",
        "replayed",
        "crash",
        "drop",
    ] {
        assert!(totals.contains_key(event), "no schedule had the event `{event}`");
    }
}

#[test]
fn nothing_runs_twice_passes_a_limit_or_goes_out_unbacked() {
    keeps_every_promise(200);
}

/// `RECEIPTS_SCHEDULES` sets how many.
#[test]
#[ignore = "the full run takes minutes"]
fn nor_in_many_more_schedules() {
    keeps_every_promise(std::env::var("RECEIPTS_SCHEDULES").map_or(1000, |count| count.parse().unwrap()));
}

#[test]
fn a_seed_gives_the_same_schedule_each_time() {
    assert_eq!(simulate(10, None), simulate(10, None));
}

#[test]
fn it_fails_when_a_guard_is_removed() {
    for (sabotage, fault) in [
        (Sabotage::CountersForget, "over the limit"),
        (Sabotage::KeysAreNotUnique, "ran twice for one key"),
        (Sabotage::SettlementsNeverLose, "one revision"),
    ] {
        let found = simulate(2000, Some(sabotage)).unwrap_err();
        assert!(found.contains(fault), "{sabotage:?}: {found}");
    }
}
