//! What a repository shows of the way in which its commits and pull requests are written.

use agb_model::Commit;
use agb_model::text::excerpt;
use anyhow::Result;

use super::Mirror;
use super::history::lossy;

const MAX_TEMPLATE_BYTES: usize = 8 << 10;
/// Where the forges look for a pull request's template. They ignore the letter case of its name.
const TEMPLATE_FOLDERS: [&str; 5] = [".forgejo", ".gitea", ".github", "", "docs"];
const TEMPLATE_NAMES: [&str; 3] =
    ["pull_request_template.md", "pull_request_template.txt", "pull_request_template"];

impl Mirror {
    /// The subjects of the last `count` commits up to `tip`, newest first, without merges and without
    /// the commits of bots.
    pub async fn recent_subjects(&self, tip: &Commit, count: usize) -> Result<Vec<String>> {
        let limit = format!("--max-count={}", count * 5);
        let options =
            ["--no-show-signature", "--encoding=UTF-8", "--no-merges", "--format=%an%x00%s"];
        let log = self.git("log").args(options).args([&limit, tip.as_str()]).text().await?;
        let commits = log.lines().filter_map(|line| line.split_once('\0'));
        let by_people = commits.filter(|(author, _)| !author.ends_with("[bot]"));
        Ok(by_people.take(count).map(|(_, subject)| subject.to_owned()).collect())
    }

    pub async fn pull_template(&self, commit: &Commit) -> Result<Option<String>> {
        self.with_commit(commit, |repo, commit| {
            let root = commit.tree()?;
            let folder = |name: &str| match name {
                "" => Some(root.clone()),
                name => repo.find_tree(root.get_name(name)?.id()).ok(),
            };
            for folder in TEMPLATE_FOLDERS.into_iter().filter_map(folder) {
                for entry in &folder {
                    if TEMPLATE_NAMES.contains(&&*lossy(entry.name_bytes()).to_lowercase())
                        && let Ok(file) = repo.find_blob(entry.id())
                    {
                        let text = lossy(file.content()).replace("\r\n", "\n");
                        return Ok(Some(excerpt(
                            text.trim_start_matches('\u{feff}'),
                            MAX_TEMPLATE_BYTES,
                        )));
                    }
                }
            }
            Ok(None)
        })
        .await
    }
}
