//! Running a project's issues, each to a pull request.

use std::collections::BTreeMap;

use agb_core::{Delivery, Submission};
use agb_forge::{Forge, Issue};
use agb_git::{Checkout, Mirror};
use agb_model::settings::{Pipeline, Settings};
use agb_model::text::one_line;
use agb_model::{
    Brief, Destination, Project, Route, RunSpec, SetUpStep, Source, TicketId, TicketSpec, Tier,
    Waivers,
};
use agb_proto::v1::{Admission, SubmitIssuesRequest};
use anyhow::{Context, Result, ensure};

use super::{Survey, admit, check_support, project, set_up, test_command, with_patience};
use crate::Fleet;
use crate::landing::branch_for;
use crate::origin::Access;

/// Labels by which a person keeps a ready issue out of a burn.
const HOLDS: [&str; 5] = ["hold", "held", "pinned", "needs-info", "in-progress"];

pub(crate) async fn submit_issues(
    fleet: &Fleet,
    request: SubmitIssuesRequest,
) -> Result<Admission> {
    let settings = fleet.driver.read(|state| state.core.settings().clone()).await?;
    let (name, entry) =
        project::find(&settings, request.project.as_deref(), request.origin_url.as_deref())?;
    ensure!(request.slots != Some(0), "a run needs at least one slot");

    let access = Access::new(entry.forge, entry.api_url(), entry.token_env.as_deref()).await?;
    let forge = access.forge(entry.api_url(), &name)?;
    let repository = forge.repository().await?;
    let pipeline = entry.pipeline(&settings.pipeline);
    let project = Project {
        repo: name.lowercase(),
        forge: entry.forge,
        api_url: entry.api_url().to_owned(),
        clone_url: entry.clone_url.clone().unwrap_or(repository.clone_url),
        token_env: entry.token_env.clone(),
        branch_prefix: pipeline.branch_prefix().to_owned(),
    };
    let source = request.issue.map_or(Source::Burn, Source::Issue);
    let spec = RunSpec {
        policy: with_patience(pipeline.policy(&source), request.quota_timeout_ms),
        standard: entry.standard(&settings.pipeline, &source),
        source,
        destination: Destination::Forge(project.clone()),
        base: repository.default_branch.parse()?,
        gates: pipeline.gates(&entry.gate),
        author: match request.author {
            Some(author) => author.into(),
            None => Checkout::identity_in(&fleet.home).await?,
        },
        caps: BTreeMap::new(),
        max_parallel: request.slots,
        max_in_project: entry.max_parallel.map(u32::from),
        assumed_processes: request.assumed_processes,
        set_up: Vec::new(),
        needs: entry.needs(),
    };

    let repo_id = spec.destination.repo_id();
    let (repo, id) = (fleet.repos.get(&repo_id).await?, spec.source.run_id(&repo_id));
    let intake =
        Intake { spec, project, access, forge, settings, set_up: entry.set_up(), pipeline };
    admit(fleet, &repo, id, || intake.survey(&repo.mirror)).await
}

struct Intake {
    spec: RunSpec,
    project: Project,
    access: Access,
    forge: Forge,
    settings: Settings,
    set_up: Option<Vec<SetUpStep>>,
    pipeline: Pipeline,
}

impl Intake {
    async fn survey(&self, mirror: &Mirror) -> Result<Survey> {
        let (mut spec, mut notices, mut warnings) = (self.spec.clone(), Vec::new(), Vec::new());
        let issues = self.issues(&mut notices).await?;
        let tip = mirror.fetch(&self.access.remote(&self.project), &spec.base).await?;
        check_support(mirror, &tip).await?;
        if spec.gates.0.is_empty() {
            let (command, file) = test_command::find(mirror, &tip).await?.with_context(|| {
                let (repo, name) = (&self.project.repo, self.project.repo.name());
                format!("found no test command for {repo}; under [projects.{name}] in agb.toml, set `gate = {{ test = \"…\" }}`")
            })?;
            notices.push(format!("no gate is set, so the gate is `{command}`, going by {file}"));
            spec.gates = self.pipeline.test_gate(&command);
        }
        notices.extend(set_up::complete(&mut spec, self.set_up.as_deref(), mirror, &tip).await?);

        let pulls = self.forge.open_pulls().await?;
        let mut submission = Submission {
            spec,
            tickets: Vec::new(),
            delivered: BTreeMap::new(),
            left_out: BTreeMap::new(),
        };
        for issue in issues {
            if let Some(why) = self.reason_to_leave_out(&issue) {
                submission.left_out.insert(issue.number.to_string(), why);
                continue;
            }
            let tier = tier_of(&issue.labels, |label| {
                let number = issue.number;
                warnings.push(format!(
                    "{label:?} on #{number} is ignored: the tiers are cheap, mid and frontier"
                ));
            });
            let ticket = self.ticket(issue, tier);
            let branch = branch_for(&self.project, &ticket.id)?;
            if let Some(pull) = pulls.iter().find(|pull| pull.head == branch.as_str()) {
                submission
                    .delivered
                    .insert(ticket.id.clone(), Delivery::PullRequest { url: pull.url.clone() });
            }
            submission.tickets.push(ticket);
        }
        Ok(Survey { submission, notices, warnings })
    }

