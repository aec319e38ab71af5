//! Finding clients and people, and revoking and reinstating them.

use super::*;
use crate::jwts::{Login, Signer};

#[tokio::test]
async fn a_person_is_found_by_name_or_email_and_revoked_alone() {
    let login = Login::start(Signer::elliptic("one")).await;
    let remit = &login.remit;
    let people = [
        ("u1", "Åse Berg", "ase@example.com"),
        ("u2", "Bo Li", "bo@example.com"),
    ];
    let [ase, bo] = people.map(|(sub, name, email)| {
        login.jwt(json!({"sub": sub, "name": name, "email": email, "azp": "console"}))
    });
    remit
        .invoke(&ase, "refund", json!({"amount": "1"}))
        .await
        .output();
    remit.invoke(&bo, "balance", json!({})).await.output();
    let browser = remit.signed_in(&remit.admin).await;
    let search = async |term| {
        browser
            .open(&with_query("/console/clients", &[("q", term)]))
            .await
    };

    search("BO@example").await.assert_rows(&["Bo Li"]);
    let found = search("åse").await;
    found.assert_rows(&["Åse Berg"]);
    for list in ["/console/payments", "/console/executions"] {
        for who in ["Åse Berg", "ASE@example.com"] {
            let filtered = browser.open(&with_query(list, &[("who", who)])).await;
            filtered.assert_rows(&["Åse Berg"]);
        }
    }
    let person = browser.follow(&found, "Åse Berg").await;
    let principal = browser.follow(&person, "Revoke").await.field("principal");
    let revoking = [("do", "revoke"), ("principal", &principal)];
    for _ in 0..2 {
        browser.post("/console/client", &revoking).await.location();
    }

    assert_eq!(remit.invoke(&ase, "balance", json!({})).await.status, 403);
    remit.invoke(&bo, "balance", json!({})).await.output();
    search("åse").await.assert_shows("Revoked");
}

#[tokio::test]
async fn a_page_that_was_left_open_does_not_undo_a_later_revocation() {
    let (remit, _) = Remit::shop().await;
    let browser = remit.signed_in(&remit.admin).await;
    remit.command("client revoke bot").await.text();
    let client = browser.open("/console/client?principal=bot").await;
    client.assert_shows("Its client was revoked");
    let version = browser.follow(&client, "Reinstate").await.field("version");
    let reinstating = [
        ("do", "reinstate"),
        ("principal", "bot"),
        ("version", &version),
    ];
    for _ in 0..2 {
        browser
            .post("/console/client", &reinstating)
            .await
            .location();
    }
    browser
        .open("/console/clients?q=bot")
        .await
        .assert_rows(&["Active"]);

    remit.command("client revoke bot").await.text();

    assert_eq!(
        browser.post("/console/client", &reinstating).await.status,
        409
    );
    browser
        .open("/console/clients?q=bot")
        .await
        .assert_rows(&["Revoked"]);
}
