//! Running a plan or a sweep on the owner's checkout.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agb_core::{Delivery, Submission};
use agb_git::{Checkout, Mirror, Obstacle, Snapshot};
use agb_model::plan::{self, Findings, NotJson, Order, Plan, Sweep};
use agb_model::settings::Settings;
use agb_model::text::listing;
use agb_model::{
    Branch, Commit, Destination, Merge, RunId, RunSpec, Source, Standard, TicketId, TicketSpec,
    TreeGuard,
};
use agb_proto::v1::{Admission, SubmitPlanRequest};
use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Survey, admit, check_support, set_up, with_patience};
use crate::landing::{TARGET_TRAILER, TRAILER};
use crate::{Fleet, layout};

/// A plan, checked against itself and against the repository that it names.
pub struct Inspection {
    pub plan: Plan,
    pub findings: Findings,
    /// The checkout and the base. They are known whenever there are no errors.
    pub target: Option<(Checkout, Branch)>,
}

/// Finds every mistake in the plan that `text`, the file at `path`, holds.
pub async fn inspect_plan(
    path: &Path,
    text: &str,
    settings: &Settings,
) -> Result<Inspection, NotJson> {
    let (plan, findings) = plan::parse(text, &settings.pools())?;
    Ok(inspect(path, plan, findings).await)
}

/// The same for a sweep. Its plan has the entries of a first run.
pub async fn inspect_sweep(path: &Path, text: &str, settings: &Settings) -> Result<Inspection> {
    let (sweep, mut inspection) = read_sweep(path, text, settings).await?;
    let Inspection { plan, findings, target } = &mut inspection;
    if let Some((checkout, base)) = target.as_ref().filter(|_| findings.errors.is_empty()) {
        let files = Snapshot::of_branch(checkout, base).files().await?;
        plan.entries = sweep.entries(&files, &BTreeMap::new(), findings);
    }
    Ok(inspection)
}

async fn read_sweep(
    path: &Path,
    text: &str,
    settings: &Settings,
) -> Result<(Sweep, Inspection), NotJson> {
    let (plan, sweep, findings) = Sweep::parse(text, &settings.pools())?;
    Ok((sweep, inspect(path, plan, findings).await))
}

async fn inspect(path: &Path, plan: Plan, mut findings: Findings) -> Inspection {
    let mut target = None;
    if let Some(repo) = &plan.repo {
        match Checkout::at(&locate(repo, path)).await {
            Err(error) => findings.error("repo", format!("{error:#}")),
            Ok(checkout) => match find_base(&checkout, plan.base.as_ref()).await {
                Err(error) => findings.error("base", format!("{error:#}")),
                Ok(base) => target = Some((checkout, base)),
            },
        }
    }
    Inspection { plan, findings, target }
}

/// The folder that a plan names as its repository, whatever else is wrong with it.
pub fn repo_of_plan(path: &Path, text: &str) -> Option<PathBuf> {
    let (plan, _) = plan::parse(text, &Settings::default().pools()).ok()?;
    Some(locate(&plan.repo?, path))
}

fn locate(repo: &str, plan_path: &Path) -> PathBuf {
    match (Path::new(repo).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => plan_path.with_file_name("").join(repo),
    }
}

async fn find_base(checkout: &Checkout, named: Option<&Branch>) -> Result<Branch> {
    let base = match named {
        Some(base) => base.clone(),
        None => checkout.default_branch().await?,
    };
    let missing =
        || format!("{} has no branch {base} with a commit on it", checkout.root().display());
    checkout.tip(&base).await?.with_context(missing)?;
    Ok(base)
}

pub(crate) async fn submit_plan(fleet: &Fleet, request: SubmitPlanRequest) -> Result<Admission> {
    let settings = fleet.settings().await?;
    let (path, shown) = (PathBuf::from(&request.path), &request.path);
    let inspection = match request.sweep {
        true => read_sweep(&path, &request.text, &settings).await.map(|it| (Some(it.0), it.1)),
        false => inspect_plan(&path, &request.text, &settings).await.map(|it| (None, it)),
    };
    let (sweep, Inspection { plan, findings, target }) =
        inspection.map_err(|it| anyhow!("{shown}: {it}"))?;
    let Some((checkout, base)) = target.filter(|_| findings.errors.is_empty()) else {
        let kind = if request.sweep { "sweep" } else { "plan" };
        bail!("{shown} is not a valid {kind}:{}", listed(&findings));
    };
    if request.sweep {
        fleet.driver.change(|state| state.core.doubt_readings()).await?;
    }

    // People keep a plan beside the code that it is about, and edit it between runs.
    let own_files = [path.clone(), fleet.home.clone()];
    let inside = own_files.iter().filter_map(|it| it.strip_prefix(checkout.root()).ok());
    let guard =
        TreeGuard { allow_dirty: request.allow_dirty, excused: inside.map(Into::into).collect() };
    let source = Source::Plan(path);
    let usual = settings.pipeline.standard(&source);
    let standard = Standard {
        reviews: usual.reviews * plan.dry_passes.unwrap_or(1),
        test_paths: plan.test_paths.clone(),
        allow_secrets: plan.allow_secrets.clone(),
        ..usual
    };
    let spec = RunSpec {
        policy: with_patience(settings.pipeline.policy(&source), request.quota_timeout_ms),
        source,
        destination: Destination::Checkout {
            path: checkout.root().to_owned(),
            guard: guard.clone(),
        },
        base,
        gates: settings.pipeline.gates(&plan.gates),
        standard,
        author: match request.author {
            Some(author) => author.into(),
            None => Checkout::identity_in(checkout.root()).await?,
        },
        caps: plan.caps.clone(),
        max_parallel: None,
        max_in_project: None,
        assumed_processes: request.assumed_processes,
        set_up: Vec::new(),
        needs: plan.needs.clone(),
        merge: Merge::Never,
        stays: false,
    };

    let repo_id = spec.destination.repo_id();
    let (repo, id) = (fleet.repos.get(&repo_id).await?, spec.source.run_id(&repo_id));
    let intake = Intake { id: id.clone(), spec, plan, sweep, checkout, guard };
    let mut admission = admit(fleet, &repo, id, || intake.survey(&repo.mirror)).await?;
    admission.warnings.splice(..0, findings.warnings.iter().map(ToString::to_string));
    Ok(admission)
}

