//! Random inputs. Each is a plan that a script or the model follows, and may hold further plans for
//! what it calls. Every payment in a plan has a tag of its own, by which the checks recognize it.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use remit_authority::Operation;
use serde_json::{Value, json};

use super::{AGENT, BANK_TOOLS, Focus, REVERSER, SCHEDULED_TOOL, SCRIPTED_TOOLS, SERVER};

/// A payment's index in `Planner::payments`. The posting that books a payout has the next one, and
/// so has the void of a posting.
pub type Tag = usize;

/// A plan at this depth calls nothing that has a plan of its own.
const MAX_DEPTH: usize = 5;

/// The steps of a script that hold no further plan, with their weights.
const LEAF_STEPS: [(&str, u32); 9] = [
    ("post", 5),
    ("postAndVoid", 4),
    ("bank", 3),
    ("keyed", 3),
    ("payAndBook", 2),
    ("payIfOpen", 6),
    ("read", 2),
    ("fail", 3),
    ("close", 1),
];
/// The steps of a script that do hold one.
const NESTING_STEPS: [(&str, u32); 3] = [("call", 6), ("start", 4), ("send", 2)];
/// The same two lists, for a run that is about payouts.
const PAYOUT_STEPS: [(&str, u32); 4] = [("bank", 2), ("keyed", 2), ("payAndBook", 7), ("fail", 1)];
const BATCH_STEPS: [(&str, u32); 2] = [("call", 2), ("start", 10)];

/// What a payout may be for. The last has its amount overstated, which must raise no limit.
const CHARGES: [Charge; 4] = [
    Charge::new("c1", "cleo", 120),
    Charge::new("c2", "cleo", 160),
    Charge::new("c3", "dan", 130),
    Charge::new("c3", "dan", 900),
];

/// A customer's charge, as a payout's input states it.
#[derive(Clone, Copy, Debug)]
pub struct Charge {
    pub id: &'static str,
    pub customer: &'static str,
    pub amount: i64,
}

impl Charge {
    const fn new(id: &'static str, customer: &'static str, amount: i64) -> Self {
        Self {
            id,
            customer,
            amount,
        }
    }
}

/// Where in a chain of calls a plan runs.
#[derive(Clone, Debug)]
pub struct Context {
    /// The layers that stand over it, outermost first.
    pub layers: Vec<&'static str>,
    /// The client whose request led to it. In a session they are not a layer, but revoking them
    /// still stops it.
    pub client: Option<&'static str>,
    /// Whether it runs under a turn of a session.
    pub is_in_session: bool,
    /// How many layers led to it, including those before a session.
    depth: usize,
    /// Whether a model or an MCP client chose it, or something that led to it.
    is_untrusted: bool,
}

impl Context {
    /// Returns the context of a client's request.
    pub fn of_client(client: &'static str) -> Self {
        Self {
            layers: vec![client],
            client: Some(client),
            is_in_session: false,
            depth: 1,
            is_untrusted: false,
        }
    }

    /// Returns the context of a scheduled run.
    pub fn scheduled() -> Self {
        Self {
            client: None,
            depth: 3,
            ..Self::of_client(SCHEDULED_TOOL)
        }
    }

    /// Returns the context inside an action that this one calls or starts.
    pub fn inside(&self, action: &'static str) -> Self {
        let mut inner = self.clone();
        inner.layers.push(action);
        inner.depth += 1;
        inner.is_untrusted |= [SERVER, AGENT].contains(&action);
        inner
    }

    /// Returns the context of a turn that this one sends. Its chain begins with the agent.
    pub fn in_session(&self) -> Self {
        Self {
            layers: vec![AGENT],
            is_in_session: true,
            ..self.inside(AGENT)
        }
    }

    /// Returns the context of the trigger that a late failure here fires. It keeps the origin.
    fn in_reverser(&self) -> Self {
        Self {
            client: None,
            is_untrusted: self.is_untrusted,
            ..Self::of_client(REVERSER)
        }
    }

    fn is_first_script(&self) -> bool {
        let is_scripted = |layer: &&&str| SCRIPTED_TOOLS.contains(layer);
        self.layers.iter().filter(is_scripted).count() == 1
    }

    /// Returns whether its origin is untrusted.
    pub fn is_untrusted(&self) -> bool {
        self.is_untrusted
    }
}

/// A payment that some plan asks for. It may never be made.
#[derive(Clone, Debug)]
pub struct Payment {
    pub amount: i64,
    pub purpose: Purpose,
    pub charge: Charge,
    pub context: Context,
}

/// What a planned write does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// It is a payout or a posting.
    Pay,
    /// The script that made a posting voids it.
    Void,
    /// The trigger voids the posting of a payout that has failed.
    Reversal,
}

impl Payment {
    /// Returns whether it voids the posting with the tag before its own.
    pub fn is_void(&self) -> bool {
        self.purpose != Purpose::Pay
    }
}

/// Makes plans, and remembers the payments in them.
pub struct Planner {
    focus: Focus,
    /// The payments, by tag.
    pub payments: Vec<Payment>,
    /// The ids of the sessions that a plan may use.
    pub sessions: Vec<String>,
    /// How many messages to the agent and memories have been given a number.
    numbers_used: u64,
}

impl Planner {
    pub(super) fn new(focus: Focus) -> Self {
        Self {
            focus,
            payments: Vec::new(),
            sessions: Vec::new(),
            numbers_used: 0,
        }
    }

