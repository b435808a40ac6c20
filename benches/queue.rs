//! Whether the queue and a search cost the same with 100,000 holds as with 1,000. It times whole pages, on SQLite.

use std::{error::Error, time::Instant};

use futures_util::{StreamExt, stream};
use serde_json::json;
use tower::ServiceExt;
use tower_receipts::{CallError, Caller, Gate, Pack, Review, Reviewer};

const PACK: &str = "{ format: 1, name: a, rules: [{ id: a, when: before, if: 'true', effect: hold, role: finance, message: m }] }";
const ROUNDS: usize = 41;
/// Each finds a full page, or one hold, at both sizes.
const PAGES: [(&str, &str); 5] = [
    ("the queue", "page=queue"),
    ("the queue by amount", "sort=amount"),
    ("a word that one hold has", "q=payee977"),
    ("a word that one in ten has", "q=region7"),
    ("a rare word and two common ones", "q=pay+usd+payee977"),
];

async fn add_holds(gate: &Gate, numbers: std::ops::Range<u32>) -> Result<(), Box<dyn Error>> {
    let hold = async |number: u32| {
        let calls = gate.calls();
        calls.set_caller(Caller::new(format!("user{}", number % 500)));
        let payment = json!({ "to": format!("payee{number} region{}", number % 10), "amount": number % 9000, "currency": "USD" });
        matches!(calls.begin("send_payment", &payment).await, Err(CallError::Held(_)))
    };
    let are_held = stream::iter(numbers).map(hold).buffer_unordered(64).all(std::future::ready).await;
    if are_held { Ok(()) } else { Err("a payment was not held".into()) }
}

async fn seconds(gate: &Gate, query: &str) -> Result<f64, Box<dyn Error>> {
    let request = http::Request::get(format!("/?{query}")).extension(Reviewer::new("bo").role("finance"));
    let started = Instant::now();
    let page = Review::new(gate.clone()).oneshot(request.body(String::new())?).await?;
    if page.body().contains("send_payment") {
        Ok(started.elapsed().as_secs_f64())
    } else {
        Err("no hold was found".into())
    }
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times.get(times.len() / 2).copied().unwrap_or_default()
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let open = |name| {
        Gate::builder()
            .pack(Pack::from_yaml("", PACK)?)
            .sqlite(folder.path().join(name))
            .sink(|_: &_| {})
            .build()
    };
    let (small, large) = (open("small.db")?, open("large.db")?);
    add_holds(&small, 0..1000).await?;
    add_holds(&large, 0..100_000).await?;
    for (name, query) in PAGES {
        let (mut few, mut many) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            few.push(seconds(&small, query).await?);
            many.push(seconds(&large, query).await?);
        }
        let (few, many) = (median(few), median(many));
        println!(
            "{name}: {:.2} ms with 1,000 holds, {:.2} ms with 100,000: {:.2} times",
            few * 1e3,
            many * 1e3,
            many / few
        );
    }
    Ok(())
}
