//! The example's provider. It makes whatever it is asked for, so only Remit can prevent a mistake.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use remit_base::Time;
use reqwest::Url;

use crate::harness::*;

/// The provider's own records.
pub struct Books {
    pub charges: Vec<Value>,
    pub statements: Vec<Value>,
    pub refunds: Vec<Value>,
    pub payouts: Vec<Value>,
    /// What it does with the next refund or payout.
    pub paying: Paying,
}

/// The provider behind the connection `psp`.
pub struct Psp {
    pub upstream: Upstream,
    books: Arc<Mutex<Books>>,
}

impl Psp {
    /// Starts a provider with empty books, which completes each payment at once.
    pub async fn start() -> Self {
        let books = Arc::new(Mutex::new(Books {
            charges: Vec::new(),
            statements: Vec::new(),
            refunds: Vec::new(),
            payouts: Vec::new(),
            paying: Paying::Answers("paid"),
        }));
        let upstream = Upstream::start().await;
        let served = books.clone();
        upstream.behave(move |sent| served.lock().unwrap().answer(sent));
        Self { upstream, books }
    }

    /// Returns the books.
    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }
}

impl Books {
    /// Marks a refund or a payout as failed, and returns it.
    pub fn fail(&mut self, id: &str) -> Value {
        let mut objects = self.refunds.iter_mut().chain(&mut self.payouts);
        let object = objects.find(|object| object["id"] == id).unwrap();
        object["status"] = "failed".into();
        object.clone()
    }

    /// Returns the payouts that have not failed.
    pub fn standing_payouts(&self) -> impl Iterator<Item = &Value> {
        let payouts = self.payouts.iter();
        payouts.filter(|payout| payout["status"] != "failed")
    }

    fn answer(&mut self, sent: &Sent) -> Act {
        let (method, target) = sent.line.split_once(' ').unwrap();
        let url = Url::parse(&format!("http://127.0.0.1{target}")).unwrap();
        let query: HashMap<_, _> = url.query_pairs().collect();
        let path: Vec<&str> = url.path_segments().unwrap().collect();
        match (method, path.as_slice()) {
            ("GET", ["charges", id]) => find(&self.charges, id),
            ("GET", ["statements", "unpaid"]) => self.unpaid(query["closedBy"].parse().unwrap()),
            ("GET", ["statements", id]) => find(&self.statements, id),
            ("GET", ["refunds"]) => list(&self.refunds, "ticket", &query["ticket"]),
            ("GET", ["payouts"]) => list(&self.payouts, "statement", &query["statement"]),
            ("POST", ["refunds"]) => make(&mut self.refunds, "re", sent, self.paying),
            ("POST", ["payouts"]) => make(&mut self.payouts, "po", sent, self.paying),
            _ => panic!("the provider has no route for {}", sent.line),
        }
    }

    fn unpaid(&self, closed_by: Time) -> Act {
        let is_due = |statement: &&Value| {
            let closed: Time = statement["closed"].as_str().unwrap().parse().unwrap();
            let mut payouts = self.standing_payouts();
            closed <= closed_by && !payouts.any(|payout| payout["statement"] == statement["id"])
        };
        let due: Vec<&Value> = self.statements.iter().filter(is_due).collect();
        Act::Answer(200, json!({"data": due}))
    }
}

fn find(objects: &[Value], id: &str) -> Act {
    match objects.iter().find(|object| object["id"] == id) {
        Some(object) => Act::Answer(200, object.clone()),
        None => Act::Answer(404, json!({"error": "There is no such object."})),
    }
}

fn list(objects: &[Value], field: &str, value: &str) -> Act {
    let found = objects.iter().filter(|object| object[field] == value);
    Act::Answer(200, json!({"data": found.collect::<Vec<_>>()}))
}

fn make(objects: &mut Vec<Value>, prefix: &str, sent: &Sent, paying: Paying) -> Act {
    let (Paying::Answers(status) | Paying::HangsUpAfter(status)) = paying else {
        return Act::Drop;
    };
    let mut object: Value = serde_json::from_str(&sent.body).unwrap();
    object["id"] = format!("{prefix}_{}", objects.len() + 1).into();
    object["status"] = status.into();
    objects.push(object.clone());
    match paying {
        Paying::Answers(_) => Act::Answer(200, object),
        Paying::HangsUpAfter(_) | Paying::HangsUpBefore => Act::Drop,
    }
}
