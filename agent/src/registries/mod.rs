//! Package registries: which ones a project has, how a job finds them, and who gets their credentials.
//!
//! A job cannot read the owner's settings, so it gets files made from them that hold only what is
//! listed in [`tools`]. Credentials are added for set-up alone, and only those that the project
//! names in `secrets`. No registry is named here: they are read from the owner's settings and the
//! base's, and found by [`probe`].

mod addresses;
mod declared;
mod filter;
mod format;
mod hint;
mod owner;
mod probe;
mod scrub;
mod secrets;
mod tools;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use agb_git::Mirror;
use agb_model::text::{digest, one_line};
use agb_model::{Commit, Failure, Host, Task};

pub(crate) use self::declared::Declared;
use self::filter::RegistryInfo;
use self::owner::OwnersSettings;
use self::scrub::Scrubber;
use self::secrets::NamedSecrets;
use self::tools::GIT_CREDENTIALS;
use crate::coding_cli;
use crate::confinement::{JobKind, locate, owners_home};
use crate::fault::Result;
use crate::job::shell::Shell;
use crate::patterns::matches_wildcards;

type Env = BTreeMap<OsString, OsString>;

/// The file in a mirror that says which set-up has last passed on the base.
const SEEN: &str = "agb-base-set-up";

/// What one job is given so that its package managers work.
pub(crate) struct RegistryAccess {
    /// Files for the job's home, each with its path relative to the home.
    pub(crate) files: Vec<(PathBuf, Vec<u8>)>,
    /// The certificates, programs and folders of packages that the job may read.
    pub(crate) readable: Vec<PathBuf>,
    /// The files and folders of credentials that it may read.
    pub(crate) granted: Vec<PathBuf>,
    pub(crate) hosts: BTreeSet<Host>,
    proxy_variables: BTreeSet<&'static str>,
    /// The tokens and passwords that it is granted.
    values: BTreeSet<String>,
    since: SystemTime,
}

impl RegistryAccess {
    /// Works out what a job gets, and corrects its variables. `is_asked_for` tells which variables
    /// the owner has passed on by name. A job that `is_unsandboxed` reads the owner's own files.
    pub(crate) fn gather(
        env: &mut Env,
        kind: JobKind,
        shell: Option<Shell<'_>>,
        is_unsandboxed: bool,
        is_asked_for: impl Fn(&str) -> bool,
    ) -> Self {
        let entries = shell.map_or(&[][..], |shell| &shell.task.check_policy.secrets);
        let named = if matches!(kind, JobKind::SetUp { .. }) {
            NamedSecrets::of(entries)
        } else {
            NamedSecrets::default()
        };
        // A provider keeps the variables that hold its login, even if set-up is to have them too.
        let logins = coding_cli::gather(|cli| cli.environment.vendor).join(" ") + " OPENROUTER_*";
        let is_login = |name: &str| kind == JobKind::Provider && matches_wildcards(name, &logins);
        entries
            .iter()
            .filter(|name| !is_login(name))
            .for_each(|name| _ = env.remove(OsStr::new(name)));

        let OwnersSettings { mut files, mut found, .. } = OwnersSettings::read(&named);
        if !is_unsandboxed {
            let stays = |name: &str| {
                is_asked_for(name) && !entries.iter().any(|entry| entry.eq_ignore_ascii_case(name))
            };
            variables::filter(env, stays, &mut found);
        }
        if let Some(declared) = shell.and_then(|shell| shell.assignment.declared.get()) {
            add_declared(env, &mut found, &declared.found);
        }
        if !is_unsandboxed {
            adopt_proxy(env, &found);
            grant_files(env, &named, &mut files);
        }
        env.extend(named.variables.iter().map(|(name, value)| (name.into(), value.into())));
        let values: BTreeSet<_> = named.values().into_iter().chain(found.granted).collect();
        if let Some(shell) = shell {
            shell.assignment.secrets.learn(values.iter().cloned());
        }

        // A setting that named `/` or the owner's home would open all of it.
        let home = owners_home().unwrap_or_default();
        let is_narrow =
            |place: &PathBuf| place.canonicalize().is_ok_and(|real| !home.starts_with(real));
        Self {
            files,
            readable: found.readable.into_iter().filter(is_narrow).collect(),
            granted: named.places.into_iter().map(|(place, _)| place).collect(),
            hosts: found.hosts,
            proxy_variables: found.proxy_variables,
            values,
            since: SystemTime::now() - crate::disk::guard::CLOCK_TICK,
        }
    }

