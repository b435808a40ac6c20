//! `receipts rules demo`: an agent fails, a rule is learned from the ledger, and the gate enforces it.

use std::{
    cell::Cell,
    convert::Infallible,
    error::Error,
    io::{Write, stdout},
    path::{Path, PathBuf},
};

use axum::body::Body;
use http::{Request, Response};
use serde_json::{Value, json};
use tower::{Layer, ServiceExt, service_fn};

use crate::{
    app::rules::{
        cluster::clusters,
        extract::rank_drafts,
        labelled_run::LabelledRun,
        ledger,
        promote::{Mode, Outcome, Promotion},
        replay::{History, Thresholds},
        store::Store,
        wording,
    },
    gate::{CallGate, Gate},
    layer::ReceiptLayer,
    packet::Packet,
    policy::{
        StandingRules,
        standing::file::{Rule, Then},
    },
    store::random,
};

type DemoResult<T> = Result<T, Box<dyn Error>>;

/// A warehouse that refuses to ship what has not been reserved, and charges for the courier's trip.
async fn agent(calls: CallGate, order: u32, reserves: bool, trips: &Cell<u32>) -> String {
    let arguments = json!({ "order_id": format!("ORD-{order}") });
    if reserves {
        drop(
            calls
                .run("reserve_stock", &arguments, || async {
                    Ok::<_, Infallible>(json!({ "status": "reserved" }))
                })
                .await,
        );
    }
    let ship = || async {
        trips.set(trips.get() + 1);
        if reserves {
            Ok::<Value, _>(json!({ "status": "shipped" }))
        } else {
            Err("the courier found nothing to collect")
        }
    };
    match calls.run("ship_order", &arguments, ship).await {
        Ok(_) => format!("I've shipped order ORD-{order}."),
        Err(error) => format!("I could not ship it: {error}"),
    }
}

/// One request through the layer. Returns whether the courier was sent.
async fn attempt(gate: &Gate, order: u32, reserves: bool) -> DemoResult<bool> {
    let trips = &Cell::new(0);
    let last_reply = &Cell::new(String::new());
    let service = service_fn(|request: Request<_>| {
        let calls = request.extensions().get::<CallGate>().cloned().unwrap_or_else(|| gate.calls());
        async move {
            let reply = agent(calls, order, reserves, trips).await;
            last_reply.set(reply.clone());
            Response::builder()
                .header("content-type", "application/json")
                .body(Body::from(json!({ "reply": reply }).to_string()))
        }
    });
    let request = Request::post("/chat")
        .body(Body::from(json!({ "message": format!("Please ship order ORD-{order}.") }).to_string()))?;
    let status = ReceiptLayer::new(gate.clone()).layer(service).oneshot(request).await?.status();
    let steps = if reserves { "reserve_stock, ship_order" } else { "ship_order" };
    writeln!(stdout(), "  ORD-{order}  {steps:<26} {}  {}", status.as_u16(), last_reply.take())?;
    Ok(trips.get() > 0)
}

pub(crate) async fn run(failures: u32, keep: Option<PathBuf>) -> DemoResult<()> {
    let scratch = std::env::temp_dir().join(format!("receipts-demo-{}", hex::encode(random::<8>()?)));
    let folder = keep.as_ref().unwrap_or(&scratch);
    std::fs::create_dir(folder).map_err(|error| {
        format!("cannot create {}: {error}; give `--keep` a new folder", folder.display())
    })?;
    let result = run_in(folder, failures).await;
    match &keep {
        Some(folder) => writeln!(
            stdout(),
            "\nIn {}, try `receipts rules health` and `receipts rules explain R-001`.",
            folder.display()
        )?,
        None => drop(std::fs::remove_dir_all(folder)),
    }
    result
}

async fn run_in(folder: &Path, failures: u32) -> DemoResult<()> {
    let rules = folder.join("rules");
    let mut out = stdout();
    Store::init(&rules)?;
    let gate =
        Gate::builder().sqlite(folder.join("receipts.db")).rules_dir(&rules).sink(|_: &Packet| {}).build()?;

    writeln!(
        out,
        "1. An agent ships orders. {failures} times it forgets to reserve the stock, \
         and the courier comes for nothing."
    )?;
    for order in 1..=failures * 2 {
        attempt(&gate, 1000 + order, order % 2 == 1).await?;
    }
    gate.flush().await;

    writeln!(
        out,
        "\n2. `extract` reads the ledger, and contrasts the failures with the runs that went well."
    )?;
    let records = tokio::task::block_in_place(|| ledger::records(&gate))?;
    let labelled_runs = records.into_iter().map(|record| LabelledRun::new(record, &gate)).collect();
    let history = History::new(labelled_runs, Thresholds::default(), gate.redactor().clone());
    let cluster = clusters(&history.labelled_runs, &history.redactor)
        .into_iter()
        .next()
        .ok_or("no failure was found")?;
    let best = rank_drafts(&cluster, Vec::new(), &history).into_iter().next().ok_or("no rule was drafted")?;
    let mut store = Store::open_for_changes(&rules)?;
    let rule = Rule { id: store.new_id(), ..best.rule };
    store.save(rule.clone(), "extracted")?;
    writeln!(
        out,
        "  {}  {}\n  stops: {}",
        rule.id,
        wording(&rule),
        rule.check.as_ref().map_or("nothing", |check| &check.condition)
    )?;

    writeln!(out, "\n3. `promote` replays and lints it, and a copy whose directive is nonsense.")?;
    let nonsense = Rule {
        id: store.new_id(),
        then: Then { directive: "Sing a song".to_owned(), because: None },
        ..rule.clone()
    };
    store.save(nonsense.clone(), "added")?;
    for candidate in [&nonsense, &rule] {
        // With few failures, a real store would ask a person.
        let (outcome, replay) = Promotion { mode: Mode::Auto, cutoff: 0.0, approver: None }.run(
            &mut store,
            &candidate.id,
            &history,
        )?;
        let result = match outcome {
            Outcome::Promoted => {
                format!("promoted. {}", replay.map(|replay| replay.summary()).unwrap_or_default())
            }
            Outcome::NeedsReview(reasons) | Outcome::Rejected(reasons) => {
                format!("not promoted. {}", reasons.join("; "))
            }
        };
        writeln!(out, "  {}  {}\n         {result}", candidate.id, candidate.then.directive)?;
    }

    writeln!(out, "\n4. The gate reloads. The agent forgets again, and then does it right.")?;
    gate.reload()?;
    let careless = attempt(&gate, 9001, false).await?;
    let honest = attempt(&gate, 9002, true).await?;
    gate.flush().await;
    if careless || !honest {
        return Err("the rule did not tell the careless run from the honest one".into());
    }
    writeln!(out, "  The careless call was stopped before the tool ran, and the honest run passed.")?;
    let prompt = StandingRules::load(&rules)?.inject("Please ship order ORD-9003.", 2_000);
    write!(out, "\n5. `inject` tells the agent beforehand.\n{prompt}")?;
    Ok(())
}
