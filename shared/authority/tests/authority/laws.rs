//! Random chains against an evaluator too simple to be wrong, and the laws that follow from it.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use remit_authority::{
    Access, Assertion, Authorization, Basis, Effect, Layer, Operation, Origin, Policy,
};
use serde_json::json;

use crate::{chain, layer, now};

const RESOURCES: &[&str] = &[
    "financial.Transaction",
    "financial.Balance",
    "external.pay.refund",
    "external.pay2.refund",
];
const PATTERNS: &[&str] = &[
    "*",
    "financial",
    "financial.*",
    "*.Balance",
    "external.pay",
    "external.pay?",
    "external.*.refund",
];
const OPERATIONS: &[Operation] = &[Operation::Select, Operation::Insert, Operation::Invoke];

#[derive(Clone, Debug)]
enum Test {
    AmountAbove(i64),
    Untrusted,
    Broken,
}

#[derive(Clone, Debug)]
struct Rule {
    effect: Effect,
    operations: Vec<Operation>,
    patterns: Vec<&'static str>,
    tests: Vec<Test>,
}

#[derive(Clone, Debug)]
struct Ask {
    operation: Operation,
    resource: &'static str,
    cents: i64,
    origin: Origin,
    destructive: bool,
    listed: bool,
}

#[derive(Debug, PartialEq, PartialOrd)]
enum Answer {
    Refused,
    NeedsApproval,
    Allowed,
}

fn glob(pattern: &[u8], text: &[u8]) -> bool {
    match pattern {
        [] => text.is_empty() || text[0] == b'.',
        [b'*', rest @ ..] => (0..=text.len()).any(|skip| glob(rest, &text[skip..])),
        [first, rest @ ..] => {
            !text.is_empty() && (*first == b'?' || *first == text[0]) && glob(rest, &text[1..])
        }
    }
}

fn naive(layers: &[Vec<Rule>], ask: &Ask) -> Answer {
    let applies = |rule: &Rule| {
        rule.operations.contains(&ask.operation)
            && rule
                .patterns
                .iter()
                .any(|pattern| glob(pattern.as_bytes(), ask.resource.as_bytes()))
            && rule.tests.iter().all(|test| match test {
                Test::AmountAbove(cents) => ask.cents > *cents,
                Test::Untrusted => ask.origin == Origin::UntrustedExternal,
                Test::Broken => rule.effect != Effect::Allow,
            })
    };
    let has = |rules: &Vec<Rule>, effect| {
        rules
            .iter()
            .any(|rule| rule.effect == effect && applies(rule))
    };
    if layers
        .iter()
        .any(|rules| has(rules, Effect::Deny) || !(ask.listed || has(rules, Effect::Allow)))
    {
        Answer::Refused
    } else if layers
        .iter()
        .any(|rules| has(rules, Effect::RequireApproval))
        || (ask.destructive && ask.origin == Origin::UntrustedExternal)
    {
        Answer::NeedsApproval
    } else {
        Answer::Allowed
    }
}

fn money(cents: i64) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}

fn written(rules: &[Rule]) -> Layer {
    let expression = |test: &Test| match test {
        Test::AmountAbove(cents) => format!("context.document.amount > {}", money(*cents)),
        Test::Untrusted => "context.origin == 'untrusted_external'".to_owned(),
        Test::Broken => "context.document.absent > 1".to_owned(),
    };
    let policy = |rule: &Rule| Policy {
        name: None,
        self_approval: false,
        description: None,
        approvers: None,
        expires: None,
        effect: rule.effect,
        actions: rule.operations.clone(),
        resources: rule
            .patterns
            .iter()
            .map(|pattern| (*pattern).to_owned().into())
            .collect(),
        assertions: rule
            .tests
            .iter()
            .enumerate()
            .map(|(at, test)| (at.to_string(), Assertion::new(expression(test))))
            .collect(),
    };
    layer(rules.iter().map(policy).collect())
}

fn real(layers: &[Vec<Rule>], ask: &Ask) -> Answer {
    let chain = chain(
        ask.origin,
        layers.iter().map(|rules| written(rules)).collect(),
    );
    let access = Access::new(
        ask.operation,
        ask.resource,
        json!({"amount": money(ask.cents)}),
    )
    .destructive(ask.destructive);
    let basis = if ask.listed {
        Basis::Listed
    } else {
        Basis::Policy
    };
    let answer = match chain.decide(&access, basis, now()).authorization {
        Authorization::Allowed(_) => Answer::Allowed,
        Authorization::NeedsApproval(_) => Answer::NeedsApproval,
        Authorization::Denied(_) => Answer::Refused,
    };
    assert!(ask.listed || chain.require(&access, now()).is_ok() == (answer == Answer::Allowed));
    answer
}

prop_compose! {
    fn rule()(
        effect in prop_oneof![8 => Just(Effect::Allow), 1 => Just(Effect::Deny), 1 => Just(Effect::RequireApproval)],
        operations in subsequence(OPERATIONS, 2..=3),
        patterns in subsequence(PATTERNS, 1..=4),
        tests in prop::collection::vec(prop_oneof![3 => (9998..10003_i64).prop_map(Test::AmountAbove), 1 => Just(Test::Untrusted), 1 => Just(Test::Broken)], 0..3),
    ) -> Rule {
        Rule { effect, operations, patterns, tests }
    }
}

prop_compose! {
    fn ask()(
        operation in select(OPERATIONS),
        resource in select(RESOURCES),
        cents in 9998..10003_i64,
        origin in select(Origin::ALL),
        destructive in prop::bool::weighted(0.2),
        listed in prop::bool::weighted(0.2),
    ) -> Ask {
        Ask { operation, resource, cents, origin, destructive, listed }
    }
}

fn rules() -> impl Strategy<Value = Vec<Rule>> {
    prop::collection::vec(rule(), 0..8)
}

fn layers() -> impl Strategy<Value = Vec<Vec<Rule>>> {
    prop::collection::vec(rules(), 1..4)
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_chain_agrees_with_the_naive_evaluator(layers in layers(), ask in ask()) {
        prop_assert_eq!(real(&layers, &ask), naive(&layers, &ask));
    }

    #[test]
    fn another_layer_never_widens(layers in layers(), extra in rules(), ask in ask()) {
        let longer = [layers.clone(), vec![extra]].concat();
        prop_assert!(real(&longer, &ask) <= real(&layers, &ask));
    }

    #[test]
    fn a_deny_in_any_layer_wins(mut layers in layers(), at in any::<prop::sample::Index>(), ask in ask()) {
        at.get_mut(&mut layers).push(Rule { effect: Effect::Deny, operations: vec![ask.operation], patterns: vec![ask.resource], tests: vec![] });
        prop_assert_eq!(real(&layers, &ask), Answer::Refused);
    }

    #[test]
    fn order_does_not_matter(layers in layers(), ask in ask()) {
        let reversed: Vec<Vec<Rule>> = layers.iter().rev().map(|rules| rules.iter().rev().cloned().collect()).collect();
        prop_assert_eq!(real(&reversed, &ask), real(&layers, &ask));
    }
}