    async fn issues(&self, notices: &mut Vec<String>) -> Result<Vec<Issue>> {
        let (repo, ready) = (&self.project.repo, &self.settings.labels.ready);
        if let Source::Issue(number) = self.spec.source {
            let issue = self.forge.issue(number).await?;
            ensure!(issue.open, "{repo}#{number} is closed; reopen it to have it built");
            if !issue.labels.iter().any(|label| label.eq_ignore_ascii_case(ready)) {
                notices.push(format!(
                    "{repo}#{number} is not labelled {ready}, and is built because it was named"
                ));
            }
            return Ok(vec![issue]);
        }
        let issues = self.forge.issues_labelled(ready).await?;
        if issues.is_empty() {
            notices.push(format!("no open issue of {repo} is labelled {ready}"));
        }
        Ok(issues)
    }

    fn reason_to_leave_out(&self, issue: &Issue) -> Option<String> {
        if self.spec.source != Source::Burn {
            return None;
        }
        let mut holds = HOLDS.into_iter().chain([self.settings.labels.parked.as_str()]);
        let hold =
            holds.find(|hold| issue.labels.iter().any(|label| label.eq_ignore_ascii_case(hold)));
        let assigned = issue.assigned.then(|| "it is assigned to someone".to_owned());
        hold.map(|label| format!("it is labelled {label}")).or(assigned)
    }

    fn ticket(&self, issue: Issue, tier: Tier) -> TicketSpec {
        let Issue { number, title, body, labels, .. } = issue;
        let has = |label: &str| labels.iter().any(|it| it.eq_ignore_ascii_case(label));
        let (name, title) = (number.to_string(), one_line(&title, 200));
        TicketSpec {
            id: TicketId::Issue { project: self.project.repo.clone(), number },
            brief: Brief { name, title, body, scope: Vec::new(), rails: Vec::new() },
            needs: Vec::new(),
            route: Route { tier, hint: None },
            climbs: true,
            waivers: Waivers {
                skips_planner: has("documentation"),
                is_neutral: has("refactor") || has("chore"),
                changes_tests: has("changes-tests"),
                changes_gates: has("changes-gates"),
            },
        }
    }
}

/// The highest tier that a `tier:*` label names, or else the cheap one.
fn tier_of(labels: &[String], mut on_unknown: impl FnMut(&str)) -> Tier {
    let named = labels.iter().filter_map(|label| {
        let (_, name) =
            label.split_once(':').filter(|(key, _)| key.trim().eq_ignore_ascii_case("tier"))?;
        let tier =
            Tier::ALL.into_iter().find(|tier| name.trim().eq_ignore_ascii_case(tier.as_str()));
        if tier.is_none() {
            on_unknown(label);
        }
        tier
    });
    named.max().unwrap_or(Tier::Cheap)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_tier_label_counts_however_it_is_typed() {
        let mut unknown = Vec::new();
        let mut tier = |labels: &[&str]| {
            let labels: Vec<_> = labels.iter().map(|&it| it.to_owned()).collect();
            tier_of(&labels, |label| unknown.push(label.to_owned()))
        };
        assert_eq!(tier(&["bug", "frontier"]), Tier::Cheap);
        assert_eq!(tier(&["Tier: Frontier", "tier:mid"]), Tier::Frontier);
        assert_eq!(tier(&["tier:best", "tier:mid"]), Tier::Mid);
        assert_eq!(unknown, ["tier:best"]);
    }
}
