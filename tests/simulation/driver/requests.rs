//! The move in which a client calls a tool or the agent.

use std::ops::Range;
use std::time::Duration;

use rand::Rng;
use rand::seq::IndexedRandom;
use remit_base::Time;
use remit_engine::{Answer, Engine, ServerRequest};
use remit_journal::{EarlierRequest, McpRequest};
use serde_json::Value;

use super::Driver;
use crate::checks::Acknowledgement;
use crate::operator::call;
use crate::scenario::{BANK_TOOLS, CLIENTS, Context, Focus, SERVER, Tag};

/// A model repeats a request within this time, which is a little less than the repeat window.
const REPEAT_SPAN: Duration = Duration::from_secs(8 * 60);

/// A client's request.
#[derive(Clone)]
pub(super) struct Request {
    /// An index into `CLIENTS`.
    client: usize,
    entry_point: EntryPoint,
    action: &'static str,
    input: Value,
    /// The payments that its input plans.
    tags: Range<Tag>,
    idempotency_key: Option<String>,
    first_sent: Time,
    /// Whether its sender answers a `duplicate_request` by asking for the payment again.
    insists: bool,
}

#[derive(Clone, Copy, Debug)]
enum EntryPoint {
    Invoke,
    Start,
    Mcp,
}

impl Driver<'_> {
    /// Sends a new request, or repeats one. A program repeats its idempotency key, and a model has
    /// none.
    pub(super) fn send_request(&mut self) {
        self.forget_old_requests();
        let earlier = self
            .repeatable_requests
            .choose_weighted(&mut self.random, Request::weight)
            .ok()
            .cloned();
        match earlier.filter(|_| self.random.random_bool(0.45)) {
            Some(request) => self.send_again(request),
            None => {
                let request = self.random_request();
                self.begin_request("request", request);
            }
        }
    }

    /// Has a model ask for a single payment, and returns its request.
    pub(super) fn send_models_payment(&mut self) -> Request {
        let tool = *BANK_TOOLS.choose(&mut self.random).unwrap();
        let request = self.new_request(EntryPoint::Mcp, tool);
        self.begin_request("request", request.clone());
        request
    }

    /// Repeats a request. A model sometimes means to have a single payment made again.
    pub(super) fn send_again(&mut self, mut request: Request) {
        let event = if request.idempotency_key.is_some() {
            "repeat"
        } else if BANK_TOOLS.contains(&request.action) && self.random.random() {
            self.checker.allow_repeat(&request.input);
            request.insists = true;
            "repeat on purpose"
        } else {
            "repeat by a model"
        };
        self.begin_request(event, request);
    }

    /// Repeats a request whose payout has failed, if its sender still would.
    pub(super) fn repeat_after_a_failure(&mut self) {
        self.forget_old_requests();
        let payouts = self.world.state().payouts.clone();
        let has_failed_payout = |request: &&Request| {
            let mut failed = payouts.iter().filter(|payout| payout.failed_at().is_some());
            failed.any(|payout| request.tags.contains(&payout.tag))
        };
        let requests = Vec::from_iter(self.repeatable_requests.iter().filter(has_failed_payout));
        let chosen = requests.choose_weighted(&mut self.random, |request| request.weight());
        let request = chosen.ok().map(|request| (*request).clone());
        match request {
            Some(request) => self.begin_request("repeat after a failure", request),
            None => self.send_request(),
        }
    }

    fn forget_old_requests(&mut self) {
        let now = self.world.clock.peek();
        self.repeatable_requests.retain(|request| {
            request.idempotency_key.is_some() || now < request.first_sent + REPEAT_SPAN
        });
    }

    fn begin_request(&mut self, event: &'static str, request: Request) {
        let detail = format!(
            "{} {:?} {} {:?} {}",
            CLIENTS[request.client],
            request.entry_point,
            request.action,
            request.idempotency_key,
            request.input
        );
        let token = self.tokens[request.client].secret.clone();
        self.begin(event, &detail, async move |engine| {
            let answer = request.send(&engine, &token).await?;
            Some(Acknowledgement::Execution(answer))
        });
    }

    fn random_request(&mut self) -> Request {
        let entry_points = [
            EntryPoint::Invoke,
            EntryPoint::Start,
            EntryPoint::Mcp,
            EntryPoint::Mcp,
        ];
        let entry_point = *entry_points.choose(&mut self.random).unwrap();
        let action = self.scenario.planner.random_callee(&mut self.random);
        self.new_request(entry_point, action)
    }

    fn new_request(&mut self, entry_point: EntryPoint, action: &'static str) -> Request {
        let client = self.random.random_range(0..CLIENTS.len());
        let mut context = Context::of_client(CLIENTS[client]);
        if let EntryPoint::Mcp = entry_point {
            context = context.inside(SERVER);
        }
        let planner = &mut self.scenario.planner;
        let first_tag = planner.payments.len();
        let mut request = Request {
            client,
            entry_point,
            action,
            input: planner.input(&mut self.random, &context.inside(action)),
            tags: first_tag..planner.payments.len(),
            idempotency_key: None,
            first_sent: self.world.clock.now(),
            insists: false,
        };
        let is_over_mcp = matches!(entry_point, EntryPoint::Mcp);
        let share_with_keys = match (is_over_mcp, self.scenario.focus) {
            (false, Focus::Everything) => 0.5,
            (true, Focus::Everything) | (false, Focus::Payouts) => 0.2,
            (true, Focus::Payouts) => 0.1,
        };
        if self.random.random_bool(share_with_keys) {
            request.idempotency_key = Some(request.first_sent.to_string());
        }
        if is_over_mcp || request.idempotency_key.is_some() {
            self.repeatable_requests.push(request.clone());
        }
        request
    }
}

impl Request {
    /// Returns how likely the request is to be repeated. Few requests are a model's single payment,
    /// which alone can be repeated on purpose.
    fn weight(&self) -> u32 {
        match &self.idempotency_key {
            Some(_) => 1,
            None if BANK_TOOLS.contains(&self.action) => 8,
            None => 2,
        }
    }
    /// Returns `None` if the token is not accepted.
    async fn send(self, engine: &Engine, token: &str) -> Option<Answer> {
        let caller = engine.reader().authenticate(token, None).await.ok()?;
        let call_to = |action| {
            call(
                caller.clone(),
                action,
                self.input.clone(),
                self.idempotency_key.clone(),
            )
        };
        Some(match self.entry_point {
            EntryPoint::Invoke => engine.invoke(call_to(self.action)).await,
            EntryPoint::Start => engine.start(call_to(self.action)).await,
            EntryPoint::Mcp => {
                let serve = |repeat_of| {
                    let recorded = McpRequest {
                        method: Some("tools/call".to_owned()),
                        name: Some(self.action.to_owned()),
                        repeat_of,
                        ..McpRequest::default()
                    };
                    let request = ServerRequest::CallTool(self.action.to_owned());
                    engine.serve(call_to(SERVER), recorded, request)
                };
                let mut response = serve(None).await;
                if let Some(first) = response.duplicated.as_ref().filter(|_| self.insists) {
                    response = serve(Some(EarlierRequest::id(first))).await;
                }
                // The repeat of a request that has not ended is answered with how that one stands.
                match response.task {
                    Some(task) => Answer {
                        progress: task.progress,
                        ..response.answer
                    },
                    None => response.answer,
                }
            }
        })
    }
}
