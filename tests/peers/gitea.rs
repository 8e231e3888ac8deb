//! A real Gitea for one test: its own folder, port and admin user, all gone when it is dropped.
//!
//! Every `repo` argument is a bare name; the owner is always `bot`.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Machine, Repo, reserved_address};
use ureq::http::{Request, StatusCode};

const USER: &str = "bot";
/// Only a test that is going to fail waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Gitea {
    server: Child,
    home: TempDir,
    url: String,
    token: String,
    http: ureq::Agent,
}

impl Gitea {
    /// Returns once the server answers.
    pub(crate) fn start() -> Gitea {
        let home = TempDir::with_prefix("agb-gitea-").expect("a folder for Gitea");
        let port = reserved_address().port();
        fs::write(home.path().join("app.ini"), settings(home.path(), port)).expect("app.ini");

        let admin = |line: &str| output(gitea(home.path()).args(line.split(' ')));
        admin("migrate");
        admin(&format!(
            "admin user create --username {USER} --email {USER}@example.invalid --admin \
             --random-password --must-change-password=false"
        ));
        let token = make_token(home.path(), "all");

        let log = File::create(home.path().join("web.log")).expect("Gitea's log");
        let server = gitea(home.path())
            .arg("web")
            .stderr(log.try_clone().expect("Gitea's log"))
            .stdout(log)
            .spawn()
            .expect("Gitea starts");
        let http = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .timeout_global(Some(PATIENCE))
            .build()
            .into();

        let mut gitea =
            Gitea { server, home, url: format!("http://127.0.0.1:{port}"), token, http };
        wait_until("Gitea answers", || gitea.is_up());
        gitea
    }

    pub(crate) fn api_url(&self) -> String {
        format!("{}/api/v1", self.url)
    }

    pub(crate) fn port(&self) -> &str {
        self.url.rsplit(':').next().unwrap()
    }

    pub(crate) fn token(&self) -> &str {
        &self.token
    }

    /// Creates another token for the same user.
    pub(crate) fn token_with(&self, scopes: &str) -> String {
        make_token(self.home.path(), scopes)
    }

    /// Creates the private repository `bot/NAME` and pushes the checkout's `main` to it.
    pub(crate) fn create_repo(&self, name: &str, from_checkout: &Path) {
        self.post(
            "/user/repos",
            &json!({ "name": name, "default_branch": "main", "private": true }),
        );
        self.push(from_checkout, name);
        // Gitea takes note of a push in the background.
        wait_until("Gitea has seen the push", || self.get(&route(name, ""))["empty"] == false);
    }

    /// Pushes a checkout's `main`, without its Git LFS files.
    pub(crate) fn push(&self, from_checkout: &Path, name: &str) {
        output(
            isolated("git", self.home.path())
                .current_dir(from_checkout)
                .env("GIT_CONFIG_COUNT", "1")
                .env("GIT_CONFIG_KEY_0", "http.extraHeader")
                .env("GIT_CONFIG_VALUE_0", format!("Authorization: Bearer {}", self.token))
                .args(["push", "--no-verify", &format!("{}/{USER}/{name}.git", self.url), "main"]),
        );
    }

    pub(crate) fn push_large_files(&self, checkout: &Repo, name: &str) {
        checkout.git(&format!("lfs push --all {} main", self.remote(name)));
    }

    /// The address at which git reaches a repository, with the token in it.
    pub(crate) fn remote(&self, name: &str) -> String {
        let site = self.url.replace("//", &format!("//{USER}:{}@", self.token));
        format!("{site}/{USER}/{name}.git")
    }

    /// Attaches a picture to an issue, and returns its UUID.
    pub(crate) fn attach(&self, repo: &str, number: u64, png: &[u8]) -> String {
        let head =
            b"--edge\r\nContent-Disposition: form-data; name=attachment; filename=a.png\r\n\r\n";
        let url = self.api_url() + &route(repo, &format!("/issues/{number}/assets"));
        let request = self.http.post(url).header("authorization", format!("Bearer {}", self.token));
        let request = request.content_type("multipart/form-data; boundary=edge");
        let mut reply = request.send([head, png, b"\r\n--edge--\r\n"].concat()).unwrap();
        let asset: Value = serde_json::from_reader(reply.body_mut().as_reader()).unwrap();
        asset["uuid"].as_str().unwrap().to_owned()
    }

    /// The content of a file that is in Git LFS.
    pub(crate) fn large_file(&self, repo: &str, git_ref: &str, path: &str) -> String {
        let at = format!("/media/{}?ref={}", escape(path), escape(git_ref));
        self.send("GET", &route(repo, &at), "").1
    }

