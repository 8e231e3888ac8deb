//! A package registry on loopback, for npm, pip, uv, cargo and Go. It serves what a test publishes.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{SHA256, SHA512, digest};
use serde_json::{Value, json};

use crate::provided;
use crate::support::find_tool;

/// The version of every package.
const VERSION: &str = "1.0.0";

/// A media type and the content.
type File = (&'static str, Vec<u8>);

pub(crate) struct Registry {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    files: BTreeMap<String, File>,
    token: Option<String>,
    served: Vec<String>,
}

impl Registry {
    /// Starts a server that runs until the tests end. `tiny_http` would not do: a burst of
    /// connections leaves some waiting for as long as the others are kept alive.
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        let address = listener.local_addr().unwrap();
        let state = Arc::<Mutex<State>>::default();
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let state = Arc::clone(&shared);
                thread::spawn(move || serve(client, &state));
            }
        });
        Self { address, state }
    }

    /// Requires `token` from now on, as a bearer token or as the password of the user `owner`.
    pub(crate) fn demand(&self, token: &str) {
        self.state.lock().unwrap().token = Some(token.to_owned());
    }

    /// Returns the address as `127.0.0.1:PORT`.
    pub(crate) fn host(&self) -> String {
        self.address.to_string()
    }

    /// The address for one of `npm`, `simple` (pip and uv), `cargo` and `go`.
    pub(crate) fn url(&self, kind: &str) -> String {
        format!("http://{}/{kind}/", self.host())
    }

    /// How often it has served a path that ends in `ending`.
    pub(crate) fn downloads(&self, ending: &str) -> usize {
        self.state.lock().unwrap().served.iter().filter(|path| path.ends_with(ending)).count()
    }

    /// Publishes an npm package. `manifest` has its `name` and any other fields of its
    /// package.json.
    pub(crate) fn publish_npm(&self, mut manifest: Value, files: &[(&str, &str)]) {
        manifest["version"] = json!(VERSION);
        let name = manifest["name"].as_str().unwrap().to_owned();
        let text = manifest.to_string();
        let tarball = tar("package", &[files, &[("package.json", &text)]].concat());
        let file = format!("{name}/-/{}-{VERSION}.tgz", name.rsplit('/').next().unwrap());
        manifest["dist"] = json!({
            "tarball": self.url("npm") + &file,
            "integrity": format!("sha512-{}", BASE64_STANDARD.encode(digest(&SHA512, &tarball))),
        });
        let long_ago = "2020-01-01T00:00:00.000Z";
        let listing = json!({
            "name": name,
            "dist-tags": { "latest": VERSION },
            "versions": { VERSION: manifest },
            "modified": long_ago,
            "time": { VERSION: long_ago, "modified": long_ago },
        });
        self.put(&format!("/npm/{name}"), "application/json", listing.to_string());
        self.put(&format!("/npm/{file}"), "application/octet-stream", tarball);
    }

    /// Publishes a wheel with the one module `name`.
    pub(crate) fn publish_python(&self, name: &str, code: &str) {
        let about = format!("{name}-{VERSION}.dist-info");
        let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {VERSION}\n");
        let wheel = zip(&[
            (&format!("{name}.py"), code),
            (&format!("{about}/METADATA"), &metadata),
            (
                &format!("{about}/WHEEL"),
                "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            ),
            (&format!("{about}/RECORD"), &format!("{name}.py,,\n")),
        ]);
        let file = format!("{name}-{VERSION}-py3-none-any.whl");
        self.put(&format!("/wheels/{file}.metadata"), "text/plain", metadata);
        self.put_wheel(&file, wheel, r#" data-core-metadata="true""#);
    }

    /// Publishes the real pytest and setuptools, with their dependencies.
    pub(crate) fn publish_pytest(&self) {
        for wheel in fs::read_dir(provided("AGB_TEST_WHEELS")).unwrap().flatten() {
            self.put_wheel(
                wheel.file_name().to_str().unwrap(),
                fs::read(wheel.path()).unwrap(),
                "",
            );
        }
    }

    /// Publishes a crate, whose `name` must have four letters or more. The index sends cargo to
    /// `downloads` for the crate itself.
    pub(crate) fn publish_crate(&self, name: &str, code: &str, downloads: &Self) {
        let manifest = format!("[package]\nname = '{name}'\nversion = '{VERSION}'\n");
        let files = [("Cargo.toml", manifest.as_str()), ("src/lib.rs", code)];
        let tarball = tar(&format!("{name}-{VERSION}"), &files);
        let checksum = hex::encode(digest(&SHA256, &tarball));
        let entry =
            json!({ "name": name, "vers": VERSION, "deps": [], "cksum": checksum, "features": {} });
        let settings = json!({ "dl": downloads.url("crates").trim_end_matches('/') });
        self.put("/cargo/config.json", "application/json", settings.to_string());
        let listing = format!("/cargo/{}/{}/{name}", &name[..2], &name[2..4]);
        self.put(&listing, "text/plain", entry.to_string());
        downloads.put(&format!("/crates/{name}/{VERSION}/download"), "application/gzip", tarball);
    }

    pub(crate) fn publish_go(&self, module: &str, code: &str) {
        let manifest = format!("module {module}\n");
        let top = format!("{module}@v{VERSION}");
        let source = zip(&[(&format!("{top}/go.mod"), &manifest), (&format!("{top}/a.go"), code)]);
        let path = |file: &str| format!("/go/{module}/@v/{file}");
        let about = json!({ "Version": format!("v{VERSION}") }).to_string();
        self.put(&path("list"), "text/plain", format!("v{VERSION}\n"));
        self.put(&path(&format!("v{VERSION}.info")), "application/json", about);
        self.put(&path(&format!("v{VERSION}.mod")), "text/plain", manifest);
        self.put(&path(&format!("v{VERSION}.zip")), "application/zip", source);
    }

    fn put_wheel(&self, file: &str, wheel: Vec<u8>, attributes: &str) {
        let name = file.split('-').next().unwrap().to_lowercase().replace('_', "-");
        let checksum = hex::encode(digest(&SHA256, &wheel));
        let link = format!(r#"<a href="/wheels/{file}#sha256={checksum}"{attributes}>{file}</a>"#);
        self.put(&format!("/simple/{name}"), "text/html", format!("<!DOCTYPE html>{link}"));
        self.put(&format!("/wheels/{file}"), "application/zip", wheel);
    }

    fn put(&self, path: &str, kind: &'static str, content: impl Into<Vec<u8>>) {
        self.state.lock().unwrap().files.insert(path.to_owned(), (kind, content.into()));
    }
}

/// Answers one request.
fn serve(mut client: TcpStream, state: &Mutex<State>) {
    let lines = BufReader::new(&client).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let words: Vec<_> = head.iter().take(1).flat_map(|line| line.split(' ')).collect();
    let [method, url, _] = words[..] else { return };
    let mut headers = head.iter().filter_map(|line| line.split_once(": "));
    let login = headers.find(|(name, _)| name.eq_ignore_ascii_case("Authorization"));
    let answer = state.lock().unwrap().answer(method, url, login.map(|(_, value)| value));
    let (status, (kind, content)) = match answer {
        Ok(file) => ("200 OK", file),
        Err(status) => (status, ("text/plain", Vec::new())),
    };
    let lasting = if kind.starts_with("text") { "no-cache" } else { "max-age=3600" };
    let head = format!(
        "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Type: {kind}\r\n\
         Cache-Control: {lasting}\r\nContent-Length: {}\r\n\r\n",
        content.len()
    );
    let body = if method == "HEAD" { &[][..] } else { &content };
    // A test may have ended the client meanwhile.
    _ = client.write_all(&[head.as_bytes(), body].concat());
}

impl State {
    /// Returns a file, or the HTTP status that says why it cannot be served.
    fn answer(
        &mut self,
        method: &str,
        url: &str,
        login: Option<&str>,
    ) -> Result<File, &'static str> {
        if let Some(token) = &self.token {
            let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("owner:{token}")));
            let accepted = [basic, format!("Bearer {token}"), token.clone()];
            if !accepted.iter().any(|form| login == Some(form)) {
                return Err("401 Unauthorized");
            }
        }
        let path = url.split('?').next().unwrap().trim_end_matches('/');
        let path = path.replace("%2f", "/").replace("%2F", "/");
        let (kind, mut content) = self.files.get(&path).cloned().ok_or("404 Not Found")?;
        if self.token.is_some() && path == "/cargo/config.json" {
            content.splice(1..1, *br#""auth-required": true, "#);
        }
        self.served.extend((method == "GET").then_some(path));
        Ok((kind, content))
    }
}

fn tar(top: &str, files: &[(&str, &str)]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| write(&folder.path().join(top).join(name), text));
    output(Command::new(find_tool("tar")).current_dir(&folder).args(["-czf", "-", top]))
}

fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    let program = "import io, sys, zipfile\nout = io.BytesIO()\n\
        with zipfile.ZipFile(out, 'w') as archive:\n  \
        [archive.writestr(*file) for file in zip(sys.argv[1::2], sys.argv[2::2])]\n\
        sys.stdout.buffer.write(out.getvalue())";
    let mut python = Command::new(provided("AGB_TEST_PYTEST").with_file_name("python3"));
    output(python.args(["-c", program]).args(files.iter().flat_map(|(name, text)| [name, text])))
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn output(command: &mut Command) -> Vec<u8> {
    let done = command.output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    done.stdout
}
