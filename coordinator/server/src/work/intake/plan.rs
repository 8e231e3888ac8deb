//! Running a plan or a sweep on the owner's checkout.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use agb_core::{Delivery, Input, Submission};
use agb_git::{Checkout, Mirror, Obstacle, Snapshot};
use agb_model::plan::{self, Dependencies, Findings, Plan, Sweep, Unreadable};
use agb_model::settings::Settings;
use agb_model::text::{listing, one_line};
use agb_model::{
    Branch, Brief, CheckPolicy, Commit, Destination, Merge, RunId, RunSpec, Source, TicketId,
    TicketSpec, TreeGuard,
};
use agb_proto::v1::{Admission, SubmitPlanRequest};
use anyhow::{Context, Result, anyhow, bail, ensure};

use super::landed::{Comparison, History};
use super::{PreparedRun, admit, with_quota_timeout};
use crate::ServerContext;
use crate::project::{layout, set_up};

/// A refusal travels in a header, which holds only a few kilobytes.
const MAX_LISTED_BYTES: usize = 3 << 10;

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
) -> Result<Inspection, Unreadable> {
    let (plan, findings) = plan::parse(text, &settings.pools())?;
    Ok(inspect(path, plan, findings).await)
}

/// Finds every mistake in a sweep. The plan that it returns has the entries of a first run.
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
) -> Result<(Sweep, Inspection), Unreadable> {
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

/// Returns the folder that a plan names as its repository, whatever else is wrong with the plan.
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

pub(crate) async fn submit_plan(
    server: &ServerContext,
    request: SubmitPlanRequest,
) -> Result<Admission> {
    let settings = server.queries.settings().await?;
    let path = PathBuf::from(&request.path);
    let shown = &request.path;
    let inspection = if request.sweep {
        let read = read_sweep(&path, &request.text, &settings).await;
        read.map(|(sweep, inspection)| (Some(sweep), inspection))
    } else {
        inspect_plan(&path, &request.text, &settings).await.map(|inspection| (None, inspection))
    };
    let (sweep, Inspection { plan, findings, target }) =
        inspection.map_err(|error| anyhow!("{shown}: {error}"))?;
    let Some((checkout, base)) = target.filter(|_| findings.errors.is_empty()) else {
        let kind = if request.sweep { "sweep" } else { "plan" };
        bail!("{shown} is not a valid {kind}:{}", listed(&findings));
    };
    if request.sweep {
        server.driver.change(Input::RefreshQuota).await?;
    }

    // People keep a plan beside the code that it is about, and edit it between runs.
    let own_files = [path.clone(), server.home.clone()];
    let inside = own_files.iter().filter_map(|file| file.strip_prefix(checkout.root()).ok());
    let guard =
        TreeGuard { allow_dirty: request.allow_dirty, excused: inside.map(Into::into).collect() };
    let source = Source::Plan(path);
    let usual = settings.pipeline.check_policy(&source);
    let check_policy = CheckPolicy {
        reviews: usual.reviews * plan.dry_passes.unwrap_or(1),
        test_paths: plan.test_paths.clone(),
        allow_secrets: plan.allow_secrets.clone(),
        keep: plan.keep.clone(),
        screenshot: plan.screenshot.clone(),
        secrets: plan.secrets.clone(),
        hosts: plan.hosts.clone(),
        has_open_network: plan.has_open_network,
        local_filters: checkout.local_filters().await?,
        max_added_mb: plan.max_added_mb.or(usual.max_added_mb),
        ..usual.with_fix(plan.fix.clone())
    };
    let spec = RunSpec {
        policy: with_quota_timeout(settings.pipeline.policy(&source), request.quota_timeout_ms),
        source,
        destination: Destination::Checkout {
            path: checkout.root().to_owned(),
            guard: guard.clone(),
        },
        base,
        gates: settings.pipeline.gates(&plan.gates),
        check_policy,
        author: match request.author {
            Some(author) => author.into(),
            None => Checkout::identity_in(checkout.root()).await?,
        },
        signs_off: settings.pipeline.signs_off(),
        signs: settings.pipeline.signs(),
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
    let repo = server.repos.get(&repo_id).await?;
    let id = spec.source.run_id(&repo_id);
    let intake = Intake { id: id.clone(), spec, plan, sweep, checkout, guard };
    intake.check_against_running(server).await?;
    let mut admission = admit(server, &repo, id, || intake.prepare(server, &repo.mirror)).await?;
    admission.warnings.splice(..0, findings.warnings.iter().map(ToString::to_string));
    Ok(admission)
}

fn listed(findings: &Findings) -> String {
    let mut text = String::new();
    for error in &findings.errors {
        if text.len() > MAX_LISTED_BYTES {
            return text + "\n  and more, which `agbctl validate` or `sweep --dry-run` lists";
        }
        text += &format!("\n  {error}");
    }
    text
}

/// Returns the name by which a [`Comparison`] knows a ticket.
fn name_of(brief: &Brief) -> &String {
    brief.target.as_ref().unwrap_or(&brief.name)
}

fn names<'a>(briefs: impl Iterator<Item = &'a Brief>) -> String {
    listing(&briefs.map(name_of).map(|name| one_line(name, 100)).collect::<Vec<_>>())
}

struct Intake {
    id: RunId,
    spec: RunSpec,
    plan: Plan,
    /// If this is a sweep, the plan has no entries of its own.
    sweep: Option<Sweep>,
    checkout: Checkout,
    guard: TreeGuard,
}

impl Intake {
    /// Refuses to follow a run that is under way with other tickets, because its report would pass
    /// for that of this file's.
    async fn check_against_running(&self, server: &ServerContext) -> Result<()> {
        let Some(running) = server.queries.running_briefs(self.id.clone()).await? else {
            return Ok(());
        };
        let differing = match &self.sweep {
            Some(sweep) => names(running.iter().filter(|old| {
                let new = Sweep::number_of(&old.name).zip(old.target.as_ref());
                let new = new.and_then(|(number, target)| sweep.brief(number, target));
                new.is_none_or(|new| new.fingerprint() != old.fingerprint())
            })),
            None => {
                let known: BTreeSet<_> = running.iter().map(Brief::fingerprint).collect();
                let briefs = self.plan.entries.iter().map(|entry| &entry.brief);
                names(briefs.filter(|new| !known.contains(&new.fingerprint())))
            }
        };
        ensure!(
            differing.is_empty(),
            "a run of this file is under way, and has other text or none for {differing}; let it \
             end, or stop it with `agbctl cancel {}`",
            self.id
        );
        Ok(())
    }

    async fn prepare(&self, server: &ServerContext, mirror: &Mirror) -> Result<PreparedRun> {
        let mut warnings = self.apply_guards().await?;
        let tip = self.checkout.copy_branch(&self.spec.base, mirror).await?;
        self.checkout.supply(mirror, &tip).await?;

        let history = History::read(server, &self.id, mirror, &tip).await?;
        let (tickets, landed) = match &self.sweep {
            Some(sweep) => {
                let (landed, numbers) = history.compare_sweep(sweep).await?;
                (self.tickets(&swept(sweep, &numbers, mirror, &tip).await?), landed)
            }
            None => {
                (self.tickets(&self.plan.entries), history.compare_plan(&self.plan.entries).await?)
            }
        };
        self.refuse_changed(&tickets, &landed)?;
        let merged = tickets.iter().filter_map(|ticket| {
            let commit = landed.merged.get(name_of(&ticket.brief))?.clone();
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
        let briefs = tickets.iter().map(|ticket| &ticket.brief);
        let moved = names(briefs.filter(|brief| landed.from_elsewhere.contains(name_of(brief))));
        if !moved.is_empty() {
            notices.push(format!("merged by the same tickets under another path: {moved}"));
        }
        if let Err(error) =
            layout::declared(&Snapshot::of(mirror, &tip), &mut spec.check_policy).await
        {
            warnings.push(format!("{error:#}"));
        }
        let submission = Submission { delivered, ..Submission::new(spec, tickets) };
        Ok(PreparedRun { submission, notices, warnings })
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

    /// Refuses tickets whose names have landed with other text. Only the owner knows whether such a
    /// ticket is new work, or must not land a second time.
    fn refuse_changed(&self, tickets: &[TicketSpec], landed: &Comparison) -> Result<()> {
        let briefs = tickets.iter().map(|ticket| &ticket.brief);
        let (changed, others): (Vec<_>, Vec<_>) =
            briefs.partition(|brief| landed.changed.contains(name_of(brief)));
        if changed.is_empty() {
            return Ok(());
        }
        let changed = names(changed.into_iter());
        let base = &self.spec.base;
        if self.sweep.is_none() {
            bail!(
                "{base} has other work under the id of {changed}. Give a ticket that is new a new \
                 id. If it is done, undo the edit or take it out of the plan"
            );
        }
        let is_left = |brief: &&Brief| !landed.merged.contains_key(name_of(brief));
        let left = match names(others.into_iter().filter(is_left)).as_str() {
            "" => String::new(),
            left => format!(". To go on with the rest, list just those as `targets`: {left}"),
        };
        bail!(
            "this sweep seems to have merged with another operation for {changed}. Give a new \
             operation a new file and its own first line{left}"
        )
    }

    fn tickets(&self, entries: &[plan::Entry]) -> Vec<TicketSpec> {
        let id = |id: &agb_model::EntryId| TicketId::Entry { run: self.id.clone(), id: id.clone() };
        let ticket = |entry: &plan::Entry| TicketSpec {
            needs: entry.needs.iter().map(id).collect(),
            route: entry.route.clone(),
            ..TicketSpec::new(id(&entry.id), entry.brief.clone())
        };
        // The start of the longest chain goes first, and the plan's own order breaks ties.
        let mut entries: Vec<_> =
            entries.iter().zip(Dependencies::of(entries).chain_lengths()).collect();
        entries.sort_by_key(|(_, length)| Reverse(*length));
        entries.into_iter().map(|(entry, _)| ticket(entry)).collect()
    }
}

async fn swept(
    sweep: &Sweep,
    numbers: &BTreeMap<String, usize>,
    mirror: &Mirror,
    tip: &Commit,
) -> Result<Vec<plan::Entry>> {
    let mut findings = Findings::default();
    let entries = sweep.entries(&mirror.files(tip).await?, numbers, &mut findings);
    ensure!(findings.errors.is_empty(), "the sweep cannot start:{}", listed(&findings));
    Ok(entries)
}
