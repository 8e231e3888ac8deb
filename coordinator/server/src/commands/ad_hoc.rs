//! Having agents do ad-hoc tasks, and putting questions to their models. The words are in `prompts/`.

use std::sync::Arc;
use std::time::Duration;

use agb_core::{AdHocGroupId, AdHocReport, AdHocRequest};
use agb_model::answer::{MAX_ASKINGS, reminder};
use agb_model::{AdHocTask, Needs, Question, Revision, Tier, Topic, Workshop};
use agb_proto::{MAX_AGENT_MESSAGE_BYTES, v1};
use anyhow::{Context, Result, anyhow, bail, ensure};
use minijinja::{Environment, Value};
use tonic::Status;

use crate::{ServerContext, views};

/// An ad-hoc task is not stored, so its end need not be a change that the driver announces.
const PACE: Duration = Duration::from_millis(50);
const BURST_TIME_LIMIT: Duration = Duration::from_mins(2);
const MAX_PROMPT_BYTES: usize = MAX_AGENT_MESSAGE_BYTES - (1 << 20);
/// How many questions one command has open. The pools' caps say how many of them are being asked.
pub(super) const WIDTH: usize = 16;

/// Dropping it calls off its ad-hoc tasks.
pub(super) struct AdHocGroup {
    pub(super) server: Arc<ServerContext>,
    id: AdHocGroupId,
    /// What its models may read.
    pub(super) revision: Option<Revision>,
    pub(super) workshop: Workshop,
    pub(super) needs: Needs,
    time_limit: Duration,
}

impl AdHocGroup {
    pub(super) async fn open(server: &Arc<ServerContext>) -> Result<Self> {
        let own = server.clone();
        // Made on the driver's thread, so that it is closed even if this caller has gone by then.
        let opened = server.driver.change(move |state| {
            let time_limit = state.core.settings().pipeline.call_timeout();
            let id = (!state.is_closed).then(|| state.core.open_ad_hoc_group())?;
            let (workshop, needs) = Default::default();
            Some(Self { server: own, id, revision: None, workshop, needs, time_limit })
        });
        Ok(opened.await?.ok_or_else(|| Status::unavailable("the coordinator is stopping"))?)
    }

    pub(super) async fn have(&self, wish: AdHocRequest) -> Result<AdHocReport> {
        let (driver, owner) = (&self.server.driver, self.id);
        let id = driver.change(move |state| state.core.wish(owner, wish)).await??;
        loop {
            match driver.read(move |state| state.core.ad_hoc_report(id)).await? {
                Some(report) => return report.map_err(|why| anyhow!(why)),
                None => tokio::time::sleep(PACE).await,
            }
        }
    }

    /// Asks until there is an answer that `read` takes. `values` fill in the topic's prompt.
    pub(super) async fn ask<T>(
        &self,
        (topic, subject): (Topic, &str),
        values: Value,
        read: fn(&str) -> Result<T, String>,
    ) -> Result<T> {
        let (template, tier, reads_code) = manner(topic);
        let mut templates = Environment::new();
        templates.set_trim_blocks(true);
        templates.set_keep_trailing_newline(true);
        let (mut prompt, mut why) = (templates.render_str(template, values)?, String::new());
        ensure!(prompt.len() <= MAX_PROMPT_BYTES, "its prompt would be over the limit of 3 MiB");

        for _ in 0..MAX_ASKINGS {
            let question = Question {
                topic,
                subject: subject.to_owned(),
                prompt: prompt.clone(),
                revision: self.revision.clone().filter(|_| reads_code),
                workshop: Box::new(self.workshop.clone()),
                time_limit: self.time_limit,
            };
            let wish = AdHocRequest::Answer { tier, question, needs: self.needs.clone() };
            let report = self.have(wish).await.context("no model can be called")?;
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
        bail!("the model gave no usable answer in {MAX_ASKINGS} tries: {why}")
    }
}

impl Drop for AdHocGroup {
    fn drop(&mut self) {
        let (driver, id) = (self.server.driver.clone(), self.id);
        let close = async move { driver.change(move |it| it.core.close_ad_hoc_group(id)).await };
        self.server.spawn_until_stopped(close);
    }
}

/// A topic's prompt, its tier, and whether its model may read the repository.
fn manner(topic: Topic) -> (&'static str, Tier, bool) {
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
        prompt: manner(Topic::Probe).0.to_owned(),
        revision: None,
        workshop: Box::default(),
        time_limit: BURST_TIME_LIMIT,
    };
    let wish = AdHocRequest::Burst { choice: model, question, width };
    let report = AdHocGroup::open(server).await?.have(wish).await?;
    Ok(views::burst(report.called.context("its agent made no call")?, &report.result.replies))
}

#[cfg(test)]
mod tests {
    use agb_model::answer::{findings, object_with};

    use super::*;

    #[test]
    fn an_echo_of_a_prompt_is_no_answer() {
        for topic in Topic::WORDS.iter().filter_map(|word| Topic::from_word(word)) {
            let prompt = manner(topic).0;
            assert!(findings(prompt).is_err(), "{topic}");
            assert!(object_with(prompt, &["tickets", "verdict"]).is_err(), "{topic}");
        }
    }
}