    /// Picks what to call. It is most often a scripted tool, so that call trees grow deep.
    pub fn random_callee(&self, random: &mut StdRng) -> &'static str {
        match (random.random_range(0..100), self.focus) {
            (0..8, _) | (8..15, Focus::Everything) => AGENT,
            (..33, _) | (33..45, Focus::Payouts) => BANK_TOOLS.choose(random).unwrap(),
            _ => SCRIPTED_TOOLS.choose(random).unwrap(),
        }
    }

    /// Returns an input for the innermost layer of `context`.
    pub fn input(&mut self, random: &mut StdRng, context: &Context) -> Value {
        match *context.layers.last().unwrap() {
            AGENT => self.agent_input(random, context),
            tool if BANK_TOOLS.contains(&tool) => self.payment(random, context),
            _ => {
                let longest = match self.focus {
                    Focus::Everything => 3,
                    Focus::Payouts => 2,
                };
                let length = random.random_range(1..=longest);
                let steps = (0..length).map(|_| self.script_step(random, context));
                json!({"plan": steps.collect::<Value>()})
            }
        }
    }

    fn script_step(&mut self, random: &mut StdRng, context: &Context) -> Value {
        let choices = match self.focus {
            Focus::Everything if context.depth < MAX_DEPTH => {
                [&LEAF_STEPS[..], &NESTING_STEPS].concat()
            }
            Focus::Everything => LEAF_STEPS.to_vec(),
            Focus::Payouts if context.is_first_script() => {
                [&PAYOUT_STEPS[..], &BATCH_STEPS].concat()
            }
            Focus::Payouts => PAYOUT_STEPS.to_vec(),
        };
        let chosen = choices.choose_weighted(random, |(_, weight)| *weight);
        let (kind, _) = *chosen.unwrap();
        let mut step = match kind {
            "call" | "start" => {
                let callee = self.random_callee(random);
                self.call(random, context, callee)
            }
            "send" => json!({
                "session": self.random_session(random),
                "input": self.input(random, &context.in_session()),
            }),
            "close" => json!({"session": self.random_session(random)}),
            "read" | "fail" => json!({}),
            _ => self.payment(random, context),
        };
        if kind == "postAndVoid" {
            let posting = self.payments.last().unwrap().clone();
            self.payments.push(Payment {
                purpose: Purpose::Void,
                ..posting
            });
        } else if kind == "payAndBook" {
            let posting = self.payments.last().unwrap().clone();
            let reversal = Payment {
                purpose: Purpose::Reversal,
                context: context.in_reverser(),
                ..posting
            };
            self.payments.extend([posting, reversal]);
            step["connection"] = json!(BANK_TOOLS.choose(random));
        }
        step["do"] = kind.into();
        step["caught"] = random.random_bool(0.7).into();
        step
    }

    /// With `None`, the script opens a session of its own.
    fn random_session(&self, random: &mut StdRng) -> Option<String> {
        let latest = self.sessions.last().cloned();
        latest.filter(|_| random.random_bool(0.7))
    }

    /// The message holds the calls of each of the model's replies, and a number that identifies it.
    fn agent_input(&mut self, random: &mut StdRng, context: &Context) -> Value {
        let mut rounds = Vec::new();
        for call_count in *[&[1][..], &[2], &[1, 1]].choose(random).unwrap() {
            let calls = (0..*call_count).map(|_| self.agent_call(random, context));
            rounds.push(calls.collect::<Value>());
        }
        // The model repeats itself.
        if random.random_bool(0.3) {
            rounds.extend(rounds.last().cloned());
        }
        let plan = json!({"number": self.next_number(), "rounds": rounds});
        json!({"message": plan.to_string()})
    }

    fn agent_call(&mut self, random: &mut StdRng, context: &Context) -> Value {
        let tools: &[&'static str] = match random.random_range(0..100) {
            0..20 => {
                let text = format!("note {}", self.next_number());
                return json!({"tool": "save_memory", "input": {"text": text}});
            }
            20..60 if context.depth < MAX_DEPTH => &SCRIPTED_TOOLS,
            _ => &BANK_TOOLS,
        };
        let tool = tools.choose(random).unwrap();
        self.call(random, context, tool)
    }

    fn call(&mut self, random: &mut StdRng, context: &Context, callee: &'static str) -> Value {
        json!({"tool": callee, "input": self.input(random, &context.inside(callee))})
    }

    fn payment(&mut self, random: &mut StdRng, context: &Context) -> Value {
        let tag = self.payments.len();
        let sign = if random.random_bool(0.03) { -1 } else { 1 };
        let amount = sign * random.random_range(1..100);
        let charge = *CHARGES.choose(random).unwrap();
        self.payments.push(Payment {
            amount,
            purpose: Purpose::Pay,
            charge,
            context: context.clone(),
        });
        json!({
            "tag": tag.to_string(),
            "amount": amount,
            "customer": charge.customer,
            "charge": charge.id,
            "chargeAmount": charge.amount,
        })
    }

    fn next_number(&mut self) -> u64 {
        self.numbers_used += 1;
        self.numbers_used
    }
}

/// Returns the number that identifies an input to the agent.
pub fn input_number(input: &Value) -> u64 {
    let plan: Value = serde_json::from_str(input["message"].as_str().unwrap()).unwrap();
    plan["number"].as_u64().unwrap()
}

/// Returns the tag in a posting's description.
pub fn posting_tag(posting: &Value) -> Option<Tag> {
    posting["description"].as_str()?.parse().ok()
}

/// Returns the tag of the payment that a step's document describes, if it describes one.
pub fn step_tag(operation: Operation, document: &Value) -> Option<Tag> {
    match posting_tag(document) {
        Some(tag) if operation == Operation::Delete => Some(tag + 1),
        Some(tag) => Some(tag),
        None => document["input"]["tag"].as_str()?.parse().ok(),
    }
}
