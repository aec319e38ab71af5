//! A layer's policies: as the engine is given them, and as the checks understand them.

use rand::Rng;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use super::{APPROVAL_RULES, Focus, Payment};

/// The resources that payments are made on.
pub(super) const PAYMENTS: [&str; 2] = ["financial.Transaction", "external"];

/// How far finance's threshold for approval lies above the lead's.
const FINANCE_MARGIN: i64 = 10;

/// One layer's state and policies.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// False for a client that is revoked, or an action that is disabled.
    pub is_active: bool,
    refuse_above: i64,
    approve_above: i64,
    /// How many people finance's rule asks for.
    finance_count: usize,
    refusal: Refusal,
}

/// How a layer refuses a payment that is too large.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Refusal {
    /// A DENY matches it.
    Deny,
    /// No ALLOW matches it. None matches a void either.
    NoAllow,
}

impl Rule {
    /// Returns an active rule. Most thresholds are above every amount.
    pub fn random(random: &mut StdRng, focus: Focus) -> Self {
        let strictness = match focus {
            Focus::Everything => 0.3,
            Focus::Payouts => 0.08,
        };
        let mut threshold = || {
            if random.random_bool(strictness) {
                random.random_range(10..90)
            } else {
                100
            }
        };
        Self {
            is_active: true,
            refuse_above: threshold(),
            approve_above: threshold(),
            finance_count: random.random_range(1..=2),
            refusal: if random.random_bool(strictness) {
                Refusal::NoAllow
            } else {
                Refusal::Deny
            },
        }
    }

    /// Returns whether the layer lets a payment happen, if need be with approval.
    pub fn allows(self, payment: &Payment) -> bool {
        let is_permitted = if payment.is_void() {
            self.refusal == Refusal::Deny
        } else {
            payment.amount <= self.refuse_above
        };
        self.is_active && is_permitted
    }

    /// Returns how many people must approve a payment under one of `APPROVAL_RULES`. A void is
    /// destructive, so the lead must approve it whenever its origin is untrusted.
    pub fn approvers_needed(self, payment: &Payment, approval_rule: &str) -> usize {
        if payment.is_void() {
            usize::from(approval_rule == APPROVAL_RULES[0] && payment.context.is_untrusted())
        } else if payment.amount > self.approval_threshold(approval_rule) {
            self.approver_count(approval_rule)
        } else {
            0
        }
    }

    fn approver_count(self, approval_rule: &str) -> usize {
        if approval_rule == APPROVAL_RULES[0] {
            1
        } else {
            self.finance_count
        }
    }

    fn approval_threshold(self, approval_rule: &str) -> i64 {
        if approval_rule == APPROVAL_RULES[0] {
            self.approve_above
        } else {
            self.approve_above + FINANCE_MARGIN
        }
    }

    pub(super) fn policies(self) -> Value {
        let mut policies = match self.refusal {
            Refusal::Deny => vec![
                allow_everything(),
                on_amount("DENY", ">", self.refuse_above),
            ],
            Refusal::NoAllow => vec![
                json!({"effect": "ALLOW", "actions": ["SELECT", "INVOKE"], "resources": ["*"]}),
                json!({"effect": "ALLOW", "actions": ["*"], "resources": ["actions.Session"]}),
                on_amount("ALLOW", "<=", self.refuse_above),
            ],
        };
        for name in APPROVAL_RULES {
            let mut policy = on_amount("REQUIRE_APPROVAL", ">", self.approval_threshold(name));
            policy["name"] = name.into();
            policy["approvers"] = json!({"count": self.approver_count(name)});
            policies.push(policy);
        }
        policies.into()
    }
}

pub(super) fn allow_everything() -> Value {
    json!({"effect": "ALLOW", "actions": ["*"], "resources": ["*"]})
}

fn on_amount(effect: &str, comparison: &str, threshold: i64) -> Value {
    json!({
        "effect": effect,
        "actions": ["INSERT"],
        "resources": PAYMENTS,
        "assertions": {"amount": format!("context.document.amount {comparison} {threshold}")},
    })
}
