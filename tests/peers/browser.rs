//! Headless Chromium, driven by Playwright. `browser.mjs` has the helpers that a script may use.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::provided;
use crate::support::find_tool;

pub(crate) struct Browser {
    node: Child,
    answers: BufReader<ChildStdout>,
    _home: TempDir,
}

impl Browser {
    pub(crate) fn open(url: &str) -> Self {
        // Chromium loses its storage in a folder with a name like a `Machine`'s.
        let home = tempfile::tempdir().unwrap();
        let mut node = Command::new(find_tool("node"));
        node.env_clear().env("HOME", home.path()).env("TMPDIR", home.path());
        node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/browser.mjs"));
        node.args(
            ["AGB_TEST_PAGE_TOOLS", "AGB_TEST_CHROMIUM", "AGB_TEST_SCREENSHOTS"].map(provided),
        );
        // Debian starts Chromium with a shell script.
        node.env("PATH", "/usr/bin:/bin");
        let mut node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(node.stdout.take().unwrap());
        let mut browser = Self { node, answers, _home: home };
        browser.run(&format!("await page.goto('{url}')"));
        browser
    }

    /// Opens `url` at the width of a phone.
    pub(crate) fn on_phone(url: &str) -> Self {
        let mut browser = Self::open(url);
        browser.run("await page.setViewportSize({ width: 390, height: 800 })");
        browser
    }

    /// Fails on any error in the script or on the page, and on a request to another host.
    #[track_caller]
    pub(crate) fn run(&mut self, script: &str) -> Value {
        writeln!(self.node.stdin.as_ref().unwrap(), "{}", json!(script)).unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        let mut answer: Value = serde_json::from_str(&line).unwrap();
        assert!(answer["faults"] == json!([]), "{:#}", answer["faults"]);
        answer["value"].take()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(self.node.stdin.take());
        _ = self.node.wait();
    }
}
