//! How many people a policy asks to approve, which people, and how long they have.

mod policies;
mod telling;

use crate::harness::*;
use crate::jwts::{Login, Signer};

const DENIED: &str = "action_access_denied";
const HOUR: i64 = 3600;
const LEAD: &str = r#"approvers: {when: "'leads' in context.approver.claims.groups"}"#;
const FINANCE: &str =
    r#"approvers: {count: 2, when: "'finance' in context.approver.claims.groups"}"#;

/// Returns a policy that holds postings of these amounts, and has these further keys.
fn rule(name: &str, amounts: &str, keys: &str) -> String {
    let condition = amounts.replace("amount", "context.document.amount");
    format!(
        "{{name: {name}, effect: REQUIRE_APPROVAL, actions: [INSERT], \
         resources: [financial.Transaction], assertions: {{large: '{condition}'}}, {keys}}}"
    )
}

/// A shop whose people log in at an issuer, and share one client that may do anything.
struct Office {
    login: Login,
}

impl Office {
    async fn with(rules: &[String]) -> Self {
        let login = Login::start(Signer::elliptic("first")).await;
        let office = Self { login };
        office.guard(rules).await;
        office
    }

    /// Starts an office in which every posting waits under one rule with these keys.
    async fn asking(keys: &str) -> Self {
        Self::with(&[rule("finance", "amount > 0", keys)]).await
    }

    fn remit(&self) -> &Remit {
        &self.login.remit
    }

    async fn guard(&self, rules: &[String]) {
        let rules = rules.join(", ");
        let server = format!(
            "{{kind: McpServer, name: support, tools: [refund], policies: [{ALL}, {rules}]}}"
        );
        self.remit().define(&server).await;
    }

    /// Returns a new full token for a person.
    fn person(&self, name: &str, groups: Value) -> String {
        let claims = json!({"sub": name, "azp": "console", "groups": groups});
        self.login.jwt(claims)
    }

    /// Has Sam's agent ask for a refund.
    async fn refund(&self, amount: &str) {
        let claims = json!({"sub": "sam", "azp": "chat", "groups": ["staff"], "team": "north"});
        let agent = self.login.jwt(claims);
        let input = json!({"amount": amount});
        self.remit().call(&agent, "refund", input).await.output();
    }

    /// Has a person decide the step that waits, and does the work that follows.
    async fn decide(&self, verdict: &str, name: &str, groups: Value) -> Reply {
        let remit = self.remit();
        let token = self.person(name, groups);
        let reply = remit.decide(&token, verdict, &remit.waiting().await).await;
        remit.work().await;
        reply
    }

    async fn approve(&self, name: &str, groups: &[&str]) -> Reply {
        self.decide("approve", name, json!(groups)).await
    }

    async fn paid(&self) -> String {
        self.remit().balance("alice").await
    }

    /// Returns how many have approved the step that waits, and how many are needed.
    async fn progress(&self) -> Value {
        let pending = self.remit().pending("approvalsGiven approvalsNeeded").await;
        json!([pending[0]["approvalsGiven"], pending[0]["approvalsNeeded"]])
    }
}

#[tokio::test]
async fn staff_refund_alone_then_a_lead_approves_and_then_two_people_from_finance() {
    let office = Office::with(&[
        rule("lead", "amount > 50 && amount <= 1000", LEAD),
        rule("finance", "amount > 1000", FINANCE),
    ])
    .await;
    office.refund("50").await;
    assert_eq!(office.paid().await, "50.00");

    office.refund("1000").await;
    let refused = office.approve("fay", &["finance"]).await;
    refused.assert_error(DENIED, "not an approver under the policy \"lead\"");
    office.approve("lena", &["leads"]).await.data();
    assert_eq!(office.paid().await, "1050.00");

    office.refund("2000").await;
    let refused = office.approve("lena", &["leads"]).await;
    refused.assert_error(DENIED, "do not satisfy its `approvers.when`");
    assert_eq!(office.progress().await, json!([0, 2]));
    office.approve("fay", &["finance"]).await.data();
    assert_eq!(office.progress().await, json!([1, 2]));
    assert_eq!(office.paid().await, "1050.00");
    office.approve("finn", &["staff", "finance"]).await.data();
    assert_eq!(office.paid().await, "3050.00");
}

