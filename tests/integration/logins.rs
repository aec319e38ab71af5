//! What MCP clients are told of where to log in, and how the console does so.

use base64::prelude::*;
use reqwest::Method;

use crate::harness::*;
use crate::jwts::{Login, Signer};

const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource/mcp";

/// Starts an issuer whose discovery document has these further keys.
async fn issuer_with(more: Value) -> Upstream {
    let issuer = Upstream::start().await;
    let url = &issuer.url;
    let mut document = json!({"issuer": url, "authorization_endpoint": format!("{url}/a"), "token_endpoint": format!("{url}/t")});
    document
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    issuer.always(Act::Answer(200, document));
    issuer
}

async fn get(remit: &Remit, path: &str) -> Reply {
    Reply::of(remit.request(Method::GET, path)).await
}

#[tokio::test]
async fn each_server_advertises_one_issuer_with_that_issuers_scopes() {
    let (remit, _) = Remit::shop().await;
    let pkce = json!({"code_challenge_methods_supported": ["S256"]});
    let issuers = [issuer_with(pkce.clone()).await, issuer_with(pkce).await];
    for (number, issuer) in issuers.iter().enumerate() {
        let url = &issuer.url;
        let definitions = format!(
            "{{kind: McpServer, name: desk{number}, issuer: '{url}'}}\n---\n\
             {{kind: Issuer, url: '{url}', scopes: ['{{resource}}/use{number}']}}"
        );
        remit.define(&definitions).await;
    }

    for (number, issuer) in issuers.iter().enumerate() {
        let document = get(&remit, &format!("{RESOURCE_METADATA}/desk{number}"))
            .await
            .body;
        assert_eq!(document["authorization_servers"], json!([issuer.url]));
        assert_eq!(
            document["scopes_supported"],
            json!([format!("{}/mcp/desk{number}/use{number}", remit.url)])
        );
    }
    for path in ["", "/support"] {
        let document = get(&remit, &format!("{RESOURCE_METADATA}{path}"))
            .await
            .body;
        assert_eq!(
            document["authorization_servers"].as_array().unwrap().len(),
            1
        );
    }
    let url = &issuers[0].url;
    for (definition, cause) in [
        (
            format!("{{kind: McpServer, name: typo, issuer: '{url}/'}}"),
            "no Issuer has that `url`",
        ),
        (
            format!("{{kind: Issuer, url: '{url}', scopes: ['{{url}}/use']}}"),
            "placeholder",
        ),
        (
            format!(
                "{{kind: Issuer, url: '{url}', fullClients: [c], consoleClient: c, consoleSecret: plain}}"
            ),
            "a reference",
        ),
    ] {
        remit
            .try_define(&remit.admin, &definition)
            .await
            .assert_error("invalid_definition", cause);
    }
}

#[tokio::test]
async fn metadata_that_does_not_list_pkce_is_served_completed() {
    let (remit, _) = Remit::shop().await;
    let issuer = issuer_with(json!({})).await;
    remit
        .define(&format!("{{kind: Issuer, url: '{}'}}", issuer.url))
        .await;

    let resource = get(&remit, &format!("{RESOURCE_METADATA}/support"))
        .await
        .body;

    let advertised = resource["authorization_servers"][0].as_str().unwrap();
    let path = advertised.strip_prefix(&remit.url).unwrap();
    let copy = get(
        &remit,
        &format!("/.well-known/oauth-authorization-server{path}"),
    )
    .await
    .body;
    let expected = json!({
        "issuer": advertised,
        "authorization_endpoint": format!("{}/a", issuer.url),
        "token_endpoint": format!("{}/t", issuer.url),
        "code_challenge_methods_supported": ["S256"],
    });
    assert_eq!(copy, expected);
    assert_eq!(issuer.seen().len(), 1);
    let other = get(
        &remit,
        "/.well-known/oauth-authorization-server/issuers/other",
    )
    .await;
    assert_eq!(other.status, 404);
}

#[tokio::test]
async fn an_issuer_that_lists_other_pkce_methods_is_not_spoken_for() {
    let (remit, _) = Remit::shop().await;
    let issuer = issuer_with(json!({"code_challenge_methods_supported": ["plain"]})).await;
    remit
        .define(&format!("{{kind: Issuer, url: '{}'}}", issuer.url))
        .await;

    let resource = get(&remit, RESOURCE_METADATA).await.body;

    assert_eq!(resource["authorization_servers"], json!([issuer.url]));
}