    /// Makes the job's own proxy override any that a file of settings names.
    pub(crate) fn override_proxies(&self, env: &mut Env) {
        if let Some(own) = env.get(OsStr::new("HTTPS_PROXY")).cloned() {
            env.extend(self.proxy_variables.iter().map(|name| (name.into(), own.clone())));
        }
    }

    /// Takes the credentials that the job was granted out of what it has written.
    pub(crate) fn scrub<'a>(
        &self,
        mut own: impl Iterator<Item = &'a Path>,
        caches: Option<&Path>,
    ) -> io::Result<()> {
        if self.values.is_empty() {
            return Ok(());
        }
        let scrubber = Scrubber::new(&self.values, self.since);
        own.try_for_each(|folder| scrubber.scrub(folder, false))?;
        caches.map_or(Ok(()), |caches| scrubber.scrub(caches, true))
    }
}

/// RubyGems installs beside Ruby or into the owner's home, where a job can only read. With this it
/// installs into the project's caches, and still finds the gems that the owner has.
pub(crate) fn give_gem_home(env: &mut Env, home: &Path) {
    if which::which("ruby").is_ok() {
        let owners =
            ["GEM_HOME", "GEM_PATH"].into_iter().filter_map(|name| env.get(OsStr::new(name)));
        // A separator at the end stands for the usual folders.
        let path: OsString = owners.flat_map(|list| [list, OsStr::new(":")]).collect();
        env.extend((!path.is_empty()).then(|| ("GEM_PATH".into(), path)));
        env.insert("GEM_HOME".into(), home.join(".cache/gem-home").into());
    }
}

fn add_declared(env: &mut Env, found: &mut RegistryInfo, declared: &RegistryInfo) {
    found.hosts.extend(declared.hosts.iter().cloned());
    found.proxy = found.proxy.take().or(declared.proxy.clone());
    found.proxy_variables.extend(&declared.proxy_variables);
    for name in
        declared.address_variables.iter().filter(|name| !addresses::may_hold_credential(name))
    {
        let value = addresses::without_credentials(&std::env::var(name).unwrap_or_default());
        if !addresses::hosts_in(&value).is_empty() {
            env.entry(name.into()).or_insert(value.into());
        }
    }
    declared.needed_variables.iter().for_each(|name| _ = env.entry(name.into()).or_default());
}

/// Uses a proxy from a package manager's settings as the owner's proxy, unless their variables name
/// one.
fn adopt_proxy(env: &mut Env, found: &RegistryInfo) {
    let has = |env: &Env, names: &str| {
        env.iter().any(|(name, value)| {
            matches_wildcards(&name.to_string_lossy().to_uppercase(), names) && !value.is_empty()
        })
    };
    let Some(proxy) =
        found.proxy.as_ref().filter(|_| !has(env, "ALL_PROXY HTTP_PROXY HTTPS_PROXY"))
    else {
        return;
    };
    env.insert("ALL_PROXY".into(), proxy.into());
    if let Some(exempt) = found.no_proxy.as_ref().filter(|_| !has(env, "NO_PROXY")) {
        env.insert("NO_PROXY".into(), exempt.into());
    }
}

/// Puts each named file where it is in the owner's home, unless it has its place already.
fn grant_files(env: &mut Env, named: &NamedSecrets, files: &mut Vec<(PathBuf, Vec<u8>)>) {
    for (place, _) in &named.places {
        let homes =
            [("$XDG_CONFIG_HOME", ".config"), ("$XDG_DATA_HOME", ".local/share"), ("$HOME", "")];
        let name = homes.iter().find_map(|(home, usual)| {
            Some(Path::new(usual).join(place.strip_prefix(locate(home)?).ok()?))
        });
        let is_settings = tools::ALL
            .iter()
            .flat_map(|settings| settings.owners)
            .any(|places| owner::find(places).as_ref() == Some(place));
        files.extend(name.filter(|_| !is_settings && place.is_file()).zip(owner::read(place).ok()));
    }
    if owner::find(GIT_CREDENTIALS).is_some_and(|file| named.has_file(&file)) {
        let helper = [
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "credential.helper"),
            ("GIT_CONFIG_VALUE_0", "store"),
        ];
        env.extend(helper.map(|(name, value)| (name.into(), value.into())));
    }
}

