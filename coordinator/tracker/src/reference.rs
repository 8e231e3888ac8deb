//! The ways in which a text names an issue: `#12`, `GH-12`, `acme/api#77`, or its URL.

use std::fmt;

use agb_model::RepoName;

use crate::outline::{self, Line};
use crate::pattern;

/// A pattern for any of those forms, to be put in a larger one.
pub(crate) const ANY: &str = r"(?:https?://[^\s/]+(?:/[\w.-]+){2,}/(?:issues|pulls?)/\d+|[\w.-]+/[\w.-]+#\d+|\B#\d+|\b(?i:gh)-\d+)\b";

pattern!(REFERENCE, "{ANY}");
pattern!(
    PAGE,
    r"^https?://(?:www\.)?([^\s/]+)(?:/[\w.-]+)*?/([\w.-]+/[\w.-]+)/(?:issues|pulls?)/(\d+)"
);

/// An issue or a pull request on the project's forge.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    /// The repository, in lower case. It is `None` for the project's own.
    pub repo: Option<RepoName>,
    pub number: u64,
}

impl Reference {
    pub fn local(number: u64) -> Self {
        Self { repo: None, number }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.repo.as_ref().map_or("", RepoName::as_str), self.number)
    }
}

/// Where a project is, so that its own issues are known however they are named.
#[derive(Debug, Clone, Default)]
pub struct Site {
    /// The project's names. There is more than one if it has been renamed.
    names: Vec<RepoName>,
    host: Option<String>,
}

impl Site {
    /// `page` is the URL of any one of its issues.
    pub fn new(name: Option<&RepoName>, page: &str) -> Self {
        let page = PAGE.captures(page);
        let current = page.as_ref().and_then(|page| page[2].parse::<RepoName>().ok());
        Self {
            names: name.into_iter().chain(&current).map(RepoName::lowercase).collect(),
            host: page.map(|page| page[1].to_lowercase()),
        }
    }

    pub fn reference(&self, repo: &RepoName, number: u64) -> Reference {
        Reference { repo: Some(repo.lowercase()).filter(|repo| !self.names.contains(repo)), number }
    }

    /// The issues that the author of `markdown` names, outside quotations and code.
    pub fn named_in(&self, markdown: &str) -> Vec<Reference> {
        let lines: Vec<_> = outline::lines(markdown).iter().map(Line::without_code).collect();
        lines.iter().flat_map(|line| self.references(&line.text, None)).flatten().collect()
    }

    /// The issues that `text` names, if it is written in the repository `within`. An error quotes a
    /// name that cannot be resolved.
    pub(crate) fn references<'t>(
        &self,
        text: &'t str,
        within: Option<&RepoName>,
    ) -> Vec<Result<Reference, &'t str>> {
        let names = REFERENCE.find_iter(text).map(|found| found.as_str());
        names.map(|name| self.resolve(name, within).ok_or(name)).collect()
    }

    fn resolve(&self, name: &str, within: Option<&RepoName>) -> Option<Reference> {
        if let Some(page) = PAGE.captures(name) {
            let is_here = self.host.as_ref().is_none_or(|host| host.eq_ignore_ascii_case(&page[1]));
            let (repo, number) = (page[2].parse().ok()?, page[3].parse().ok()?);
            return is_here.then(|| self.reference(&repo, number));
        }
        let (repo, number) = name.split_once('#').or_else(|| Some(("", name.get(3..)?)))?;
        let number = number.parse().ok()?;
        match repo {
            "" => Some(Reference { repo: within.cloned(), number }),
            repo => Some(self.reference(&repo.parse().ok()?, number)),
        }
    }
}

pub(crate) fn is_in(text: &str) -> bool {
    REFERENCE.is_match(text)
}
