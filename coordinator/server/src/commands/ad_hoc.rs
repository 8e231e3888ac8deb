//! Having agents do ad-hoc tasks, and putting questions to their models. The prompts are in
//! `prompts/`.

use std::sync::Arc;
use std::time::Duration;

use agb_core::{AdHocGroupId, AdHocReport, AdHocRequest, Input};
use agb_model::answer::{MAX_ANSWER_TRIES, reminder};
use agb_model::{AdHocId, AdHocTask, CheckoutSetup, Needs, Question, Revision, Tier, Topic};
use agb_proto::{MAX_AGENT_MESSAGE_BYTES, v1};
use anyhow::{Context, Result, anyhow, bail, ensure};
use minijinja::{Environment, Value};
use tonic::Status;

use crate::driver::changes::OpenAdHocGroup;
use crate::{Host, ServerContext, views};

/// Reports are polled for. An ad-hoc task is not stored, so its end need not wake those who wait on
/// the driver.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// An agent that is waiting for a coordinator tries at least this often.
const AGENT_TIMEOUT: Duration = Duration::from_secs(3);
const BURST_TIME_LIMIT: Duration = Duration::from_mins(2);
const MAX_PROMPT_BYTES: usize = MAX_AGENT_MESSAGE_BYTES - (1 << 20);
/// How many questions one command has open. The pools' caps say how many of them are being asked.
pub(super) const WIDTH: usize = 16;

/// One command's ad-hoc tasks. Dropping the group calls them off.
pub(crate) struct AdHocGroup {
    pub(super) server: Arc<ServerContext>,
    id: AdHocGroupId,
    /// The commit that its models may read.
    pub(super) revision: Option<Revision>,
    pub(super) checkout_setup: CheckoutSetup,
    pub(super) needs: Needs,
    time_limit: Duration,
}

impl AdHocGroup {
    pub(super) async fn open(server: &Arc<ServerContext>) -> Result<Self> {
        server.driver.change(OpenAdHocGroup(server.clone())).await
    }

    /// Takes charge of a group that the core has just opened.
    pub(crate) fn new(server: Arc<ServerContext>, id: AdHocGroupId, time_limit: Duration) -> Self {
        Self {
            server,
            id,
            revision: None,
            checkout_setup: CheckoutSetup::default(),
            needs: Needs::default(),
            time_limit,
        }
    }

    /// Gives the known agents a moment to send their first heartbeats. None can be asked before.
    pub(super) async fn await_agents(&self) {
        let has_just_started = self.server.host == Host::Command;
        let all_here = self.server.queries.wait_for_all_heartbeats(has_just_started);
        _ = tokio::time::timeout(AGENT_TIMEOUT, all_here).await;
    }

    /// Has an agent do one task, and waits for its report.
    pub(super) async fn run(&self, request: AdHocRequest) -> Result<AdHocReport> {
        let input = Input::RequestAdHocTask { group: self.id, request };
        let id: AdHocId = self.server.driver.request(input).await?;
        loop {
            match self.server.queries.ad_hoc_report(id).await? {
                Some(report) => return report.map_err(|why| anyhow!(why)),
                None => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    /// Asks a model until there is an answer that `read` accepts. `values` fill in the topic's
    /// prompt.
    pub(super) async fn ask<T>(
        &self,
        (topic, subject): (Topic, &str),
        values: Value,
        read: fn(&str) -> Result<T, String>,
    ) -> Result<T> {
        let (template, tier, reads_code) = topic_profile(topic);
        let mut templates = Environment::new();
        templates.set_trim_blocks(true);
        templates.set_keep_trailing_newline(true);
        let mut prompt = templates.render_str(template, values)?;
        let mut why = String::new();
        ensure!(prompt.len() <= MAX_PROMPT_BYTES, "its prompt would be over the limit of 3 MiB");

        for _ in 0..MAX_ANSWER_TRIES {
            let question = Question {
                topic,
                subject: subject.to_owned(),
                prompt: prompt.clone(),
                revision: self.revision.clone().filter(|_| reads_code),
                checkout_setup: Box::new(self.checkout_setup.clone()),
                time_limit: self.time_limit,
            };
            let request = AdHocRequest::Answer { tier, question, needs: self.needs.clone() };
            let report = self.run(request).await.context("no model can be called")?;
            let reply =
                report.result.replies.into_iter().next().context("its agent made no call")?;
            why = match reply.answer.map(|answer| read(&answer)) {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(why)) => {
                    prompt += &reminder(&why);
                    why
                }
                Err(miss) => miss.summary,
            };
        }
        bail!("the model gave no usable answer in {MAX_ANSWER_TRIES} tries: {why}")
    }
}

impl Drop for AdHocGroup {
    fn drop(&mut self) {
        let driver = self.server.driver.clone();
        let id = self.id;
        let close = async move { driver.change(Input::CloseAdHocGroup(id)).await };
        self.server.spawn_until_stopped(close);
    }
}

/// Returns a topic's prompt, its tier, and whether its model may read the repository.
fn topic_profile(topic: Topic) -> (&'static str, Tier, bool) {
    match topic {
        Topic::Probe => ("Reply with the one word: ok\n", Tier::Cheap, false),
        Topic::Review => (include_str!("../../prompts/review.md"), Tier::Frontier, true),
        Topic::Compile => (include_str!("../../prompts/compile.md"), Tier::Frontier, true),
        Topic::ColdStart => (include_str!("../../prompts/coldstart.md"), Tier::Cheap, false),
        Topic::Edges => (include_str!("../../prompts/edges.md"), Tier::Mid, false),
        Topic::Premortem => (include_str!("../../prompts/premortem.md"), Tier::Mid, true),
        Topic::Triage => (include_str!("../../prompts/triage.md"), Tier::Mid, true),
    }
}

pub(crate) async fn measure_burst(
    server: &Arc<ServerContext>,
    v1::MeasureBurstRequest { width, model }: v1::MeasureBurstRequest,
) -> Result<v1::BurstView> {
    let mistake = format!("a width is from 1 to {}", AdHocTask::MAX_WIDTH);
    ensure!((1..=AdHocTask::MAX_WIDTH).contains(&width), Status::invalid_argument(mistake));
    let question = Question {
        topic: Topic::Probe,
        subject: String::new(),
        prompt: topic_profile(Topic::Probe).0.to_owned(),
        revision: None,
        checkout_setup: Box::default(),
        time_limit: BURST_TIME_LIMIT,
    };
    let request = AdHocRequest::Burst { choice: model, question, width };
    let report = AdHocGroup::open(server).await?.run(request).await?;
    Ok(views::burst(report.called.context("its agent made no call")?, &report.result.replies))
}

#[cfg(test)]
mod tests {
    use agb_model::answer::{findings, object_with};

    use super::*;

    #[test]
    fn an_echo_of_a_prompt_is_no_answer() {
        for topic in Topic::WORDS.iter().filter_map(|word| Topic::from_word(word)) {
            let prompt = topic_profile(topic).0;
            assert!(findings(prompt).is_err(), "{topic}");
            assert!(object_with(prompt, &["tickets", "verdict"]).is_err(), "{topic}");
        }
    }
}
