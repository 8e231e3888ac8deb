//! What the manual refers to, which breaks silently when a file moves or something is renamed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use walkdir::WalkDir;

const PAGES_OUTSIDE_DOCS: [&str; 4] =
    ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", "examples/README.md"];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages_in_docs() -> Vec<PathBuf> {
    let files = WalkDir::new(root().join("docs")).into_iter();
    let paths = files.map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "md")).collect()
}

/// Returns the targets of a page's links and images, apart from those that lead to a website.
fn relative_links(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let targets = Parser::new_ext(&text, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url),
        _ => None,
    });
    targets.filter(|target| !target.contains("://")).map(String::from).collect()
}

/// Returns the anchors that GitHub gives to a page's headings.
fn anchors(page: &Path) -> BTreeSet<String> {
    let text = fs::read_to_string(page).unwrap();
    let mut anchors = BTreeSet::new();
    let mut heading = String::new();
    for event in Parser::new(&text) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(words) | Event::Code(words) => heading.push_str(&words),
            Event::End(TagEnd::Heading(_)) => {
                let mut anchor = heading.to_lowercase().replace(' ', "-");
                anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
                anchors.insert(anchor);
            }
            _ => {}
        }
    }
    anchors
}

fn resolves(page: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
    target.exists() && (anchor.is_empty() || anchors(&target).contains(anchor))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let mut pages = pages_in_docs();
    pages.extend(PAGES_OUTSIDE_DOCS.map(|name| root().join(name)));

    let mut broken = Vec::new();
    for page in &pages {
        for link in relative_links(page) {
            if !resolves(page, &link) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "these links are broken:\n{}", broken.join("\n"));
}

#[test]
fn the_index_lists_every_page() {
    let index = root().join("docs/README.md");
    let links = relative_links(&index);
    let listed: BTreeSet<_> = links.iter().map(|link| index.with_file_name(link)).collect();

    let mut missing = pages_in_docs();
    missing.retain(|page| *page != index && !listed.contains(page));
    assert!(missing.is_empty(), "docs/README.md does not list {missing:?}");
}

#[test]
fn every_promise_of_the_readme_names_tests_that_exist() {
    let read = |path: &Path| fs::read_to_string(root().join(path)).unwrap();
    let readme = read(Path::new("README.md"));
    let promises = readme.lines().filter_map(|line| line.strip_prefix("- **")?.split_once(".**"));
    let promises: Vec<_> = promises.map(|(promise, _)| promise).collect();

    let page = read(Path::new("docs/internals/testing.md"));
    let table = page.split_once("| Promise | Tests |").unwrap().1.lines().skip(2);
    let rows: Vec<_> = table.map_while(|row| row.strip_prefix("| ")?.split_once(" | ")).collect();
    assert_eq!(rows.iter().map(|(promise, _)| *promise).collect::<Vec<_>>(), promises);

    let folders = ["tests", "coordinator/core/src/tests"].map(|folder| root().join(folder));
    let files = folders.iter().flat_map(WalkDir::new).map(|entry| entry.unwrap().into_path());
    let sources = files.filter(|path| path.extension().is_some_and(|ending| ending == "rs"));
    let code: String = sources.map(|path| read(&path)).collect();
    for name in rows.iter().flat_map(|(_, tests)| tests.split('`').skip(1).step_by(2)) {
        assert!(code.contains(&format!("#[test]\nfn {name}()")), "there is no test {name}");
    }
}
