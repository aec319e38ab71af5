//! Edits and moves of rolling and `EVER` budgets, whose counters never end with a window.

use super::*;

const MONTHLY: &str = "name: monthly, window: 30d, limit: {USD: 100}";
const BURST: &str = "name: burst, window: 1m, count: 10";
const PER_CHARGE: &str = "name: per-charge, window: EVER, limit: {USD: 100}, \
                          per: context.document.input.charge";

/// The budgets of the connections `psp` and `bank`, and of the tools `first` and `second`.
#[derive(Clone, Copy)]
struct Layers<'a> {
    psp: &'a [&'a str],
    bank: &'a [&'a str],
    first: &'a [&'a str],
    second: &'a [&'a str],
}

const NONE: Layers = Layers {
    psp: &[],
    bank: &[],
    first: &[],
    second: &[],
};

struct Shop {
    remit: Remit,
    provider: Upstream,
}

impl Shop {
    /// Starts a shop that has paid 100 USD for the charge `a`, through `first` and `psp`.
    async fn spent(layers: Layers<'_>) -> Self {
        let mut remit = Remit::start().await;
        remit.travel_to(NOON).await;
        let provider = Upstream::start().await;
        let shop = Self { remit, provider };
        shop.apply(layers).await;
        shop.pay("first", "psp", "a", 100).await.output();
        shop
    }

    fn yaml(&self, layers: Layers<'_>) -> String {
        let list = |budgets: &[&str]| {
            let whole = |keys| format!("{{resources: ['*'], {keys}}}");
            Vec::from_iter(budgets.iter().map(whole)).join(", ")
        };
        let connection = |name, budgets| {
            format!(
                "{{kind: Connection, name: {name}, type: HTTP, url: '{}/{name}', budgets: [{}], \
                 operations: {{pay: {{method: POST, path: /pay, amount: input.amount, \
                 currency: \"'usd'\"}}}}}}",
                self.provider.url,
                list(budgets)
            )
        };
        let tool = |name, budgets| {
            format!(
                "{{kind: Tool, name: {name}, policies: [{ALL}], budgets: [{}], script: \
                 'export default (input, remit) => remit.external(`${{input.to}}.pay`, input)'}}",
                list(budgets)
            )
        };
        let documents = [
            connection("psp", layers.psp),
            connection("bank", layers.bank),
            tool("first", layers.first),
            tool("second", layers.second),
        ];
        documents.join("\n---\n")
    }

    /// Applies the layers, and checks that applying them again changes nothing.
    async fn apply(&self, layers: Layers<'_>) {
        self.remit.define(&self.yaml(layers)).await;
        let again = self.remit.define(&self.yaml(layers)).await;
        assert_eq!(each(&again, "/change"), json!(vec!["UNCHANGED"; 4]));
    }

    async fn assert_refused(&self, layers: Layers<'_>, reason: &str) {
        let remit = &self.remit;
        let reply = remit.try_define(&remit.admin, &self.yaml(layers)).await;
        assert_mentions(reply.message(), reason);
    }

    async fn pay(&self, tool: &str, to: &str, charge: &str, amount: u32) -> Reply {
        let input = json!({"to": to, "charge": charge, "amount": amount});
        self.remit.run(tool, input).await
    }

    async fn assert_spent(&self) {
        let reply = self.pay("first", "psp", "a", 1).await;
        assert_eq!(reply.code(), "budget_exceeded");
    }
}

#[tokio::test]
async fn a_budget_goes_on_from_its_own_predecessor_whatever_else_comes_and_goes() {
    let renamed = "name: refund-cap, renamedFrom: monthly, window: 30d, limit: {USD: 100}";
    let longer = "name: cap, window: 31d, limit: {USD: 100}";
    let short = "name: short, window: 1m, limit: {USD: 1000}";
    let reworded = PER_CHARGE.replace(
        "context.document.input.charge",
        "string(context.document.input.charge)",
    );
    let reworded = [reworded.as_str()];
    let on = |first, psp| Layers { first, psp, ..NONE };
    let edits: [[&[&str]; 4]; 7] = [
        [&[MONTHLY], &[], &[BURST], &[MONTHLY]],
        [&[MONTHLY], &[], &[short], &[MONTHLY]],
        [&[MONTHLY], &[BURST], &[], &[MONTHLY]],
        [&[MONTHLY], &[short], &[], &[MONTHLY]],
        [&[BURST, MONTHLY], &[], &[], &[renamed]],
        [&[BURST, MONTHLY], &[], &[longer], &[]],
        [&[PER_CHARGE], &[], &[], &reworded],
    ];
    for [tool, connection, tool_after, connection_after] in edits {
        let shop = Shop::spent(on(tool, connection)).await;
        shop.apply(on(tool_after, connection_after)).await;
        shop.assert_spent().await;
    }
}

