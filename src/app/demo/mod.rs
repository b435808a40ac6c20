//! `receipts demo`: a real service behind the layer, and a client that talks to it over loopback.

pub(crate) mod rules;
mod shop;

use std::{
    error::Error,
    io::Write,
    net::SocketAddr,
    sync::{Arc, mpsc},
};

use axum::body::{Body, to_bytes};
use http::{Request, header::CONTENT_TYPE};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use serde_json::{Value, json};

use self::shop::{SCENARIOS, Shop};
use crate::{
    app::{
        relay::{bind, shutdown_signal},
        report::{self, FindingCodes},
    },
    gate::{ApprovedCall, Gate, Reviewer},
    ledger::chain::digest,
    packet::Packet,
    policy::Pack,
    redact::Redactor,
    store::random,
    types::json::Fields,
};

pub(crate) async fn run(address: SocketAddr, keep_serving: bool, colour: bool) -> Result<(), Box<dyn Error>> {
    let (verdict_sender, verdicts) = mpsc::channel();
    let (packet_sender, packets) = mpsc::channel();
    let token = format!("rvw_{}", hex::encode(random::<12>()?));
    let gate = Gate::builder()
        .memory()
        .reviewer(Reviewer::new("controller").role("finance"), digest(&token))
        .pack(Pack::finance())
        .on_verdict(move |verdict| drop(verdict_sender.send(verdict.clone())))
        .sink(move |packet: &Packet| drop(packet_sender.send(packet.clone())))
        .build()?;
    let shop = Arc::new(Shop::default());
    let listener = bind(address).await?;
    let site = format!("http://{}", listener.local_addr()?);
    let url = format!("{site}/chat");
    tokio::spawn(axum::serve(listener, shop::service(Arc::clone(&shop), gate.clone())).into_future());

    let mut out = std::io::stdout();
    writeln!(out, "A support agent is serving {url} behind the layer, with the finance pack.")?;
    writeln!(out, "Its tools and the gate are real. Its model is scripted, so that it errs on cue.")?;
    let client = Client::builder(TokioExecutor::new()).build_http();
    let mut codes = FindingCodes::default();
    for (scenario, number) in SCENARIOS.iter().zip(1..) {
        let request = Body::from(json!({ "message": scenario.message }).to_string());
        let response = client
            .request(Request::post(&url).header(CONTENT_TYPE, "application/json").body(request)?)
            .await?;
        let status = response.status();
        let body: Value =
            serde_json::from_slice(&to_bytes(Body::new(response.into_body()), usize::MAX).await?)?;
        writeln!(
            out,
            "\n{number}. {}\n   user:   {}\n   agent:  {}",
            scenario.title, scenario.message, scenario.reply
        )?;
        writeln!(out, "   books:  {}", shop.take_entries())?;
        for verdict in verdicts.try_iter() {
            writeln!(out, "   verdict: {}", verdict.decision.as_str())?;
            codes.add(&verdict.findings);
            for finding in &verdict.findings {
                let text =
                    report::text::finding(finding, scenario.reply, "POST /chat", &Redactor::new(), colour);
                text.lines().try_for_each(|line| writeln!(out, "     {line}"))?;
            }
        }
        writeln!(
            out,
            "   client: {status}: {}",
            body.any(&["reply", "detail"]).as_str().unwrap_or_default()
        )?;
    }
    gate.flush().await;
    if let Some(packet) = packets.try_iter().nth(1) {
        writeln!(
            out,
            "\nEach rejection also makes a redacted packet. This is the one for the wrong amount:\n\n{}",
            packet.to_markdown()
        )?;
    }
    if let Some(suggestion) = codes.suggestion() {
        writeln!(out, "{suggestion}")?;
    }
    // Nothing reads them from here on, so they must not pile up.
    drop((verdicts, packets));
    if keep_serving {
        let stop = shutdown_signal()?;
        let example = json!({ "message": SCENARIOS.get(1).map(|scenario| scenario.message) });
        writeln!(
            out,
            "Still serving, until Ctrl-C. Any other message is said back as the agent's reply. Try:\n"
        )?;
        writeln!(out, "  curl -i {url} --json '{example}'")?;
        writeln!(out, "\nThe $5,000 payment is waiting. Approve it at {site}/review with the token {token}")?;
        tokio::select! {
            () = stop => {}
            failed = pay_when_approved(&gate, &shop) => failed?,
        }
    }
    Ok(())
}

async fn pay_when_approved(gate: &Gate, shop: &Shop) -> std::io::Result<()> {
    let mut approvals = gate.approvals();
    loop {
        let id = approvals.next().await.id;
        let pay = async |call: ApprovedCall| {
            let dollars = call.arguments.at("amount").as_u64().and_then(|dollars| dollars.try_into().ok());
            shop.pay_out(
                &call.tool,
                call.arguments.any(&["to", "for"]).as_str().unwrap_or_default(),
                dollars.ok_or("no amount")?,
            )
            .await
        };
        let outcome =
            gate.resume(&id, pay).await.map_or_else(|error| error.to_string(), |_| shop.take_entries());
        writeln!(std::io::stdout(), "Approved and resumed: {outcome}")?;
    }
}