#[tokio::test]
async fn one_person_counts_once_whatever_their_token_and_however_fast_they_click() {
    let office = Office::asking("approvers: {count: 2}").await;
    let remit = office.remit();
    office.refund("70").await;
    let id = remit.waiting().await;
    let fay = office.person("fay", json!([]));
    let clicks = (0..4).map(|_| remit.decide(&fay, "approve", &id));
    let replies = futures::future::join_all(clicks).await;
    assert!(replies.iter().any(|reply| reply.code() == "none"));

    let subject = format!("{}#fay", office.login.url);
    let client = format!("{{kind: Client, principal: '{subject}', policies: [{ALL}]}}");
    remit.define(&client).await;
    let own_token = remit.token(&subject, "api").await;
    for token in [fay, office.person("fay", json!(["other"])), own_token] {
        let again = remit.decide(&token, "approve", &id).await;
        again.assert_error("already_decided", "each person counts once");
    }
    remit.work().await;
    let signoffs = remit.pending("signoffs { by }").await;
    assert_eq!(signoffs, json!([{"signoffs": [{"by": subject}]}]));
    assert_eq!(office.paid().await, "0.00");
}

#[tokio::test]
async fn two_people_who_approve_at_the_same_moment_both_count() {
    let office = Office::asking(FINANCE).await;
    let remit = office.remit();
    office.refund("70").await;
    let id = remit.waiting().await;
    let tokens = ["fay", "finn"].map(|name| office.person(name, json!(["finance"])));
    let approvals = tokens.iter().map(|each| remit.decide(each, "approve", &id));
    for reply in futures::future::join_all(approvals).await {
        reply.data();
    }
    remit.work().await;
    assert_eq!(office.paid().await, "70.00");
}

#[tokio::test]
async fn the_requester_does_not_count_even_from_the_right_group() {
    let office = Office::asking(FINANCE).await;
    office.refund("70").await;
    office.approve("fay", &["finance"]).await.data();
    let own = office.approve("sam", &["finance"]).await;
    own.assert_error(DENIED, "the subject who asked");
    assert_eq!(office.progress().await, json!([1, 2]));
}

#[tokio::test]
async fn self_approval_makes_the_requester_one_of_two_if_they_qualify() {
    let office = Office::asking(&format!("selfApproval: true, {FINANCE}")).await;
    office.refund("70").await;
    let unqualified = office.approve("sam", &["staff"]).await;
    unqualified.assert_error(DENIED, "not an approver");
    office.approve("sam", &["finance"]).await.data();
    let again = office.approve("sam", &["finance"]).await;
    again.assert_error("already_decided", "counts once");
    assert_eq!(office.paid().await, "0.00");
    office.approve("fay", &["finance"]).await.data();
    assert_eq!(office.paid().await, "70.00");
}

#[tokio::test]
async fn a_person_counts_once_for_each_rule_that_they_satisfy() {
    let office = Office::with(&[
        rule("lead", "amount > 50", LEAD),
        rule("finance", "amount > 1000", FINANCE),
    ])
    .await;
    office.refund("2000").await;
    office.approve("lena", &["leads", "finance"]).await.data();
    let selection = "waitingFor { policy approvalsGiven approvalsNeeded }";
    assert_eq!(
        office.remit().pending(selection).await[0]["waitingFor"],
        json!([{"policy": "finance", "approvalsGiven": 1, "approvalsNeeded": 2}])
    );
    let second_lead = office.approve("leo", &["leads"]).await;
    second_lead.assert_error(DENIED, "\"finance\"");
    office.approve("fay", &["finance"]).await.data();
    assert_eq!(office.paid().await, "2000.00");
}

#[tokio::test]
async fn two_policies_of_one_name_are_two_rules() {
    let rules = [LEAD, FINANCE].map(|keys| rule("large", "amount > 0", keys));
    let office = Office::with(&rules).await;
    office.refund("70").await;
    for name in ["fay", "finn"] {
        office.approve(name, &["finance"]).await.data();
    }
    assert_eq!(office.paid().await, "0.00");
    office.approve("lena", &["leads"]).await.data();
    assert_eq!(office.paid().await, "70.00");
}

#[tokio::test]
async fn one_rejection_ends_it_but_only_from_an_approver_or_the_requester() {
    for (name, group) in [("finn", "finance"), ("fay", "finance"), ("sam", "staff")] {
        let office = Office::asking(FINANCE).await;
        office.refund("70").await;
        office.approve("fay", &["finance"]).await.data();
        let veto = office.decide("reject", "lena", json!(["leads"])).await;
        veto.assert_error(DENIED, "not an approver");
        office.decide("reject", name, json!([group])).await.data();
        let states = office.remit().states("refund").await;
        assert_eq!(states, ["FAILED approval_rejected"]);
    }
}

#[tokio::test]
async fn a_condition_that_cannot_be_evaluated_admits_nobody() {
    let office = Office::asking(FINANCE).await;
    office.refund("70").await;
    for groups in [Value::Null, json!("not-finance"), json!(7)] {
        for verdict in ["approve", "reject"] {
            let refused = office.decide(verdict, "eve", groups.clone()).await;
            refused.assert_error(DENIED, "could not be evaluated");
        }
    }
    assert_mentions(
        office.decide("approve", "eve", Value::Null).await.message(),
        "groups",
    );
    assert_eq!(office.progress().await, json!([0, 2]));
}