#[tokio::test]
async fn a_guess_between_two_used_budgets_is_left_to_the_author() {
    let daily = "name: daily, window: 1d, limit: {USD: 100}";
    let shop = Shop::spent(Layers {
        first: &[daily, MONTHLY],
        ..NONE
    })
    .await;
    let cap = "name: cap, window: 31d, limit: {USD: 100}";
    shop.assert_refused(
        Layers {
            first: &[cap],
            ..NONE
        },
        "would forget",
    )
    .await;
    let named = format!("{cap}, renamedFrom: monthly");
    shop.apply(Layers {
        first: &[&named],
        ..NONE
    })
    .await;
    shop.assert_spent().await;
}

#[tokio::test]
async fn the_histories_of_two_tools_are_not_merged_by_forgetting_one() {
    let rule: &[&str] = &[PER_CHARGE];
    let shop = Shop::spent(Layers {
        first: rule,
        second: rule,
        ..NONE
    })
    .await;
    shop.pay("second", "psp", "b", 100).await.output();
    shop.assert_refused(Layers { psp: rule, ..NONE }, "would forget")
        .await;

    shop.apply(Layers {
        psp: rule,
        second: rule,
        ..NONE
    })
    .await;
    for charge in ["a", "b"] {
        let reply = shop.pay("second", "psp", charge, 1).await;
        assert_eq!(reply.code(), "budget_exceeded", "{charge}");
    }
}

#[tokio::test]
async fn a_budget_that_was_removed_long_ago_is_taken_over_while_its_use_counts() {
    for budget in [PER_CHARGE, &MONTHLY.replace("30d", "90d")] {
        let shop = Shop::spent(Layers {
            first: &[budget],
            ..NONE
        })
        .await;
        shop.apply(NONE).await;
        shop.remit.advance(40 * 24 * 3600);
        shop.apply(Layers {
            psp: &[budget],
            ..NONE
        })
        .await;
        shop.assert_spent().await;
    }
}

#[tokio::test]
async fn two_connections_never_share_a_rolling_count() {
    let rule: &[&str] = &[MONTHLY];
    let shop = Shop::spent(Layers {
        first: rule,
        ..NONE
    })
    .await;
    shop.assert_refused(
        Layers {
            psp: rule,
            bank: rule,
            ..NONE
        },
        "another budget goes on",
    )
    .await;

    let fresh = format!("{MONTHLY}, startsFromZero: true");
    shop.apply(Layers {
        psp: rule,
        bank: &[&fresh],
        ..NONE
    })
    .await;
    shop.assert_spent().await;
    shop.remit.advance(31 * 24 * 3600);
    shop.pay("first", "bank", "b", 90).await.output();
    shop.pay("first", "psp", "c", 20).await.output();
}

#[tokio::test]
async fn a_tool_never_shares_a_rolling_count_with_a_connection() {
    let wide: &[&str] = &["name: cap, window: 30d, limit: {USD: 1000}"];
    let shop = Shop::spent(Layers {
        first: wide,
        ..NONE
    })
    .await;
    shop.assert_refused(
        Layers {
            psp: wide,
            first: wide,
            ..NONE
        },
        "another budget goes on",
    )
    .await;

    shop.apply(Layers { psp: wide, ..NONE }).await;
    let narrow = "name: cap, window: 1h, limit: {USD: 100}";
    shop.apply(Layers {
        psp: wide,
        first: &[narrow],
        ..NONE
    })
    .await;
    shop.pay("second", "psp", "b", 200).await.output();
    shop.pay("first", "psp", "c", 100).await.output();
    let too_much = shop.pay("second", "psp", "d", 601).await;
    assert_eq!(too_much.code(), "budget_exceeded");
}

