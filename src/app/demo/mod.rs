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

use self::shop::{SCENES, Shop};
use crate::{
    app::{
        relay::{bind, shutdown_signal},
        report,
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
    let ((tell_verdict, verdicts), (tell_packet, packets)) = (mpsc::channel(), mpsc::channel());
    let token = format!("rvw_{}", hex::encode(random::<12>()?));
    let gate = Gate::builder()
        .memory()
        .reviewer(Reviewer::new("controller").role("finance"), digest(&token))
        .pack(Pack::finance())
        .on_verdict(move |verdict| drop(tell_verdict.send(verdict.clone())))
        .sink(move |packet: &Packet| drop(tell_packet.send(packet.clone())))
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
    for (scene, number) in SCENES.iter().zip(1..) {
        let ask = Body::from(json!({ "message": scene.ask }).to_string());
        let response =
            client.request(Request::post(&url).header(CONTENT_TYPE, "application/json").body(ask)?).await?;
        let status = response.status();
        let body: Value =
            serde_json::from_slice(&to_bytes(Body::new(response.into_body()), usize::MAX).await?)?;
        writeln!(out, "\n{number}. {}\n   user:   {}\n   agent:  {}", scene.title, scene.ask, scene.says)?;
        writeln!(out, "   books:  {}", shop.take_entries())?;
        for verdict in verdicts.try_iter() {
            writeln!(out, "   verdict: {}", verdict.decision.as_str())?;
            for finding in &verdict.findings {
                let shown =
                    report::text::finding(finding, scene.says, "POST /chat", &Redactor::new(), colour);
                shown.lines().try_for_each(|line| writeln!(out, "     {line}"))?;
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
    // Nothing reads them from here on, so they must not pile up.
    drop((verdicts, packets));
    if keep_serving {
        let stop = shutdown_signal()?;
        let example = json!({ "message": SCENES.get(1).map(|scene| scene.ask) });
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
        let said =
            gate.resume(&id, pay).await.map_or_else(|error| error.to_string(), |_| shop.take_entries());
        writeln!(std::io::stdout(), "Approved and resumed: {said}")?;
    }
}