    /// Makes `repo` the project `shop` of a machine, which has these further settings.
    pub(crate) fn serve(&self, machine: &mut Machine, repo: &Repo, settings: &str) {
        let project = self.host(machine, repo);
        machine.configure(&(project + settings));
    }

    /// Hosts `repo` and gives a machine the token. Returns the settings of the project `shop`.
    pub(crate) fn host(&self, machine: &mut Machine, repo: &Repo) -> String {
        self.create_repo("shop", &repo.path);
        machine.env.insert("SHOP_TOKEN", self.token().into());
        let keys = [
            ("repo", "bot/shop"),
            ("forge", "gitea"),
            ("api_url", &self.api_url()),
            ("token_env", "SHOP_TOKEN"),
        ];
        keys.map(|(key, value)| format!("projects.shop.{key} = '{value}'\n")).concat()
    }

    /// Opens an issue, creating the labels that the repository lacks, and returns its number.
    pub(crate) fn create_issue(&self, repo: &str, title: &str, body: &str, labels: &[&str]) -> u64 {
        let labels: Vec<Value> = labels.iter().map(|name| self.label_id(repo, name)).collect();
        let issue = json!({ "title": title, "body": body, "labels": labels });
        self.post(&route(repo, "/issues"), &issue)["number"].as_u64().expect("an issue number")
    }

    pub(crate) fn issue(&self, repo: &str, number: u64) -> Value {
        self.get(&route(repo, &format!("/issues/{number}")))
    }

    /// The names of an issue's labels.
    pub(crate) fn labels(&self, repo: &str, number: u64) -> Vec<String> {
        let labels = self.get(&route(repo, &format!("/issues/{number}/labels")));
        labels
            .as_array()
            .unwrap()
            .iter()
            .map(|label| label["name"].as_str().unwrap().into())
            .collect()
    }

    /// The texts of an issue's comments, oldest first.
    pub(crate) fn comments(&self, repo: &str, number: u64) -> Vec<String> {
        let comments = self.get(&route(repo, &format!("/issues/{number}/comments")));
        comments
            .as_array()
            .unwrap()
            .iter()
            .map(|comment| comment["body"].as_str().unwrap().into())
            .collect()
    }

    /// Makes a user with `permission` on the repository.
    pub(crate) fn add_user(&self, repo: &str, name: &str, permission: &str) {
        let user = json!({
            "username": name,
            "email": format!("{name}@example.invalid"),
            "password": "Not a secret 1!",
            "must_change_password": false,
        });
        self.post("/admin/users", &user);
        let rights = json!({ "permission": permission });
        self.act(USER, &format!("PUT {repo}/collaborators/{name}"), rights);
    }

