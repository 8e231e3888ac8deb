//! Landlock, by which a process with no privilege gives up its access to files.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

use crate::sandbox::PathAccess;
use crate::sandbox::policy::ResolvedPolicy;
use crate::sandbox::system::entries;

/// The first version that lets a file move between folders.
const OLDEST: ABI = ABI::V2;
const NEWEST: ABI = ABI::V9;

const DEVICES: [&str; 9] =
    ["full", "null", "ptmx", "pts", "random", "shm", "tty", "urandom", "zero"];

/// Access to a path and all that is under it.
pub(super) type Grant = (OsString, PathAccess);

pub(super) fn grants(policy: &ResolvedPolicy) -> Vec<Grant> {
    let devices = DEVICES.iter().map(|name| (format!("/dev/{name}").into(), PathAccess::Write));
    let mut grants: Vec<Grant> = devices.chain([("/proc".into(), PathAccess::Read)]).collect();
    for (path, access) in policy.rules.iter().filter(|(_, access)| *access != PathAccess::Hidden) {
        grant_around(path, *access, policy, &mut grants);
    }
    grants
}

/// Landlock cannot take back a part of what it has granted. So a folder with a stricter rule
/// somewhere inside is granted entry by entry.
fn grant_around(path: &Path, access: PathAccess, policy: &ResolvedPolicy, grants: &mut Vec<Grant>) {
    let mut inner = policy.rules.iter().filter(|(other, _)| other.starts_with(path));
    if inner.all(|(_, other)| *other == access || *other == PathAccess::Write) {
        return grants.push((path.into(), access));
    }
    let has_own_rule = |entry: &Path| policy.rules.iter().any(|(other, _)| other == entry);
    for entry in entries(path).filter(|entry| !entry.is_symlink() && !has_own_rule(entry)) {
        grant_around(&entry, access, policy, grants);
    }
}

/// Confines the calling thread, and all that it goes on to start.
pub(super) fn restrict(grants: &[Grant]) -> io::Result<()> {
    let paths = |wanted| grants.iter().filter(move |grant| grant.1 == wanted).map(|grant| &grant.0);
    let enforce = || {
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(OLDEST))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::from_all(NEWEST))?
            .scope(Scope::from_all(NEWEST))?
            .create()?
            .add_rules(path_beneath_rules(paths(PathAccess::Read), AccessFs::from_read(NEWEST)))?
            .add_rules(path_beneath_rules(paths(PathAccess::Write), AccessFs::from_all(NEWEST)))?
            .restrict_self()
    };
    enforce().map_err(|error| match error {
        RulesetError::HandleAccesses(_) => io::Error::other("this kernel does not offer it"),
        error => io::Error::other(error),
    })?;
    let none = CapabilitySet::empty();
    Ok(set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?)
}

/// A job that shares the machine's network would reach its abstract sockets, such as X11's, which
/// no mount hides. This bars them, on a kernel that can.
pub(super) fn bar_abstract_sockets() -> io::Result<()> {
    let enforce = || Ruleset::default().scope(Scope::AbstractUnixSocket)?.create()?.restrict_self();
    enforce().map(drop).map_err(io::Error::other)
}
