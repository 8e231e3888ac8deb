//! Includes that are written after a template, such as `@use "<path>"`.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use crate::{folder_of, resolve};

#[derive(Debug, Clone)]
pub struct Directive {
    keyword: String,
    pattern: Regex,
    /// Whether its paths start at the repository's root, and not at the including file.
    is_rooted: bool,
}

impl Directive {
    pub(crate) fn new(template: &str, is_rooted: bool) -> Option<Self> {
        let (before, after) = template.trim().split_once("<path>")?;
        let keyword = before.split_whitespace().max_by_key(|word| word.len())?.to_owned();
        let loose = |text: &str| {
            let parts: Vec<_> = text.split(' ').map(regex::escape).collect();
            parts.join(r"[ \t]+")
        };
        let path = if after.is_empty() { r"([^\s;,]+)" } else { "(.+?)" };
        let pattern = Regex::new(&format!("{}{path}{}", loose(before), loose(after))).ok()?;
        (!after.contains("<path>")).then_some(Self { keyword, pattern, is_rooted })
    }

    /// Every line with an include has this in it.
    pub(crate) fn keyword(&self) -> &str {
        &self.keyword
    }

    /// Each source, with each file that it includes.
    pub(crate) fn edges<'a>(
        &self,
        files: &BTreeSet<String>,
        sources: &'a BTreeMap<String, String>,
    ) -> Vec<(&'a str, String)> {
        let mut edges = Vec::new();
        for (source, text) in sources {
            let folder = if self.is_rooted { "" } else { folder_of(source) };
            let named = self.pattern.captures_iter(text).filter_map(|it| resolve(folder, &it[1]));
            let included = named.flat_map(|path| meant_by(path, files));
            edges.extend(included.map(|file| (source.as_str(), file)));
        }
        edges
    }
}

/// Many languages let an include leave out the ending, a partial's `_`, or a folder's `index`.
fn meant_by(path: String, files: &BTreeSet<String>) -> Vec<String> {
    if files.contains(&path) {
        return vec![path];
    }
    let name_at = path.rfind('/').map_or(0, |slash| slash + 1);
    let partial = format!("{}_{}", &path[..name_at], &path[name_at..]);
    let stems = [path.clone(), partial.clone(), format!("{path}/index"), format!("{path}/_index")];
    let with_ending = stems.into_iter().flat_map(|stem| {
        let start = stem + ".";
        let near = files.range(start.clone()..);
        near.map_while(move |file| Some((file, file.strip_prefix(&start)?)))
    });
    let found = with_ending.filter(|(_, ending)| !ending.contains(['.', '/'])).map(|(it, _)| it);
    // A ticket may be about to make the file.
    found.chain(files.get(&partial)).cloned().chain([path]).collect()
}
