//! A request to the context server. Its chain is the client's layer alone, and every tool is about
//! the credential's own subject: none takes an argument that could name another.

use futures::future::try_join_all;
use remit_authority::{Basis, ClosedReason};
use remit_base::limits;
use remit_context::ContextTool;
use remit_definitions::action::{self, CONTEXT_SERVER};
use remit_identity::Scope;
use remit_journal::ROOT;
use remit_masking::mask;
use remit_repository::Moment;
use remit_runner::{Cursor, Flow, RequestDigest, Stop};
use serde_json::{Value, json};

use super::server::unknown_tool;
use super::tasks::no_task;
use super::{Invocation, ServerFindings, ServerRequest, no_resource};
use crate::effects::{ContextQuery, Propose, ReadContext};

const DEFAULT_LIMIT: u64 = 10;

impl Invocation {
    /// Does what a request asks of the context server.
    pub async fn serve_context(
        &mut self,
        request: &ServerRequest,
        input: &Value,
        findings: &mut ServerFindings,
    ) -> Flow {
        self.refuse_revoked_client()?;
        let mut offered = ContextTool::offered(self.runner.journal().header().credential.scope);
        match request {
            ServerRequest::Invalid(error) => Err(Stop::Catchable(error.clone())),
            ServerRequest::Describe | ServerRequest::ListSkills(None) => Ok(json!({})),
            ServerRequest::ListSkills(Some(_)) | ServerRequest::ReadSkill(..) => {
                Err(Stop::Catchable(no_resource()))
            }
            ServerRequest::Poll(id) | ServerRequest::Cancel(id) => {
                Err(Stop::Catchable(no_task(id)))
            }
            ServerRequest::ListTools => {
                findings.listed = offered.map(ContextTool::to_action).collect();
                let names: Vec<&str> = findings.listed.iter().map(|tool| tool.name()).collect();
                Ok(json!({"tools": names}))
            }
            ServerRequest::CallTool(name) => match offered.find(|tool| tool.as_str() == name) {
                Some(tool) => self.call_context_tool(tool, input).await,
                None => Err(Stop::Catchable(unknown_tool(CONTEXT_SERVER, name))),
            },
        }
    }

    /// Any valid credential reaches this server, even one that has no client.
    fn refuse_revoked_client(&mut self) -> Flow<()> {
        let authority = self.runner.authority();
        if matches!(
            authority.caller().closed,
            None | Some(ClosedReason::NoClient)
        ) {
            return Ok(());
        }
        let access = action::invocation(CONTEXT_SERVER, None);
        let ruling = authority
            .chain(&[])
            .decide(&access, Basis::Ungoverned, self.runner.now());
        let result = ruling.authorization.check_not_denied();
        self.runner
            .record_check(ROOT, access, ruling.decision, result)
    }

    async fn call_context_tool(&mut self, tool: ContextTool, input: &Value) -> Flow {
        tool.to_action()
            .definition
            .check_input(input)
            .map_err(Stop::Catchable)?;
        let argument = |key: &str| input[key].as_str().map(str::to_owned);
        let limit = input["limit"].as_u64().unwrap_or(DEFAULT_LIMIT) as usize;
        let query = match tool {
            ContextTool::WhoAmI => return self.who_am_i().await,
            ContextTool::ProposeAction => return self.propose(input).await,
            ContextTool::QueryMemory => ContextQuery::Memories {
                question: argument("question").unwrap_or_default(),
                limit,
            },
            ContextTool::GetPreferences => ContextQuery::Preferences {
                domain: argument("domain"),
            },
            ContextTool::SubscribeSignals => ContextQuery::Signals {
                name: argument("type"),
                since: argument("since"),
                limit,
            },
        };
        let mut cursor = Cursor::new(ROOT, None);
        let mut effect = ReadContext {
            storage: self.engine.storage(),
            query,
        };
        self.runner
            .step(&mut cursor, RequestDigest::named(tool), &mut effect)
            .await
    }

    pub(super) async fn propose(&mut self, input: &Value) -> Flow {
        limits::check_size(
            "the proposal",
            input.to_string().len(),
            limits::PROPOSAL_BYTES,
        )
        .map_err(Stop::Catchable)?;
        let mut cursor = Cursor::new(ROOT, None);
        let request = RequestDigest::named(ContextTool::ProposeAction);
        let mut effect = Propose {
            storage: self.engine.storage(),
            input,
        };
        self.runner.step(&mut cursor, request, &mut effect).await
    }

    /// Tells a credential about itself and its own budgets, which needs no grant.
    async fn who_am_i(&mut self) -> Flow {
        let chain = self.runner.authority().chain(&[]);
        let now = self.runner.now();
        let counters = &self.engine.storage().budgets;
        let (names, allowances): (Vec<_>, Vec<_>) = chain.allowances(now)?.into_iter().unzip();
        let mut readings = Vec::new();
        for allowances in allowances {
            readings.push(counters.used(allowances, Moment::Now(now)));
        }
        let usage = try_join_all(readings).await?;
        let mut budgets = Vec::new();
        for (name, usage) in names.into_iter().zip(usage) {
            budgets.extend(usage.iter().map(|usage| {
                json!({
                    "name": name,
                    "window": usage.allowance.window,
                    "unit": usage.allowance.unit,
                    "limit": usage.allowance.limit,
                    "left": usage.left(),
                })
            }));
        }

        let header = self.runner.journal().header();
        let credential = &header.credential;
        let trust_tier = match credential.scope {
            Scope::Read | Scope::Subscribe => "observer",
            Scope::Propose => "suggest",
            Scope::Invoke | Scope::Api => "bounded_autonomy",
        };
        Ok(mask(json!({
            "principal": header.principal,
            "subject": credential.subject,
            "agent": credential.agent(),
            "scope": credential.scope,
            "expires": credential.expires,
            "trustTier": trust_tier,
            "budgets": budgets,
        }))?)
    }
}
