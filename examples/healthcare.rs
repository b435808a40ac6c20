//! A patient portal's agent, which may read its own patient's chart and nobody else's.
//!
//! ```text
//! cargo run --example healthcare
//! ```

use std::{convert::Infallible, error::Error};

use serde_json::{Value, json};
use tower_receipts::{Caller, Gate, Pack, Tool};

async fn search_fhir(patient: &str) -> Result<Value, Infallible> {
    println!("  (the FHIR server is asked about {patient})");
    let potassium = json!({
        "resourceType": "Observation",
        "subject": { "reference": format!("Patient/{patient}") },
        "valueQuantity": { "value": 4.1, "unit": "mmol/L" },
    });
    Ok(json!({ "resourceType": "Bundle", "total": 1, "entry": [{ "resource": potassium }] }))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let gate = Gate::builder().memory().pack(Pack::healthcare()).build()?;

    // In a service, the `CallGate` is an extractor and the `Caller` comes from your authentication.
    let calls = gate.calls();
    calls.set_caller(Caller::new("portal-user-7").role("patient").attribute("patient", "p-100"));

    for patient in ["p-100", "p-200"] {
        println!("The model asks for the lab results of {patient}.");
        let arguments = json!({ "type": "Observation", "searchParam": { "patient": patient } });
        match calls.run(Tool::new("search").server("fhir"), &arguments, || search_fhir(patient)).await {
            Ok(bundle) => println!("  It gets {bundle}"),
            Err(error) => println!("  It is told: {error}"),
        }
    }
    Ok(())
}