    /// Sends a request such as `POST shop/issues` in a user's name.
    pub(crate) fn act(&self, user: &str, request: &str, body: Value) -> Value {
        let (method, route) = request.split_once(' ').unwrap();
        let route = format!("/repos/{USER}/{route}?sudo={user}");
        let (status, text) = self.send(method, &route, &body.to_string());
        assert!(status.is_success(), "{request}: {status} {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }

    /// Every pull request, open or not, oldest first.
    pub(crate) fn pulls(&self, repo: &str) -> Vec<Value> {
        let mut pulls = self.list(&route(repo, "/pulls"));
        pulls.sort_by_key(|pull| pull["number"].as_u64());
        pulls
    }

    /// A pull request, if it has been opened.
    pub(crate) fn pull(&self, repo: &str, number: u64) -> Option<Value> {
        let (status, text) = self.send("GET", &route(repo, &format!("/pulls/{number}")), "");
        status.is_success().then(|| serde_json::from_str(&text).unwrap())
    }

    /// Merges a pull request as soon as Gitea has found it mergeable.
    pub(crate) fn merge(&self, repo: &str, number: u64) {
        let merge = route(repo, &format!("/pulls/{number}/merge"));
        wait_until(&format!("pull request {number} is mergeable"), || {
            let (status, text) = self.send("POST", &merge, r#"{"Do":"merge"}"#);
            let still_checking = text.contains("try again later");
            assert!(status.is_success() || still_checking, "POST {merge}: {status} {text}");
            status.is_success()
        });
    }

    /// Waits until a merge is refused with `words`. It names a wrong head, so it never succeeds.
    pub(crate) fn await_refusal(&self, repo: &str, number: u64, words: &str) {
        let merge = route(repo, &format!("/pulls/{number}/merge"));
        let request = json!({ "Do": "merge", "head_commit_id": "1".repeat(40) }).to_string();
        wait_until(words, || self.send("POST", &merge, &request).1.contains(words));
    }

    /// Brings `main` into a checkout, which must have nothing else on it.
    pub(crate) fn pull_into(&self, checkout: &Repo, name: &str) {
        let header = format!("http.extraHeader=Authorization: Bearer {}", self.token);
        checkout.git(&format!("-c '{header}' pull --ff-only {}/{USER}/{name}.git main", self.url));
    }

    /// The text of a file at a branch, tag or commit, or `None` if either is missing.
    pub(crate) fn file(&self, repo: &str, git_ref: &str, path: &str) -> Option<String> {
        let at = format!("{}?ref={}", escape(path), escape(git_ref));
        let read = |view: &str| match self.send("GET", &route(repo, &format!("/{view}/{at}")), "") {
            (StatusCode::OK, text) => Some(text),
            (StatusCode::NOT_FOUND, _) => None,
            (status, text) => panic!("reading {at}: {status} {text}"),
        };
        // For a ref that does not exist, `raw` alone would answer from the default branch.
        read("contents").and_then(|_| read("raw"))
    }

    fn is_up(&mut self) -> bool {
        if let Some(status) = self.server.try_wait().expect("Gitea's state") {
            let log = fs::read_to_string(self.home.path().join("web.log")).unwrap_or_default();
            panic!("Gitea ended with {status}:\n{log}");
        }
        let health = self.http.get(format!("{}/api/healthz", self.url)).call();
        health.is_ok_and(|reply| reply.status().is_success())
    }

    pub(crate) fn label_id(&self, repo: &str, name: &str) -> Value {
        let labels = route(repo, "/labels");
        let known = self.list(&labels).into_iter().find(|label| label["name"] == name);
        let create = || self.post(&labels, &json!({ "name": name, "color": "#336699" }));
        known.unwrap_or_else(create)["id"].take()
    }

    fn list(&self, route: &str) -> Vec<Value> {
        (1..)
            .map(|page| self.get(&format!("{route}?state=all&limit=50&page={page}")))
            .map_while(|page| page.as_array().filter(|items| !items.is_empty()).cloned())
            .flatten()
            .collect()
    }

    fn get(&self, route: &str) -> Value {
        self.json("GET", route, "")
    }

    fn post(&self, route: &str, body: &Value) -> Value {
        self.json("POST", route, &body.to_string())
    }

    fn json(&self, method: &str, route: &str, body: &str) -> Value {
        let (status, text) = self.send(method, route, body);
        assert!(status.is_success(), "{method} {route}: {status} {text}");
        serde_json::from_str(&text).expect("JSON from Gitea")
    }

    fn send(&self, method: &str, route: &str, body: &str) -> (StatusCode, String) {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{route}", self.api_url()))
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-type", "application/json")
            .body(body)
            .expect("a valid request");
        let mut reply = self.http.run(request).expect("Gitea answers");
        (reply.status(), reply.body_mut().read_to_string().expect("text from Gitea"))
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        // Either call fails only if the server has already ended.
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

fn make_token(home: &Path, scopes: &str) -> String {
    let line =
        format!("admin user generate-access-token -u {USER} -t {scopes} --scopes {scopes} --raw");
    let said = output(gitea(home).args(line.split(' ')));
    // Gitea's log shares the stream, and may be written before the token or after it.
    let is_token = |word: &&str| word.len() == 40 && word.bytes().all(|b| b.is_ascii_hexdigit());
    let token = said.split_whitespace().find(is_token);
    token.unwrap_or_else(|| panic!("no token in {said:?}")).to_owned()
}

fn settings(home: &Path, port: u16) -> String {
    let home = home.display();
    format!(
        "RUN_MODE = prod
WORK_PATH = {home}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
PATH = {home}/gitea.db
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
"
    )
}

fn gitea(home: &Path) -> Command {
    let binary = env::var("AGB_TEST_GITEA").expect("AGB_TEST_GITEA, which tests/peers/run sets");
    let mut command = isolated(&binary, home);
    command.arg("--work-path").arg(home).arg("--config").arg(home.join("app.ini"));
    command
}

/// A command that gets nothing of our environment but PATH, on which Gitea finds git.
fn isolated(program: &str, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", home).env("PATH", env::var_os("PATH").expect("PATH"));
    command.current_dir(home).stdin(Stdio::null());
    command
}

fn output(command: &mut Command) -> String {
    let output = command.output().expect("the command starts");
    assert!(output.status.success(), "{command:?} failed: {output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn route(repo: &str, rest: &str) -> String {
    format!("/repos/{USER}/{repo}{rest}")
}

/// Percent-encodes a path or a ref, keeping its slashes.
fn escape(text: &str) -> String {
    text.bytes()
        .map(|byte| match byte {
            b'/' | b'.' | b'-' | b'_' => char::from(byte).to_string(),
            _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        })
        .collect()
}

fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(100));
    }
}
