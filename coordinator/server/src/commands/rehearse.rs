//! `agbctl rehearse`: judging a project's own merged changes as if builders had made them.
//!
//! The forge is only read, and no model is called. A change is judged as an issue with no label and
//! no planner would be, with the set-up and the gates that its parent would have been given.

use std::sync::Arc;

use agb_core::AdHocRequest;
use agb_git::Mirror;
use agb_model::text::{counted, listing, one_line};
use agb_model::{AgentName, Commit, GateCheck, Identity, Needs, Revision, RunSpec, Source};
use agb_proto::v1::rehearsal_update::News;
use agb_proto::v1::{RehearsalUpdate, RehearseRequest, RehearsedChange};
use anyhow::{Context, Result, bail, ensure};
use tonic::Status;

use super::ad_hoc::AdHocGroup;
use crate::api::StreamSender;
use crate::project::{self, ProjectContext};
use crate::{ServerContext, views};

const MAX_CHANGES: u32 = 500;

struct Rehearser<'a> {
    group: AdHocGroup,
    context: ProjectContext,
    mirror: &'a Mirror,
    /// The run as the settings describe it, before anything is inferred.
    draft: RunSpec,
    agent: AgentName,
}

pub(crate) async fn rehearse(
    server: Arc<ServerContext>,
    RehearseRequest { project, origin_url, last }: RehearseRequest,
    sender: StreamSender<RehearsalUpdate>,
) -> Result<()> {
    let mistake = format!("--last must be from 1 to {MAX_CHANGES}");
    ensure!((1..=MAX_CHANGES).contains(&last), Status::invalid_argument(mistake));
    let send = async |news| sender.send(RehearsalUpdate { news: Some(news) }).await;

    let settings = server.queries.settings().await?;
    let (name, entry) = project::find(&settings, project.as_deref(), origin_url.as_deref())?;
    let group = AdHocGroup::open(&server).await?;
    let context = ProjectContext::find(&server, settings, &name, entry).await?;
    let draft = context.draft(Source::Burn, Identity::of_agb())?;
    let repo = server.repos.get(&context.id).await?;
    let mirror = &repo.mirror;
    let tip = context.fetch(&draft, mirror).await?;
    let commits = mirror.last_changes(&tip, last as usize).await?;
    ensure!(
        !commits.is_empty(),
        "{name} has only its first commit, so there is no change to judge"
    );

    let mut current = draft.clone();
    for notice in context.complete(&mut current, mirror, &tip).await? {
        send(News::Progress(notice)).await?;
    }
    group.await_agents().await;
    let agent = choose_agent(&server, current.needs).await?;
    let count = counted(commits.len(), "change");
    send(News::Progress(format!("rehearsing the last {count} of {name} on {agent}"))).await?;

    // In this order, each change's run of the gates is the next one's baseline.
    let rehearser = Rehearser { group, context, mirror, draft, agent };
    for (number, commit) in (1..).zip(commits.iter().rev()) {
        let message = mirror.message_of(commit).await?;
        let subject = one_line(message.lines().next().unwrap_or_default(), 200);
        let place = format!("{number}/{}", commits.len());
        send(News::Progress(format!("{place} {} {subject}", commit.short()))).await?;
        let change = RehearsedChange {
            commit: commit.to_string(),
            subject,
            agent: rehearser.agent.to_string(),
            ..rehearser.judge(commit).await?
        };
        send(News::Change(change)).await?;
    }
    send(News::Done(commits.len() as u32)).await
}

async fn choose_agent(server: &ServerContext, needs: Needs) -> Result<AgentName> {
    let mut misfits = Vec::new();
    for (agent, misfit) in server.queries.agents_for(needs).await? {
        match misfit {
            None => return Ok(agent),
            Some(why) => misfits.push(why),
        }
    }
    ensure!(!misfits.is_empty(), "no agent that may have its work is online; start `agb-agent`");
    bail!("no machine that is online suits it: {}", listing(&misfits))
}

impl Rehearser<'_> {
    async fn judge(&self, commit: &Commit) -> Result<RehearsedChange> {
        let RunSpec { set_up, gates, needs, check_policy, .. } = match self.spec_for(commit).await {
            Ok(spec) => spec,
            Err(error) => return Ok(views::unrehearsed(&error)),
        };
        let revision = Revision { repo: self.context.id.clone(), commit: commit.clone() };
        let gate_check = Box::new(GateCheck { revision, set_up, gates, check_policy });
        let request = AdHocRequest::Rehearsal { agent: self.agent.clone(), gate_check, needs };
        let report = self.group.run(request).await?;
        Ok(views::rehearsed(&*report.result.rehearsal.context("its agent judged nothing")?))
    }

    async fn spec_for(&self, commit: &Commit) -> Result<RunSpec> {
        let Self { context, mirror, .. } = self;
        let mut spec = self.draft.clone();
        context.complete(&mut spec, mirror, &mirror.parent_of(commit).await?).await?;
        mirror.supply(commit, &context.access.supplier(&context.project)).await?;
        Ok(spec)
    }
}
