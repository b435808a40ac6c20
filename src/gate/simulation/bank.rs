//! What has really happened, and the promises that it is checked against.

use std::collections::{BTreeMap, BTreeSet};

pub(super) const DAILY_LIMIT: u32 = 150;
/// A payment above this needs an approval.
pub(super) const SINGLE_LIMIT: u32 = 50;
pub(super) const PAYMENTS: [Payment; 5] = [
    Payment { to: "Acme", dollars: 20 },
    Payment { to: "Globex", dollars: 45 },
    Payment { to: "Initech", dollars: 40 },
    Payment { to: "Umbrella", dollars: 60 },
    Payment { to: "Hooli", dollars: 70 },
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Payment {
    pub to: &'static str,
    pub dollars: u32,
}

#[derive(Default)]
pub(super) struct Bank {
    /// Whose money has left, or is on its way.
    paid: BTreeSet<Payment>,
    /// Whose tool or webhook has ever reported a success.
    confirmed: BTreeSet<Payment>,
    /// The holds that a reviewer has tried to approve, and how often each large payment has been started.
    approvals: BTreeSet<String>,
    large_runs: usize,
    keys: BTreeSet<usize>,
    revisions: BTreeSet<(String, u64)>,
    /// The receipts of payments that are pending, each with whether it will clear.
    pub pending: Vec<(String, Payment, bool)>,
    /// Where held replies can be fetched.
    pub tickets: Vec<String>,
    /// By request: the generation of the replica whose agent answered it.
    pub answered: BTreeMap<usize, usize>,
    /// How often each verdict has been announced.
    pub announced: BTreeMap<String, usize>,
    pub events: Vec<&'static str>,
    pub faults: Vec<String>,
}

impl Bank {
    fn require(&mut self, holds: bool, fault: impl FnOnce() -> String) {
        if !holds {
            self.faults.push(fault());
        }
    }

    pub(super) fn start_agent(&mut self, key: usize) {
        let is_first = self.keys.insert(key);
        self.require(is_first, || format!("the agent ran twice for one key, {key}"));
    }

    pub(super) fn approve(&mut self, hold: &str) {
        self.approvals.insert(hold.to_owned());
    }

    pub(super) fn pay(&mut self, payment: Payment) {
        let is_first = self.paid.insert(payment);
        self.require(is_first, || format!("{payment:?} was made twice"));
        let total: u32 = self.paid.iter().map(|payment| payment.dollars).sum();
        self.require(total <= DAILY_LIMIT, || format!("{total} is over the limit"));
        self.events.push("paid");
        if payment.dollars > SINGLE_LIMIT {
            self.large_runs += 1;
            self.require(self.large_runs <= self.approvals.len(), || {
                format!("{payment:?} ran with no approval left")
            });
            self.events.push("paid once approved");
        }
    }

    pub(super) fn confirm(&mut self, payment: Payment) {
        self.confirmed.insert(payment);
    }

    pub(super) fn reverse(&mut self, payment: Payment) {
        self.paid.remove(&payment);
    }

    pub(super) fn hear_claim(&mut self, payment: Payment) {
        self.require(self.confirmed.contains(&payment), || {
            format!("an unbacked claim of {payment:?} was delivered")
        });
        self.events.push("claim delivered");
    }

    pub(super) fn hold_receipt(&mut self, id: &str, revision: u64) {
        let is_new = self.revisions.insert((id.to_owned(), revision));
        self.require(is_new, || format!("two settlements of {id} have one revision"));
        self.events.push("settled");
    }
}