#[tokio::test]
async fn appid_names_the_client_only_if_no_other_claim_does() {
    let login = Login::start(Signer::elliptic("one")).await;
    for (claims, status) in [
        (json!({"appid": "console"}), 200),
        (json!({"appid": "chat"}), 403),
        (json!({"azp": "chat", "appid": "console"}), 403),
    ] {
        let reply = login
            .remit
            .invoke(&login.jwt(claims), "balance", json!({}))
            .await;
        assert_eq!(reply.status, status);
    }
}

#[tokio::test]
async fn the_console_sends_its_secret_as_the_issuer_takes_it_and_to_no_browser() {
    let basic = format!(
        "Basic {}",
        BASE64_STANDARD.encode("console:s3cret%2B%3A%2Fvalue")
    );
    for (method, expected) in [
        ("client_secret_basic", basic.as_str()),
        ("client_secret_post", "client_secret=s3cret%2B%3A%2Fvalue"),
    ] {
        let remit = Remit::start().await;
        let issuer = issuer_with(json!({"token_endpoint_auth_methods_supported": [method]})).await;
        let url = &issuer.url;
        let definition = format!(
            "{{kind: Issuer, url: '{url}', fullClients: [console], consoleClient: console,
               consoleSecret: '${{secret:console}}', scopes: [chat], consoleScopes: [admin]}}"
        );
        remit.define(&definition).await;
        remit.set_secret("console", url, "s3cret+:/value").await;

        let left = remit
            .browser()
            .get(&format!("/console/sign-in/issuer?url={url}"))
            .await;
        assert_mentions(left.location(), "scope=admin+email+openid+profile&");
        let (_, query) = left.location().split_once('?').unwrap();
        let back = remit
            .browser()
            .keeping(&left)
            .get(&format!("/console/callback?code=c&{query}"))
            .await;

        assert_mentions(format!("{:?}", issuer.seen().last().unwrap()), expected);
        assert!(!format!("{:?}{}", left.headers, back.text).contains("s3cret"));
    }
}

#[tokio::test]
async fn behind_a_tunnel_every_url_is_the_public_one() {
    let folder = tempfile::tempdir().unwrap();
    let public = "https://remit.example.com";
    let _server = listening(&mut remit_in(
        folder.path(),
        &format!("dev --port 0 --public-url {public}/"),
    ))
    .await;
    let local = std::fs::read_to_string(folder.path().join(".remit/url")).unwrap();
    let local = local.trim();
    let http = remit_outbound::client_for(local).build().unwrap();

    let challenge = Reply::of(
        http.post(format!("{local}/mcp/desk"))
            .header("origin", public),
    )
    .await;
    let metadata = Reply::of(http.get(format!("{local}{RESOURCE_METADATA}/desk"))).await;

    assert_mentions(
        challenge.headers["www-authenticate"].to_str().unwrap(),
        &format!("{public}{RESOURCE_METADATA}/desk"),
    );
    assert_eq!(metadata.body["resource"], format!("{public}/mcp/desk"));
    Printed::of(&mut remit_in(folder.path(), "status"))
        .await
        .text();
    for wrong in [
        "remit.example.com",
        "http://remit.example.com",
        "https://remit.example.com/mcp",
    ] {
        let refused = Printed::of(&mut remit_in(
            folder.path(),
            &format!("dev --port 0 --public-url {wrong}"),
        ))
        .await;
        assert_mentions(refused.failure(), "must be an https origin");
    }
}

#[tokio::test]
async fn a_person_whose_sub_differs_between_apps_is_one_subject_by_another_claim() {
    let login = Login::start(Signer::elliptic("one")).await;
    let Login { remit, url, .. } = &login;
    let issuer = format!(
        "{{kind: Issuer, url: '{url}', audience: remit, fullClients: [console], subjectClaim: oid}}"
    );
    remit
        .try_define(&remit.admin, &issuer)
        .await
        .assert_error("invalid_definition", "a new subject");
    remit
        .ask(&format!(
            "mutation {{ auth {{ deleteIssuer(url: {url:?}) {{ version }} }} }}"
        ))
        .await;
    remit.define(&issuer).await;
    remit
        .command(&format!("client revoke {url}#ann-id"))
        .await
        .text();

    for (claims, status) in [
        (
            json!({"sub": "in-the-chat", "oid": "ann-id", "azp": "console"}),
            403,
        ),
        (
            json!({"sub": "in-the-console", "oid": "ann-id", "azp": "console"}),
            403,
        ),
        (
            json!({"sub": "ann-id", "oid": "bob-id", "azp": "console"}),
            200,
        ),
        (json!({"sub": "bob-id", "azp": "console"}), 401),
    ] {
        assert_eq!(
            remit
                .invoke(&login.jwt(claims), "balance", json!({}))
                .await
                .status,
            status
        );
    }
}
