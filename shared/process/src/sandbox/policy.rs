//! What a job may reach, as the caller states it and with its links resolved.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::{Component, Path, PathBuf};

use super::system;

/// The kernel follows this many links.
const MAX_LINKS: usize = 40;

pub struct SandboxPolicy {
    /// The rule for a path holds for all that is under it. Of two rules, that for the longer path
    /// wins, or else the later one. A path that does not exist is left out.
    pub rules: Vec<(PathBuf, PathAccess)>,
    pub network: Network,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum PathAccess {
    /// Takes a place out of a larger one that a job can see.
    Hidden,
    Read,
    Write,
}

#[derive(Clone, Debug)]
pub enum Network {
    Open,
    /// The network is open, and the job's connections are recorded where the system allows that.
    Watched,
    /// The job reaches only these addresses, and the servers that it starts on loopback itself.
    Only(Vec<AllowedAddress>),
}

/// An address that a job may connect to.
#[derive(Clone, Debug)]
pub struct AllowedAddress {
    pub ip: IpAddr,
    /// `None` stands for every port.
    pub port: Option<u16>,
    /// The name by which the job must be able to find it.
    pub name: Option<String>,
}

impl AllowedAddress {
    pub(super) fn covers(&self, address: SocketAddr) -> bool {
        self.ip == address.ip() && self.port.is_none_or(|port| port == address.port())
    }
}

/// A policy that includes the system, with no link in any path and no rule that changes nothing.
pub(super) struct ResolvedPolicy {
    /// Each rule comes after those for the folders above it.
    pub(super) rules: Vec<(PathBuf, PathAccess)>,
    /// The links that lead to those paths, with their targets.
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
    pub(super) network: Network,
}

impl ResolvedPolicy {
    pub(super) fn access_to(&self, path: &Path) -> PathAccess {
        let rule = self.rules.iter().rfind(|(place, _)| path.starts_with(place));
        rule.map_or(PathAccess::Hidden, |(_, access)| *access)
    }
}

impl SandboxPolicy {
    pub(super) fn resolve(self) -> ResolvedPolicy {
        let followed =
            system::rules().into_iter().chain(self.rules).filter_map(|(path, access)| {
                let mut links = Vec::new();
                Some((follow(&path, &mut links)?, links, access))
            });
        let followed: Vec<_> = followed.collect();
        // An earlier job may have left a link where it could write, to have a rule follow it.
        let is_planted = |link: &Path| {
            let mut writable = followed.iter().filter(|(.., access)| *access == PathAccess::Write);
            writable.any(|(folder, ..)| link.starts_with(folder))
        };

        let mut real =
            ResolvedPolicy { rules: Vec::new(), links: BTreeMap::new(), network: self.network };
        let mut rules = BTreeMap::new();
        for (path, links, access) in &followed {
            if *access == PathAccess::Hidden {
                rules.insert(path.clone(), *access);
            } else if !links.iter().any(|(link, _)| is_planted(link)) {
                rules.insert(path.clone(), *access);
                real.links.extend(links.iter().cloned());
            }
        }
        for (path, access) in rules {
            if real.access_to(&path) != access {
                real.rules.push((path, access));
            }
        }
        real
    }
}

/// Resolves a path as `canonicalize` does, and collects the links on the way.
fn follow(path: &Path, links: &mut Vec<(PathBuf, PathBuf)>) -> Option<PathBuf> {
    let mut real = PathBuf::new();
    for part in path.is_absolute().then(|| path.components())? {
        match part {
            Component::ParentDir => _ = real.pop(),
            part => real.push(part),
        }
        if real.symlink_metadata().ok()?.is_symlink() {
            let target = real.read_link().ok().filter(|_| links.len() < MAX_LINKS)?;
            let next = real.parent()?.join(&target);
            links.push((real, target));
            real = follow(&next, links)?;
        }
    }
    Some(real)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_rule_follows_the_owners_links_but_none_that_a_job_could_have_made() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        ["v1", "keys", "work"].iter().for_each(|name| fs::create_dir(root.join(name)).unwrap());
        symlink("v1", root.join("current")).unwrap();
        symlink("../keys", root.join("work/cache")).unwrap();
        symlink("loop", root.join("loop")).unwrap();
        let rules = [
            ("current", PathAccess::Read),
            ("loop", PathAccess::Read),
            ("work", PathAccess::Write),
            ("work/cache", PathAccess::Read),
        ];
        let rules = rules.map(|(name, access)| (root.join(name), access)).into();
        let real = SandboxPolicy { rules, network: Network::Open }.resolve();
        assert_eq!(real.access_to(&root.join("v1/bin")), PathAccess::Read);
        assert_eq!(real.links[&root.join("current")], Path::new("v1"));
        assert_eq!(real.access_to(&root.join("keys")), PathAccess::Hidden);
    }
}
