use proptest::prelude::*;

use super::*;
use crate::types::{Caller, ConversationId};

fn identity(caller: &str, conversation: &str) -> Identity {
    Identity { caller: Some(Caller::new(caller)), conversation: Some(ConversationId::new(conversation)) }
}

fn ring() -> Keyring {
    Keyring::new().key(Key::ed25519("one", &[1; 32]))
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn refund(keys: &Keyring) -> Receipt {
    let contents = Contents {
        id: "act_1".to_owned(),
        tool: "create_refund".to_owned(),
        at: at(0),
        expires: at(60),
        identity: identity("ann", "c1"),
        input_hash: keys.hash(r#"{"amount":20}"#).unwrap(),
        output_hash: keys.hash("null").unwrap(),
        outcome: Outcome::Success,
        kind: Some("refund".to_owned()),
        amount: Money::parse("20.00", "USD").ok(),
        latency_ms: 3,
        error: None,
        revision: 1,
    };
    contents.sign(keys)
}

#[test]
fn changing_or_adding_any_field_breaks_the_signature() {
    for keys in [ring(), Keyring::new().key(Key::hmac("h", &[2; 32]).unwrap())] {
        let receipt = refund(&keys).as_json().clone();
        assert_eq!(verify_signature(&receipt, &keys), Ok(()));
        let top = receipt.as_object().unwrap().keys().map(|name| ("", name.clone()));
        let inner =
            ours(&receipt).as_object().unwrap().keys().map(|name| ("/metadata/receipts", name.clone()));
        for (object, name) in top.chain(inner).chain([("/metadata", "extra".to_owned())]) {
            let mut changed = receipt.clone();
            set(&mut changed, object, [(&name, "other".into())]);
            assert!(verify_signature(&changed, &keys).is_err(), "{object}/{name}");
        }
    }
}

#[test]
fn a_receipt_is_bound_to_its_caller_conversation_and_time() {
    let receipt = refund(&ring()).as_json().clone();
    assert_eq!(verify_binding(&receipt, &identity("ann", "c1"), at(60)), Ok(()));
    assert_eq!(verify_binding(&receipt, &identity("ann", "c1"), at(61)), Err(Invalid::Expired));
    for other in [identity("bo", "c1"), identity("ann", "c2"), Identity::default()] {
        assert_eq!(verify_binding(&receipt, &other, at(1)), Err(Invalid::Foreign));
    }
}

#[test]
fn after_rotation_the_new_key_signs_and_the_old_one_verifies() {
    let rotated = ring().key(Key::ed25519("two", &[2; 32]));
    assert_eq!(verify_signature(refund(&ring()).as_json(), &rotated), Ok(()));
    assert_eq!(verify_signature(refund(&rotated).as_json(), &ring()), Err(Invalid::UnknownKey));
}

#[test]
fn a_public_key_is_no_hmac_secret() {
    let public = ed25519_dalek::SigningKey::from_bytes(&[1; 32]).verifying_key().to_bytes();
    let forged = refund(&Keyring::new().key(Key::hmac("one", &public).unwrap()));
    assert_eq!(verify_signature(forged.as_json(), &ring()), Err(Invalid::Tampered));
}

#[test]
fn a_keyed_hash_cannot_be_guessed_without_the_key() {
    let hash = |keys: Keyring| keys.hash("\"4242424242424242\"").unwrap();
    assert_ne!(hash(ring().hash_key(&[3; 32]).unwrap()), hash(ring()));
    assert!(ring().hash_key(b"short").is_err());
}

#[test]
fn every_emitters_variant_is_read_and_only_success_proves_anything() {
    let outcome = |receipt: Value| read(&receipt).map(|presented| presented.call.outcome);
    for (receipt, expected) in [
        (json!({ "tool": "mail", "status": "success", "proof": "sent" }), Outcome::Success),
        (
            json!({ "tool_name": "mail", "status": "failure", "error": { "message": "no" }, "duration_ms": 4 }),
            Outcome::Failed,
        ),
        (json!({ "tool_name": "mail", "status": "partial" }), Outcome::Unknown),
        (json!({ "tool_name": "mail", "status": "timeout" }), Outcome::Unknown),
        (json!({ "tool_name": "mail", "status": "pending" }), Outcome::Pending),
        (
            json!({ "tool_name": "mail", "status": "success", "response": { "status_code": 403 } }),
            Outcome::Failed,
        ),
    ] {
        assert_eq!(outcome(receipt), Ok(Some(expected)));
    }
    for receipt in [json!({}), json!({ "tool": "mail" }), json!({ "status": "success" }), json!([])] {
        assert!(outcome(receipt).is_err());
    }
}

#[test]
fn the_published_vectors_hold() {
    let vectors: Value = serde_json::from_str(include_str!("../../docs/receipt-vectors.json")).unwrap();
    let keys = Keyring::from_json("vectors", &vectors["keys"].to_string()).unwrap();
    let plain = Keyring::new();
    for vector in vectors.list("hashes") {
        assert_eq!(canonical(vector.text("json")).unwrap(), vector["canonical"]);
        assert_eq!(plain.hash(vector.text("json")).unwrap(), vector["hash"]);
        assert_eq!(keys.hash(vector.text("json")).unwrap(), vector["keyed_hash"]);
    }
    assert_eq!(vectors.list("receipts").len(), 2);
    for receipt in vectors.list("receipts") {
        assert_eq!(verify_signature(receipt, &keys), Ok(()));
    }
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn different_nested_integers_hash_differently(a: i128, step in 1_i128..3) {
        let hash = |n: i128| ring().hash(&format!(r#"{{"p":{{"amount":{n}}}}}"#)).unwrap();
        prop_assert_ne!(hash(a), hash(a.wrapping_add(step)));
    }
}

#[test]
fn a_compact_receipt_is_the_same_receipt() {
    let receipt = refund(&ring());
    let compact = receipt.compact();
    assert_eq!((compact.id(), compact.outcome()), (receipt.id(), receipt.outcome()));
    assert_eq!(verify_signature(compact.as_json(), &ring()), Ok(()));
}
