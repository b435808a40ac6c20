//! Induces a spec from recorded runs, and puts it between a hasty agent and an MCP server.
//!
//! ```sh
//! cargo build && cargo run --example spec -- target/debug/receipts
//! ```

use std::{
    env,
    error::Error,
    io::{self, BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

const RUNS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/refund-runs.jsonl");

type Outcome<T> = Result<T, Box<dyn Error>>;

fn at<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    value.pointer(pointer).unwrap_or(&Value::Null)
}

/// A shop that refunds whatever it is asked to. Only A-7 is within the return window.
fn shop() -> Outcome<()> {
    let mut refunded = Vec::new();
    for line in io::stdin().lines() {
        let request: Value = line?.parse()?;
        let order = at(&request, "/params/arguments/order_id");
        let answer = match at(&request, "/params/name").as_str() {
            Some("get_order") => json!({ "id": order, "total": 40 }),
            Some("check_returns") => {
                json!({ "in_window": order == "A-7", "limit": if order == "A-7" { 40 } else { 0 } })
            }
            Some("create_refund") => {
                refunded.push(order.clone());
                json!({ "status": "succeeded" })
            }
            _ => json!({ "refunded": refunded }),
        };
        let result = json!({ "content": [{ "type": "text", "text": answer.to_string() }] });
        println!("{}", json!({ "jsonrpc": "2.0", "id": at(&request, "/id"), "result": result }));
    }
    Ok(())
}

fn main() -> Outcome<()> {
    let receipts = env::args().nth(1).unwrap_or("receipts".to_owned());
    if receipts == "--shop" {
        return shop();
    }
    let folder = tempfile::tempdir()?;
    let spec = folder.path().join("refund.spec.yaml");
    if !Command::new(&receipts).args(["spec", "synthesize", RUNS, "--out"]).arg(&spec).status()?.success() {
        return Err("no spec was induced".into());
    }
    let mut gate = Command::new(&receipts);
    gate.args(["mcp", "--store", "memory", "--log", "error", "--spec"])
        .arg(&spec)
        .arg("--decisions")
        .arg(folder.path().join("decisions.jsonl"));
    let mut gate = gate
        .arg("--")
        .arg(env::current_exe()?)
        .arg("--shop")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (mut requests, answers) = gate.stdin.take().zip(gate.stdout.take()).ok_or("the gate has no pipes")?;
    let (mut answers, mut id) = (BufReader::new(answers).lines(), 0);
    let mut call = |tool: &str, arguments: Value| -> Outcome<String> {
        id += 1;
        let params = json!({ "name": tool, "arguments": arguments });
        writeln!(
            requests,
            "{}",
            json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params })
        )?;
        let answer: Value = answers.next().ok_or("the gate has gone")??.parse()?;
        let text = at(&answer, "/result/content/0/text").as_str().unwrap_or_default();
        println!("  {tool} {arguments}\n      {text}");
        Ok(text.to_owned())
    };

    println!("\nThe agent refunds first and checks afterwards.");
    call("get_order", json!({ "order_id": "A-9" }))?;
    call("create_refund", json!({ "order_id": "A-9", "amount": 40 }))?;
    call("check_returns", json!({ "order_id": "A-9" }))?;
    println!("It checks another order, and tries again.");
    call("check_returns", json!({ "order_id": "A-7" }))?;
    call("create_refund", json!({ "order_id": "A-9", "amount": 40 }))?;
    println!("It asks too much for the right order, then the right amount, twice.");
    for amount in [400, 40, 40] {
        call("create_refund", json!({ "order_id": "A-7", "amount": amount }))?;
    }
    println!("What the shop really did:");
    let refunds = call("list_refunds", json!({}))?;
    drop(requests);
    gate.wait()?;
    if refunds == r#"{"refunded":["A-7"]}"# { Ok(()) } else { Err("the wrong refunds ran".into()) }
}
