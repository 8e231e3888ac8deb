//! Includes whose syntax is given by a template, such as `@use "<path>"`.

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
        let with_any_spacing = |text: &str| {
            let parts: Vec<_> = text.split(' ').map(regex::escape).collect();
            parts.join(r"[ \t]+")
        };
        let path = if after.is_empty() { r"([^\s;,]+)" } else { "(.+?)" };
        let pattern =
            Regex::new(&format!("{}{path}{}", with_any_spacing(before), with_any_spacing(after)))
                .ok()?;
        (!after.contains("<path>")).then_some(Self { keyword, pattern, is_rooted })
    }

    /// Returns a word that every line with an include contains.
    pub(crate) fn keyword(&self) -> &str {
        &self.keyword
    }

    /// Returns a pair of a source file and an included file for each include.
    pub(crate) fn edges<'a>(
        &self,
        files: &BTreeSet<String>,
        sources: &'a BTreeMap<String, String>,
    ) -> Vec<(&'a str, String)> {
        let mut edges = Vec::new();
        for (source, text) in sources {
            let folder = if self.is_rooted { "" } else { folder_of(source) };
            let named = self
                .pattern
                .captures_iter(text)
                .filter_map(|captures| resolve(folder, &captures[1]));
            let included = named.flat_map(|path| files_named_by(path, files));
            edges.extend(included.map(|file| (source.as_str(), file)));
        }
        edges
    }
}

/// Returns the files that an include of `path` may refer to. Many languages let an include leave
/// out the extension, a partial's `_`, or a folder's `index`.
fn files_named_by(path: String, files: &BTreeSet<String>) -> Vec<String> {
    if files.contains(&path) {
        return vec![path];
    }
    let name_at = path.rfind('/').map_or(0, |slash| slash + 1);
    let partial = format!("{}_{}", &path[..name_at], &path[name_at..]);
    let stems = [path.clone(), partial.clone(), format!("{path}/index"), format!("{path}/_index")];
    let with_extension = stems.into_iter().flat_map(|stem| {
        let start = stem + ".";
        let near = files.range(start.clone()..);
        near.map_while(move |file| Some((file, file.strip_prefix(&start)?)))
    });
    let found = with_extension
        .filter(|(_, extension)| !extension.contains(['.', '/']))
        .map(|(file, _)| file);
    // The path itself counts too, because a ticket may be about to create that file.
    found.chain(files.get(&partial)).cloned().chain([path]).collect()
}
