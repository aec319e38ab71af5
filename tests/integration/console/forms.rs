//! Forms that are sent twice or too late, and the tokens that the console creates.

use futures::future::join_all;

use crate::harness::*;

const ASKING: &str = "{effect: REQUIRE_APPROVAL, actions: [INSERT], resources: [financial]}";

fn token_form<'a>(key: &'a str, agent: &'a str) -> [(&'a str, &'a str); 5] {
    [
        ("key", key),
        ("client", "bot"),
        ("agent", agent),
        ("scope", "invoke"),
        ("lifetime", "7d"),
    ]
}

fn secret_in(page: &str) -> &str {
    &page[page.find("remit_").expect("the page shows no token")..][..78]
}

async fn tokens_of(remit: &Remit, agent: &str) -> Vec<Value> {
    let listed = remit.command("token list --json").await.json();
    let mut tokens = listed.as_array().unwrap().clone();
    tokens.retain(|token| token["agent"] == agent);
    tokens
}

/// Returns the address of an approval that Ann has asked for.
async fn approval(remit: &Remit) -> String {
    let ann = remit.user("ann", &format!("{ALL}, {ASKING}")).await;
    remit.invoke(&ann, "refund", json!({"amount": "5"})).await;
    format!("/console/inbox/{}", remit.waiting().await)
}

#[tokio::test]
async fn a_token_form_that_is_sent_several_times_creates_one_token() {
    let (remit, _) = Remit::shop().await;
    let browser = remit.signed_in(&remit.admin).await;
    let form = token_form("one", "Helpdesk");

    let replies = join_all((0..4).map(|_| browser.post("/console/tokens", &form))).await;
    let secret = secret_in(&replies[0].text);
    assert!(replies.iter().all(|reply| secret_in(&reply.text) == secret));
    assert_eq!(remit.list_tools(secret).await.status, 200);

    remit.advance(60);
    let reloaded = browser.post("/console/tokens", &form).await;
    assert_mentions(&reloaded.text, "has already created the token");
    assert!(!reloaded.text.contains(secret));
    assert_eq!(tokens_of(&remit, "Helpdesk").await.len(), 1);
}

#[tokio::test]
async fn a_token_form_gives_another_token_to_another_key_request_or_sign_in() {
    let (remit, _) = Remit::shop().await;
    let first = remit.signed_in(&remit.admin).await;
    let second = remit.signed_in(&remit.admin).await;
    let mut secrets = std::collections::BTreeSet::new();
    for (browser, form) in [
        (&first, token_form("one", "Helpdesk")),
        (&first, token_form("two", "Helpdesk")),
        (&first, token_form("one", "Billing")),
        (&second, token_form("one", "Helpdesk")),
    ] {
        let page = browser.post("/console/tokens", &form).await.text;
        secrets.insert(secret_in(&page).to_owned());
    }
    assert_eq!(secrets.len(), 4);
}

#[tokio::test]
async fn sending_a_token_form_again_does_not_bring_a_revoked_token_back() {
    let (remit, _) = Remit::shop().await;
    let browser = remit.signed_in(&remit.admin).await;
    let form = token_form("one", "Helpdesk");
    let page = browser.post("/console/tokens", &form).await.text;
    let id = tokens_of(&remit, "Helpdesk").await[0]["id"].clone();
    let revocation = format!("token revoke {}", id.as_str().unwrap());
    remit.command(&revocation).await.text();

    let again = browser.post("/console/tokens", &form).await.text;

    assert_mentions(again, "has already created the token");
    assert_eq!(remit.list_tools(secret_in(&page)).await.status, 401);
}

#[tokio::test]
async fn a_revoked_clients_tokens_are_void_in_every_list_even_once_it_is_reinstated() {
    let (remit, _) = Remit::shop().await;
    let browser = remit.signed_in(&remit.admin).await;
    let form = token_form("one", "Helpdesk");
    browser.post("/console/tokens", &form).await;
    assert_eq!(tokens_of(&remit, "Helpdesk").await[0]["void"], false);

    for verb in ["revoke", "reinstate"] {
        remit.command(&format!("client {verb} bot")).await.text();

        assert_eq!(tokens_of(&remit, "Helpdesk").await[0]["void"], true);
        assert_mentions(remit.command("token list").await.text(), "void");
        let void = browser.page("/console/tokens?q=HELP&status=VOID").await;
        assert_mentions(void, "Its client was revoked");
        let active = browser.page("/console/tokens?q=HELP&status=ACTIVE").await;
        assert_mentions(active, "No token matches");
    }
}

#[tokio::test]
async fn only_the_same_persons_same_decision_is_taken_for_a_repeat() {
    let (remit, _) = Remit::shop().await;
    let path = approval(&remit).await;
    let browser = remit.signed_in(&remit.admin).await;
    let other = remit.signed_in(&remit.user("bob", ALL).await).await;
    let approve = [("do", "approve")];

    for reply in join_all((0..3).map(|_| browser.post(&path, &approve))).await {
        assert!(reply.location().starts_with(&path));
    }

    let again = browser.post(&path, &approve).await;
    assert_mentions(browser.page(again.location()).await, "on record already");
    assert_eq!(browser.post(&path, &[("do", "reject")]).await.status, 409);
    let noted = [("do", "approve"), ("note", "On second thoughts.")];
    assert_eq!(browser.post(&path, &noted).await.status, 409);
    assert_eq!(other.post(&path, &approve).await.status, 409);
}

#[tokio::test]
async fn a_form_with_no_sign_in_decides_nothing_and_its_note_stays_text() {
    let (remit, _) = Remit::shop().await;
    let path = approval(&remit).await;
    let form = [("do", "approve"), ("note", "</textarea><b>Agreed</b>")];

    let kept = remit.browser().post(&path, &form).await;

    assert_eq!(kept.status, 401);
    assert!(kept.text.contains("Agreed") && !kept.text.contains("<b>"));
    assert!(path.ends_with(&remit.waiting().await));
    let bare = remit.browser().post(&path, &form[..1]).await;
    let sign_in = remit.browser().page(bare.location()).await;
    assert_mentions(sign_in, "nothing was done");
}

#[tokio::test]
async fn signing_in_again_ends_the_browsers_earlier_sign_in() {
    let remit = Remit::start().await;
    let earlier = remit.signed_in(&remit.admin).await;

    let refused = earlier.post("/console/sign-in", &[("token", "typo")]).await;
    assert_eq!(refused.status, 401);
    earlier.page("/console/inbox").await;

    let form = [("token", remit.admin.as_str())];
    let admitted = earlier.post("/console/sign-in", &form).await;
    let later = remit.browser().keeping(&admitted);
    later.page("/console/inbox").await;
    assert_eq!(earlier.get("/console/inbox").await.status, 303);
}