/// Reads what `base` says of registries, and logs what this machine lacks. Call this before a
/// task's first job.
pub(crate) async fn read_declared(shell: &Shell<'_>, base: &Commit) -> Result<()> {
    let read = async || {
        let problems = OwnersSettings::read(&NamedSecrets::default()).problems;
        problems
            .into_iter()
            .chain(missing(shell))
            .for_each(|problem| shell.assignment.log_note(problem));
        Declared::read(shell.worktree.mirror(), base).await
    };
    Ok(shell.assignment.declared.get_or_try_init(read).await.map(drop)?)
}

fn missing(shell: &Shell<'_>) -> Option<String> {
    let missing = NamedSecrets::of(&shell.task.check_policy.secrets).missing.join(" and ");
    (!missing.is_empty())
        .then(|| format!("`secrets` names {missing}, which {} does not have", shell.agent.name))
}

/// Returns whether the set-up of `task` has passed on a base on this machine, and so shown its
/// hosts.
pub(crate) fn has_seen_base(mirror: &Mirror, task: &Task) -> bool {
    fs::read_to_string(mirror.path().join(SEEN)).is_ok_and(|seen| seen == digest_of_set_up(task))
}

fn digest_of_set_up(task: &Task) -> String {
    digest(&task.set_up.iter().map(|step| step.command.as_str()).collect::<Vec<_>>())
}

/// Learns the registries of a worktree in which the base has been set up. Returns whether anything
/// has run in it.
pub(crate) async fn probe(shell: &Shell<'_>) -> Result<bool> {
    if !has_seen_base(shell.worktree.mirror(), shell.task) {
        fs::write(shell.worktree.mirror().path().join(SEEN), digest_of_set_up(shell.task))?;
    }
    let is_closed = shell.agent.sandbox()?.is_some() && !shell.task.check_policy.has_open_network;
    let Some(declared) = shell.assignment.declared.get().filter(|_| is_closed) else {
        return Ok(false);
    };
    let mut hosts = owners_registries().hosts;
    hosts.extend(declared.found.hosts.iter().cloned());
    probe::run_due(shell, &declared.manifests, &hosts).await
}

/// Adds a hint to a failure of set-up, if it failed for lack of a credential.
pub(crate) fn explain(shell: &Shell<'_>, failure: Failure) -> Failure {
    // The sandbox's proxy answers 403 too.
    let refused = shell.assignment.progress().refused_hosts;
    let is_sandbox = refused
        .iter()
        .filter_map(|host| host.parse::<Host>().ok())
        .any(|host| failure.evidence.contains(host.name()));
    let hint = missing(shell).or_else(|| {
        let mut known = owners_registries();
        if let Some(declared) = shell.assignment.declared.get() {
            known.credentials.extend(declared.found.credentials.iter().cloned());
            known.hosts.extend(declared.found.hosts.iter().cloned());
            known.indexes.extend(declared.found.indexes.iter().cloned());
        }
        let output = format!("{}\n{}", failure.summary, failure.evidence);
        hint::hint(&output, &shell.task.check_policy.secrets, &known).filter(|_| !is_sandbox)
    });
    match hint {
        Some(hint) => {
            Failure { summary: format!("{}; {hint}", one_line(&failure.summary, 200)), ..failure }
        }
        None => failure,
    }
}

/// Adds the same hint to a gate's failure. Cargo and Go fetch in the gate itself, unless `secrets`
/// gives them a set-up.
pub(crate) fn explain_gate(shell: &Shell<'_>, failure: Failure) -> Failure {
    let is_refused =
        shell.task.check_policy.secrets.is_empty() && hint::is_refusal_in_gate(&failure.evidence);
    if is_refused { explain(shell, failure) } else { failure }
}

/// Reads the registries and credentials from the owner's files and variables.
fn owners_registries() -> RegistryInfo {
    let mut found = OwnersSettings::read(&NamedSecrets::default()).found;
    variables::filter(&mut Env::new(), |_| false, &mut found);
    found
}