#[tokio::test]
async fn an_apply_and_its_dry_run_say_when_a_budget_starts_from_zero() {
    let calendar = MONTHLY.replace("30d", "MONTH");
    let renamed = MONTHLY.replace("monthly", "cap");
    let per_subject = PER_CHARGE.replace("document.input.charge", "auth.subject");
    for (before, after) in [
        (
            calendar.as_str(),
            Layers {
                first: &[MONTHLY],
                ..NONE
            },
        ),
        (
            calendar.as_str(),
            Layers {
                first: &[&renamed],
                ..NONE
            },
        ),
        (
            calendar.as_str(),
            Layers {
                psp: &[MONTHLY],
                ..NONE
            },
        ),
        (
            per_subject.as_str(),
            Layers {
                first: &[PER_CHARGE],
                ..NONE
            },
        ),
    ] {
        let shop = Shop::spent(Layers {
            first: &[before],
            ..NONE
        })
        .await;
        shop.remit.save("new.yaml", shop.yaml(after));
        for command in ["apply new.yaml --dry-run", "apply new.yaml"] {
            let printed = shop.remit.command(command).await;
            assert_eq!(printed.status, 0, "{printed:?}");
            assert_mentions(printed.stderr, "starts from zero");
        }
        assert_eq!(shop.remit.command("apply new.yaml").await.stderr, "");
    }
}

#[tokio::test]
async fn a_backtest_of_unchanged_files_finds_no_change_after_a_move() {
    let shop = Shop::spent(Layers {
        first: &[PER_CHARGE],
        ..NONE
    })
    .await;
    let moved = Layers {
        psp: &[PER_CHARGE],
        ..NONE
    };
    shop.apply(moved).await;
    shop.remit.advance(7200);
    shop.assert_spent().await;
    shop.remit.save("same.yaml", shop.yaml(moved));
    let command = "backtest same.yaml --json --from 2031-03-10T13:00:00Z --to 2200-01-01";
    assert_eq!(
        shop.remit.command(command).await.json()["changes"],
        json!([])
    );
}

#[tokio::test]
async fn a_payment_is_counted_from_after_a_slow_login() {
    let (remit, bank) = bank_with("").await;
    let login = Upstream::start().await;
    let granted = std::sync::Arc::new(tokio::sync::Notify::new());
    let grant = json!({"access_token": "granted-123", "expires_in": 3600});
    login.always(Act::Wait(granted.clone(), grant));
    let rules = format!(
        "oauth: {{tokenUrl: '{}/token', clientId: me, clientSecret: '${{secret:key}}'}}, {}",
        login.url,
        budgets(&DAILY.replace("DAY", "5s"))
    );
    remit.define(&bank.definitions([&rules, ""])).await;
    remit
        .set_secret("key", &login.url, "a-client-secret-123")
        .await;

    let slow_login = async {
        login.has_seen(1).await;
        tokio::time::sleep(std::time::Duration::from_millis(600)).await;
        granted.notify_one();
        remit.now()
    };
    let (paid, logged_in) = tokio::join!(pay(&remit, 500), slow_login);
    paid.output();
    let before = (logged_in - chrono::TimeDelta::milliseconds(200)).format("%FT%T%.3fZ");
    let after = remit.now().format("%FT%T%.3fZ");
    for (at, used) in [(before, "0"), (after, "500")] {
        let command = format!("budgets bank --connection --json --at {at}");
        let budgets = remit.command(&command).await.json();
        assert_eq!(budgets[0]["usage"][0]["used"], used);
    }
    assert_eq!(login.seen().len(), 1);
}

#[tokio::test]
async fn a_budget_that_stays_is_seen_to_in_an_apply_of_several_requests() {
    let rule: &[&str] = &[PER_CHARGE];
    let shop = Shop::spent(Layers {
        first: rule,
        second: rule,
        ..NONE
    })
    .await;
    shop.pay("second", "psp", "b", 100).await.output();
    let yaml = shop.yaml(Layers {
        psp: rule,
        second: rule,
        ..NONE
    });
    let script = format!("export default () => 1 //{}", "x".repeat(50_000));
    let padding = |n| format!("{{kind: Tool, name: padding-{n}, script: '{script}'}}");
    let mut documents = Vec::from_iter(yaml.split("\n---\n").map(str::to_owned));
    let last = documents.pop();
    documents.extend((0..25).map(padding).chain(last));
    shop.remit.save("new.yaml", documents.join("\n---\n"));
    shop.remit.command("apply new.yaml").await.text();
    shop.assert_spent().await;
}