#[tokio::test]
async fn a_condition_can_compare_the_approver_with_the_requester_and_the_amount() {
    let when = "context.approver.claims.team == context.auth.claims.team \
                && context.document.amount <= context.approver.claims.limit";
    let office = Office::asking(&format!("approvers: {{when: '{when}'}}")).await;
    let remit = office.remit();
    office.refund("70.01").await;
    let id = remit.waiting().await;
    for (team, limit, code) in [
        ("south", 100, DENIED),
        ("north", 70, DENIED),
        ("north", 100, "none"),
    ] {
        let claims = json!({"sub": "lena", "azp": "console", "team": team, "limit": limit});
        let token = office.login.jwt(claims);
        assert_eq!(remit.decide(&token, "approve", &id).await.code(), code);
    }
}

#[tokio::test]
async fn work_whose_credential_has_lapsed_goes_on_as_the_last_approvers() {
    let office = Office::asking(&format!("expires: 72h, {FINANCE}")).await;
    let remit = office.remit();
    office.refund("70").await;
    remit.tick(30 * HOUR).await;
    office.approve("fay", &["finance"]).await.data();
    remit.tick(30 * HOUR).await;

    // Flo may decide approvals, and may not post.
    let flo = format!("{}#flo", office.login.url);
    let right = "{effect: ALLOW, actions: [SELECT, UPDATE], resources: [actions.Approval]}";
    let client = format!("{{kind: Client, principal: '{flo}', policies: [{right}]}}");
    remit.define(&client).await;
    let refused = office.approve("flo", &["finance"]).await;
    refused.assert_error(DENIED, "financial.Transaction");
    assert_eq!(office.progress().await, json!([1, 2]));

    office.approve("finn", &["finance"]).await.data();
    assert_eq!(office.paid().await, "70.00");
    let refund = &remit.ids("refund").await[0];
    assert_mentions(remit.execution(refund, "adoptedBy").await, "#finn");
}

#[tokio::test]
async fn an_approval_expires_with_its_briefest_rule_and_says_how_long_that_was() {
    for (keys, seconds, words) in [
        (["expires: 72h", "expires: 30d"], 72 * HOUR, "72 hours"),
        (["expires: 72h", "expires: 90m"], 90 * 60, "90 minutes"),
        (["expires: 72h", ""], 24 * HOUR, "24 hours"),
    ] {
        let rules = [("one", keys[0]), ("two", keys[1])];
        let office = Office::with(&rules.map(|(name, keys)| rule(name, "amount > 0", keys))).await;
        let remit = office.remit();
        office.refund("70").await;
        remit.tick(seconds - 60).await;
        let id = remit.waiting().await;

        // It is too late even before a worker has noticed.
        remit.advance(61);
        let late = remit.decide(&remit.admin, "approve", &id).await;
        late.assert_error("approval_expired", words);
        remit.tick(1).await;
        assert_eq!(remit.states("refund").await, ["FAILED approval_expired"]);
        let refund = &remit.ids("refund").await[0];
        assert_mentions(
            remit
                .execution(refund, "invocation { error { message } }")
                .await,
            words,
        );
    }
}

#[tokio::test]
async fn an_approval_does_not_carry_a_step_past_a_policy_that_has_become_stricter() {
    let two_leads = LEAD.replace("when", "count: 2, when");
    let other_group = LEAD.replace("leads", "finance");
    let briefer = format!("expires: 1m, {LEAD}");
    for keys in [two_leads, other_group, briefer] {
        for is_changed_first in [true, false] {
            let office = Office::asking(LEAD).await;
            let remit = office.remit();
            let stricter = [rule("finance", "amount > 0", &keys)];
            office.refund("70").await;
            let first = remit.waiting().await;
            remit.advance(120);
            if is_changed_first {
                office.guard(&stricter).await;
            }
            let lena = office.person("lena", json!(["leads"]));
            remit.decide(&lena, "approve", &first).await.data();
            office.guard(&stricter).await;
            remit.work().await;
            assert_eq!(office.paid().await, "0.00", "{keys}");
            assert_ne!(remit.waiting().await, first);
            assert_eq!(office.progress().await[0], 0);
        }
    }
}

#[tokio::test]
async fn an_approval_holds_when_its_policy_is_relaxed_or_described_anew() {
    for keys in ["", &format!("description: New., expires: 48h, {FINANCE}")] {
        let office = Office::asking(FINANCE).await;
        office.refund("70").await;
        office.guard(&[rule("finance", "amount > 0", keys)]).await;
        for name in ["fay", "finn"] {
            office.approve(name, &["finance"]).await.data();
        }
        assert_eq!(office.paid().await, "70.00");
    }
}
