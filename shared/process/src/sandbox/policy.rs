//! What a job may reach, as the caller states it and with its links resolved.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::{Component, Path, PathBuf};

use super::system;

/// The kernel follows this many links.
const MAX_LINKS: usize = 40;

pub struct Walls {
    /// The rule for a path holds for all that is under it. Of two rules, that for the longer path
    /// wins, or else the later one. A path that does not exist is left out.
    pub rules: Vec<(PathBuf, Reach)>,
    pub network: Network,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Reach {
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
    Only(Vec<Outlet>),
}

/// An address that a job may connect to.
#[derive(Clone, Debug)]
pub struct Outlet {
    pub ip: IpAddr,
    /// `None` stands for every port.
    pub port: Option<u16>,
    /// The name by which the job must be able to find it.
    pub name: Option<String>,
}

impl Outlet {
    pub(super) fn leads_to(&self, address: SocketAddr) -> bool {
        self.ip == address.ip() && self.port.is_none_or(|port| port == address.port())
    }
}

/// A policy that includes the system, with no link in any path and no rule that changes nothing.
pub(super) struct RealWalls {
    /// Each rule comes after those for the folders above it.
    pub(super) rules: Vec<(PathBuf, Reach)>,
    /// The links that lead to those paths, with their targets.
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
    pub(super) network: Network,
}

impl RealWalls {
    pub(super) fn reach_of(&self, path: &Path) -> Reach {
        let rule = self.rules.iter().rfind(|(place, _)| path.starts_with(place));
        rule.map_or(Reach::Hidden, |(_, reach)| *reach)
    }
}

impl Walls {
    pub(super) fn resolve(self) -> RealWalls {
        let followed = system::rules().into_iter().chain(self.rules).filter_map(|(path, reach)| {
            let mut links = Vec::new();
            Some((follow(&path, &mut links)?, links, reach))
        });
        let followed: Vec<_> = followed.collect();
        // An earlier job may have left a link where it could write, to have a rule follow it.
        let is_planted = |link: &Path| {
            let mut writable = followed.iter().filter(|(.., reach)| *reach == Reach::Write);
            writable.any(|(folder, ..)| link.starts_with(folder))
        };

        let mut real =
            RealWalls { rules: Vec::new(), links: BTreeMap::new(), network: self.network };
        let mut rules = BTreeMap::new();
        for (path, links, reach) in &followed {
            if *reach == Reach::Hidden {
                rules.insert(path.clone(), *reach);
            } else if !links.iter().any(|(link, _)| is_planted(link)) {
                rules.insert(path.clone(), *reach);
                real.links.extend(links.iter().cloned());
            }
        }
        for (path, reach) in rules {
            if real.reach_of(&path) != reach {
                real.rules.push((path, reach));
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
            ("current", Reach::Read),
            ("loop", Reach::Read),
            ("work", Reach::Write),
            ("work/cache", Reach::Read),
        ];
        let rules = rules.map(|(name, reach)| (root.join(name), reach)).into();
        let real = Walls { rules, network: Network::Open }.resolve();
        assert_eq!(real.reach_of(&root.join("v1/bin")), Reach::Read);
        assert_eq!(real.links[&root.join("current")], Path::new("v1"));
        assert_eq!(real.reach_of(&root.join("keys")), Reach::Hidden);
    }
}