fn listed(findings: &Findings) -> String {
    findings.errors.iter().map(|error| format!("\n  {error}")).collect()
}

struct Intake {
    id: RunId,
    spec: RunSpec,
    plan: Plan,
    /// If there is one, the plan has no entries of its own.
    sweep: Option<Sweep>,
    checkout: Checkout,
    guard: TreeGuard,
}

impl Intake {
    async fn survey(&self, mirror: &Mirror) -> Result<Survey> {
        let mut warnings = self.apply_guards().await?;
        let tip = self.checkout.copy_branch(&self.spec.base, mirror).await?;
        check_support(mirror, &tip).await?;

        let landed = mirror.trailers(TRAILER, &format!("{}/", self.id), &tip).await?;
        let landed: BTreeMap<_, _> = landed.into_iter().collect();
        let tickets = match &self.sweep {
            Some(sweep) => self.tickets(&self.swept(sweep, mirror, &tip).await?),
            None => self.tickets(&self.plan.entries),
        };
        let merged = tickets.iter().filter_map(|ticket| {
            let commit = landed.get(&ticket.id.to_string())?.clone();
            Some((ticket.id.clone(), Delivery::Merged { commit }))
        });
        let delivered: BTreeMap<_, _> = merged.collect();
        let resuming = format!(
            "resuming: {} of {} tickets have merged already",
            delivered.len(),
            tickets.len()
        );
        let mut spec = self.spec.clone();
        let mut notices =
            set_up::complete(&mut spec, self.plan.set_up.as_deref(), mirror, &tip).await?;
        notices.extend((!delivered.is_empty()).then_some(resuming));
        if let Err(error) = layout::declared(&Snapshot::of(mirror, &tip), &mut spec.standard).await
        {
            warnings.push(format!("{error:#}"));
        }
        let submission = Submission { delivered, ..Submission::new(spec, tickets) };
        Ok(Survey { submission, notices, warnings })
    }

    /// Refuses a checkout that nothing could land in, and returns warnings about one that is odd.
    async fn apply_guards(&self) -> Result<Vec<String>> {
        let Self { checkout, guard, .. } = self;
        checkout.recover().await.context("could not finish a landing that was interrupted")?;
        checkout.expire_quarantine().await?;
        if let Some(obstacle) = checkout.obstacle(&self.spec.base, guard).await? {
            let or = if matches!(obstacle, Obstacle::Dirty(_)) {
                ", or set AGB_ALLOW_DIRTY=1"
            } else {
                ""
            };
            bail!("cannot start in {}: {obstacle}{or}", checkout.root().display());
        }
        let files = if guard.allow_dirty { checkout.uncommitted(guard).await? } else { Vec::new() };
        let warning = format!(
            "AGB_ALLOW_DIRTY is set: the uncommitted changes ({}) stay untouched, and are no part \
             of the run's base",
            listing(&files),
        );
        Ok((!files.is_empty()).then_some(warning).into_iter().collect())
    }

    async fn swept(
        &self,
        sweep: &Sweep,
        mirror: &Mirror,
        tip: &Commit,
    ) -> Result<Vec<plan::Entry>> {
        let prefix = format!("{}/S", self.id);
        let landed = mirror.trailers(TARGET_TRAILER, &prefix, tip).await?;
        let landed = landed.iter().filter_map(|(trailer, _)| {
            let (number, target) = trailer.strip_prefix(&prefix)?.split_once(' ')?;
            Some((target.to_owned(), number.parse().ok()?))
        });
        let (landed, mut findings) = (landed.collect(), Findings::default());
        let entries = sweep.entries(&mirror.files(tip).await?, &landed, &mut findings);
        ensure!(findings.errors.is_empty(), "the sweep cannot start:{}", listed(&findings));
        Ok(entries)
    }

    fn tickets(&self, entries: &[plan::Entry]) -> Vec<TicketSpec> {
        let id = |id: &agb_model::EntryId| TicketId::Entry { run: self.id.clone(), id: id.clone() };
        let ticket = |entry: &plan::Entry| TicketSpec {
            needs: entry.needs.iter().map(id).collect(),
            route: entry.route.clone(),
            ..TicketSpec::new(id(&entry.id), entry.brief.clone())
        };
        // The start of the longest chain goes first, and the plan's own order breaks ties.
        let mut entries: Vec<_> = entries.iter().zip(Order::of(entries).chain_lengths()).collect();
        entries.sort_by_key(|(_, length)| Reverse(*length));
        entries.into_iter().map(|(entry, _)| ticket(entry)).collect()
    }
}
