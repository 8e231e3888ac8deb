//! Which project an operator means: one that is named, the one whose checkout they are in, or the
//! only one there is.

use agb_model::RepoName;
use agb_model::settings::{ProjectEntry, Settings};
use agb_model::text::listing;
use anyhow::{Result, bail, ensure};

/// Returns a project's repository and settings. A project on github.com needs no entry in the
/// settings.
pub fn find(
    settings: &Settings,
    named: Option<&str>,
    origin_url: Option<&str>,
) -> Result<(RepoName, ProjectEntry)> {
    let origin = origin_url.and_then(Origin::of).map(|origin| (origin.host, origin.repo));
    let wanted = named.or(origin.as_ref().map(|(_, repo)| repo.as_str()));
    let known = settings
        .projects
        .iter()
        .filter_map(|(name, entry)| Some((name, entry.repo.as_ref()?, entry)));
    let matching = known.filter(|(name, repo, _)| {
        let spellings = [name.as_str(), repo.as_str(), repo.name()];
        wanted.is_none_or(|wanted| {
            spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(wanted))
        })
    });
    let unlisted = |repo| Ok((repo, ProjectEntry::default()));
    match (&matching.collect::<Vec<_>>()[..], named, origin.clone()) {
        ([(_, repo, entry)], ..) => Ok(((*repo).clone(), (*entry).clone())),
        ([], Some(named), origin) => match (named.parse::<RepoName>(), origin) {
            (Ok(repo), _) => unlisted(repo),
            (Err(_), Some((host, repo))) if host == "github.com" && repo.name() == named => {
                unlisted(repo)
            }
            (Err(_), _) => {
                bail!("agb.toml has no project {named:?}; name a repository as OWNER/NAME")
            }
        },
        ([], None, Some((host, repo))) if host == "github.com" => unlisted(repo),
        ([], None, Some((host, repo))) => {
            bail!("{repo} is on {host}, and is not in agb.toml; `agbctl project add` puts it there")
        }
        ([], None, None) => {
            bail!("which project? Run this in its checkout, or give --repo OWNER/NAME")
        }
        (several, ..) => {
            let names: Vec<_> = several.iter().map(|(name, ..)| name).collect();
            bail!("which project? Give --repo with one of {}", listing(&names))
        }
    }
}

/// Returns the named project from the settings, or all of them if none is named.
pub(crate) fn listed(
    settings: &Settings,
    named: Option<&str>,
) -> Result<Vec<(RepoName, ProjectEntry)>> {
    let Some(named) = named else {
        let all = settings.projects.values();
        return Ok(all.filter_map(|entry| Some((entry.repo.clone()?, entry.clone()))).collect());
    };
    let (repo, entry) = find(settings, Some(named), None)?;
    ensure!(entry.repo.is_some(), "agb.toml has no project {named:?}");
    Ok(vec![(repo, entry)])
}

/// Where a git remote is.
#[derive(Debug, PartialEq)]
pub struct Origin {
    pub host: String,
    pub repo: RepoName,
    /// The address of its forge's pages, as far as the remote tells it.
    pub site: String,
}

impl Origin {
    pub fn on_github(repo: RepoName) -> Self {
        Self { host: "github.com".to_owned(), repo, site: "https://github.com".to_owned() }
    }

    /// Reads a remote's URL, in either of git's forms.
    pub fn of(remote: &str) -> Option<Self> {
        let url = if remote.contains("://") {
            remote.to_owned()
        } else {
            format!("ssh://{}", remote.replacen(':', "/", 1))
        };
        let url = url::Url::parse(&url).ok()?;
        let mut parts = url.path().trim_end_matches('/').trim_end_matches(".git").rsplitn(3, '/');
        let name = parts.next()?;
        let owner = parts.next()?;
        let host =
            url.host_str().filter(|host| host.contains(char::is_alphanumeric))?.to_lowercase();
        let site = match url.scheme() {
            "http" | "https" => {
                url.origin().ascii_serialization() + parts.next().unwrap_or_default()
            }
            _ => format!("https://{host}"),
        };
        Some(Self { host, repo: format!("{owner}/{name}").parse().ok()?, site })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO: &str = "[projects.store]\nrepo = 'acme/shop'\n[projects.api]\nrepo = 'acme/api'";

    fn found(settings: &str, named: Option<&str>, origin: Option<&str>) -> String {
        let found = find(&Settings::parse(settings).unwrap(), named, origin);
        found.map_or_else(|error| error.to_string(), |(repo, _)| repo.into())
    }

    #[test]
    fn a_checkout_of_github_needs_no_settings() {
        for origin in [
            "git@github.com:acme/shop.git",
            "https://github.com/acme/shop/",
            "https://me:secret@GitHub.com/acme/shop.git",
            "ssh://git@github.com:22/acme/shop.git",
        ] {
            assert_eq!(found("", None, Some(origin)), "acme/shop", "{origin}");
        }
    }

    #[test]
    fn a_site_keeps_its_port_and_its_folder_and_never_a_password() {
        for (remote, site) in [
            ("http://me:secret@git.lan:3000/gitea/acme/shop.git", "http://git.lan:3000/gitea"),
            ("ssh://git@git.lan:2222/acme/shop", "https://git.lan"),
        ] {
            assert_eq!(Origin::of(remote).unwrap().site, site);
        }
    }

    #[test]
    fn a_name_outranks_the_checkout() {
        for named in ["store", "shop", "Acme/Shop"] {
            assert_eq!(found(TWO, Some(named), Some("git@example.org:acme/api")), "acme/shop");
        }
    }

    #[test]
    fn no_other_project_is_guessed() {
        assert!(found(TWO, None, None).ends_with("one of api, store"));
        assert!(found(TWO, None, Some("git@example.org:acme/web")).contains("project add"));
        assert!(found("", None, Some("../acme/shop")).starts_with("which project?"));
    }
}
