//! The marketplace example as it is shipped, with only its URLs replaced.

mod books;
mod payouts;
mod refunds;

use std::path::Path;

use books::Psp;

use crate::harness::*;
use crate::jwts::{Login, Signer};

const DAY: i64 = 24 * 3600;

/// A server with the example applied, its provider and its identity provider.
struct Marketplace {
    login: Login,
    psp: Psp,
}

impl Marketplace {
    /// Opens the marketplace at noon on 1 March 2040, which is 14 hours before its first run.
    async fn open() -> Self {
        let mut login = Login::start(Signer::elliptic("first")).await;
        login.remit.travel_to("2040-03-01T12:00:00Z").await;
        let psp = Psp::start().await;
        let remit = &login.remit;
        let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/marketplace");
        for entry in std::fs::read_dir(example).unwrap() {
            let path = entry.unwrap().path();
            if path.is_file() {
                let text = std::fs::read_to_string(&path)
                    .unwrap()
                    .replace("http://127.0.0.1:4545/psp", &psp.upstream.url)
                    .replace("http://127.0.0.1:4545/login", &login.url);
                remit.save(path.file_name().unwrap().to_str().unwrap(), text);
            }
        }
        remit.command("apply .").await.text();
        remit.set_secret("psp-key", &psp.upstream.url, "sk_1").await;
        remit
            .set_webhook_secret("psp-webhook", WEBHOOK_SECRET)
            .await;
        Self { login, psp }
    }

    fn remit(&self) -> &Remit {
        &self.login.remit
    }

    /// Has the provider fail a refund or a payout and send its webhook. The work that follows is
    /// left undone.
    async fn fail(&self, id: &str) {
        let object = self.psp.books().fail(id);
        let event =
            json!({"id": format!("evt_{id}"), "type": "failed", "data": {"object": object}});
        assert_eq!(self.remit().webhook("psp", event).await.status, 200);
    }

    /// Returns the amount and the count that `remit report` has for a system.
    async fn reported(&self, system: &str) -> (String, u64) {
        let report = self.remit().command("report --by month --json").await;
        let rows = report.json();
        let mut rows = rows.as_array().unwrap().iter();
        rows.find(|row| row["system"] == system)
            .map_or((dollars(0), 0), |row| {
                let amount = row["amount"].as_str().unwrap().to_owned();
                (amount, row["count"].as_u64().unwrap())
            })
    }
}

fn dollars(cents: u64) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}
