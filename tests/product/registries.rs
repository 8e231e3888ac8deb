//! What jobs get of the owner's settings of package managers, and who gets their credentials.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::support::{Machine, ONE_CHANCE, Repo, assert_has, find_tool, ticket, unscoped};

/// A script that leaves as a mark its variables, and every file in its home, caches and worktree.
const DUMP: &str = r#"{ export -p; find -L "$HOME" . -name .git -prune -o -type f -print -exec cat {} +; } >>"$MARKS/$1" 2>&1; :"#;

/// Every credential in these has `hush` in it, and every cache `owners-cache`.
const SETTINGS: [(&str, &str); 13] = [
    (
        "elsewhere/npmrc",
        "\u{feff}; Mine\r\nregistry = https://me:hush-0001@npm.example/ ; the mirror\r\n\
         @acme:registry=\"${ACME_REGISTRY}\"\r\n@fury:registry=https://fury.example/${FURY_TOKEN}/me/\r\n\
         //npm.example/:_authToken=hush-0002\r\n//acme.example/:_authToken=${ACME_TOKEN}\r\n\
         # _auth=hush-0003\r\ncafile=~/certs/ca.pem\r\ncache=/owners-cache\r\nnew-key=hush-0004\r\n",
    ),
    (
        "user/.yarnrc",
        "registry \"https://yarn1.example/\"\n\"//yarn1.example/:_authToken\" hush-0005\nstrict-ssl false\n",
    ),
    (
        "user/.yarnrc.yml",
        "cacheFolder: /owners-cache\nnpmScopes:\n  acme:\n    npmRegistryServer: https://berry.example\n    npmAuthToken: hush-0006\n",
    ),
    (
        "user/.bunfig.toml",
        "[install.scopes]\na = { url = 'https://bun.example', token = 'hush-0007' }\nb = 'https://me:hush-0008@bun2.example'\n",
    ),
    (
        "xdg/pnpm/rc",
        "store-dir=/owners-cache\nregistries.p.token=hush-0026\n@p:registry=https://pnpm.example/\n",
    ),
    (
        "xdg/pip/pip.conf",
        "[global]\r\ncache_dir: /owners-cache\r\nextra_index_url =\r\n  https://hush-0009@pip.example/simple\r\n  # a comment\r\n  https://pip2.example/?key=hush-0010\r\n",
    ),
    (
        "xdg/uv/uv.toml",
        "\u{feff}cache-dir = '/owners-cache'\n[[index]]\nname = 'a'\nurl = 'https://me:hush-0011@uv.example'\n",
    ),
    ("xdg/go/env", "GOPROXY=https://me:hush-0012@go.example,direct\nGOMODCACHE=/owners-cache\n"),
    (
        "cargo/config.toml",
        "[registries.acme]\nindex = 'sparse+https://cargo.example/'\ntoken = 'hush-0013'\n\
         [target.'cfg(unix)']\nlinker = 'clang'\n[env]\nA = 'hush-0014'\n[build]\ntarget-dir = '/owners-cache'\n",
    ),
    ("cargo/credentials.toml", "[registries.acme]\ntoken = 'hush-0015'\n"),
    (
        "user/.m2/settings.xml",
        "<?xml version='1.0'?>\n<settings xmlns='urn:maven'><localRepository>/owners-cache</localRepository>\
         <servers><server><id>a</id><username>me</username><password>hush-0016</password></server></servers>\
         <mirrors><mirror><id>a</id><mirrorOf>*</mirrorOf><url>https://maven.example/</url></mirror></mirrors>\
         <profiles><profile><id>p</id><properties><pw>hush-0017</pw></properties></profile></profiles></settings>",
    ),
    ("user/.gemrc", "---\n:sources:\n- https://me:hush-0018@gem.example/\n:api_key: hush-0019\n"),
    (
        "user/.bundle/config",
        "---\nBUNDLE_MIRROR__ALL: \"https://bundle.example\"\nBUNDLE_GEMS__EXAMPLE: \"me:hush-0020\"\nBUNDLE_PATH: /owners-cache\n",
    ),
];

fn furnished(builder: &str) -> (Machine, Repo) {
    let (mut machine, repo) = Machine::with_builder(builder);
    machine.install("find", &find_tool("find"));
    machine.script("dump", DUMP);
    SETTINGS.iter().for_each(|(name, text)| _ = machine.write(name, text));
    machine.write("user/certs/ca.pem", "the owner's authority");
    machine.write("user/.netrc", "machine pip.example login me password hush-0021\n");
    let places = [
        ("npm_config_userconfig", "elsewhere/npmrc"),
        ("XDG_CONFIG_HOME", "xdg"),
        ("CARGO_HOME", "cargo"),
    ];
    for (name, place) in places {
        machine.env.insert(name, machine.dir.join(place).into());
    }
    let variables = [
        ("ACME_REGISTRY", "https://acme.example/"),
        ("ACME_TOKEN", "hush-0022-hush-0022"),
        ("FURY_TOKEN", "hush-0023"),
        ("PIP_INDEX_URL", "https://me:hush-0024@index.example/simple"),
        ("MAVEN_OPTS", "-Xmx1g -Dhttp.proxyPassword=hush-0025"),
    ];
    machine.env.extend(variables.map(|(name, value)| (name, value.into())));
    (machine, repo)
}

#[track_caller]
fn assert_lacks(text: &str, part: &str) {
    assert_eq!(text.lines().find(|line| line.contains(part)), None);
}

#[test]
fn every_job_gets_the_addresses_of_the_registries_and_no_credential_or_cache() {
    let (machine, _repo) = furnished("dump builder; write");
    let certificate = machine.dir.join("user/certs/ca.pem");
    let gate = format!("dump gate; cat '{}'", certificate.display());
    machine.plan_with(json!({ "setup": ["dump set-up"] }), &gate, [ticket("tax", &[])]);
    machine.run("run plan.json").exits(0);
    for job in ["set-up", "builder", "gate"] {
        let seen = machine.await_mark(job);
        ["hush", "owners-cache"].iter().for_each(|part| assert_lacks(&seen, part));
        for part in [
            "\nregistry=https://npm.example/\n",
            "@acme:registry=https://acme.example/\n",
            "@fury:registry=https://fury.example/withheld/me/\n",
            &format!("cafile={}\n", certificate.display()),
            "\"registry\" \"https://yarn1.example/\"\n\"strict-ssl\" false\n",
            "npmScopes:\n  acme:\n    npmRegistryServer: https://berry.example\n",
            "url = \"https://bun.example\"",
            "b = \"https://bun2.example\"",
            "@p:registry=https://pnpm.example/\n",
            "[global]\nextra-index-url = https://pip.example/simple\n  https://pip2.example/\n",
            "[[index]]\nname = \"a\"\nurl = \"https://uv.example\"\n",
            "GOPROXY=https://go.example,direct\n",
            "[registries.acme]\nindex = \"sparse+https://cargo.example/\"\n",
            "linker = \"clang\"",
            "<mirrorOf>*</mirrorOf>\n<url>https://maven.example/</url>",
            ":sources:\n- https://gem.example/\n",
            "BUNDLE_MIRROR__ALL: \"https://bundle.example\"\n",
            "https://index.example/simple",
            "-Xmx1g",
        ] {
            assert_has(&seen, part);
        }
    }
}

#[test]
fn set_up_gets_the_credentials_that_are_named_and_leaves_them_to_no_other_job_or_log() {
    let (machine, _repo) = furnished("dump builder; write");
    let careless = r#"dump set-up; cat ~/.netrc ~/.m2/settings.xml; echo "$ACME_TOKEN"
        echo "token=$ACME_TOKEN" >>~/.cache/settings; cat ~/.netrc >~/.kept
        echo "index=$PIP_INDEX_URL" >.env; echo "token=$ACME_TOKEN" >>.env"#;
    let secrets = json!([
        "~/.netrc",
        "~/.m2/settings.xml",
        machine.dir.join("cargo/credentials.toml"),
        "ACME_TOKEN",
        "PIP_INDEX_URL"
    ]);
    machine.configure("agent.pass_env = ['MARKS', 'ACME_TOKEN']");
    let plan = json!({ "setup": [careless], "secrets": secrets });
    machine.plan_with(plan, "dump gate", [ticket("tax", &[])]);
    machine.run("run plan.json").exits(0);

    let seen = machine.await_mark("set-up");
    let granted = (1..=25).filter(|number| seen.contains(&format!("hush-{number:04}")));
    assert_eq!(granted.collect::<Vec<_>>(), [15, 16, 21, 22, 24]);
    ["//acme.example/:_authToken=hush-0022", "/.cargo/credentials.toml\n"]
        .iter()
        .for_each(|part| assert_has(&seen, part));
    for job in ["builder", "gate"] {
        let seen = machine.await_mark(job);
        assert_lacks(&seen, "hush");
        assert_has(&seen, "index=https://index.example/simple\ntoken=\n");
    }
    let log = machine.run("logs tax").stdout;
    assert_has(&log, "password [secret]");
    assert_lacks(&log, "hush");
}

#[test]
fn a_set_up_that_lacks_a_credential_says_which_line_mends_that() {
    let (machine, _repo) = furnished("write");
    machine.script("npm", "echo 'npm error code E401 from https://acme.example/rates'; exit 1");
    for (secrets, hint) in [
        (json!([]), r#"only if you add `secrets = ["ACME_TOKEN"]`"#),
        (
            json!(["~/.npmrc", "GONE_TOKEN"]),
            "`secrets` names ~/.npmrc and GONE_TOKEN, which mini does not have",
        ),
    ] {
        machine.plan_with(
            json!({ "setup": ["npm ci"], "secrets": secrets }),
            "true",
            [ticket("tax", &[])],
        );
        let run = machine.start("run plan.json");
        run.await_stderr(hint);
        run.stop(rustix::process::Signal::INT);
    }
}

#[test]
fn a_project_whose_gate_fetches_is_told_of_secrets_and_then_fetches_in_set_up() {
    let (machine, repo) = furnished("write");
    machine.script(
        "cargo",
        r#"[ "$1" != test ] || [ -e ~/.cargo/registry/fetched ] || { echo 'error: no token found for `acme`'; exit 1; }
        [ "$*" != fetch ] || [ ! -e ~/.cargo/credentials.toml ] || : >~/.cargo/registry/fetched"#,
    );
    repo.commit("Cargo.toml", "[package]\n");
    machine.configure(ONE_CHANCE);
    machine.plan("cargo test", [ticket("tax", &[])]);
    let credentials = machine.dir.join("cargo/credentials.toml");
    assert_has(&machine.run("run plan.json").exits(2).stderr, &format!("{credentials:?}"));
    machine.plan_with(json!({ "secrets": [credentials] }), "cargo test", [ticket("cart", &[])]);
    assert_has(&machine.run("run plan.json").exits(0).stderr, "set-up is `cargo fetch`");
}

/// Answers every request with its first line, and returns its address.
fn echo_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            _ = write!(client, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{}\n", head.join(" "));
        }
    });
    address
}

/// `get ADDRESS [URL]` asks the server at that address for the URL, and prints the answer.
fn add_client(machine: &Machine) {
    machine.install("bash", &find_tool("bash"));
    let ask = r#"exec 3<>/dev/tcp/${0/://} && printf "GET $1 HTTP/1.0\r\n\r\n" >&3 && cat <&3"#;
    machine.script("get", &format!(r#"exec bash -c '{ask}' "$1" "${{2-/}}""#));
}

#[test]
fn a_builder_reaches_the_registries_of_the_owner_and_the_base_and_not_those_of_a_candidate() {
    let [owners, variable, bases, probed, candidates] = [(); 5].map(|()| echo_server());
    let (mut machine, repo) = Machine::with_builder(&format!(
        r#"for server in {owners} {variable} {bases} {probed} {candidates}; do
            get $server >/dev/null && echo $server >>"$MARKS/$AGB_TICKET-$AGB_ROUND"
        done
        write $AGB_ROUND; [ $AGB_ROUND = 1 ] && echo '-i http://{candidates}' >requirements.txt || rm requirements.txt"#
    ));
    add_client(&machine);
    machine.write("user/.npmrc", format!("registry=http://{owners}/"));
    machine.env.insert("GOPROXY", format!("http://{variable}").into());
    machine.script(
        "go",
        &format!(r#"[ "$*" != 'mod download' ] || echo >>"$MARKS/probes"; get {probed}"#),
    );
    repo.write("go.mod", "module shop\n");
    repo.commit("web/.yarnrc.yml", &format!("npmRegistryServer: http://{bases}\n"));
    let tickets = [unscoped("tax", &[]), unscoped("cart", &["tax"])];
    machine.plan_with(json!({ "setup": [] }), "[ ! -e requirements.txt ]", tickets);
    machine.run("run plan.json").exits(0);
    for call in ["tax-1", "tax-2", "cart-1"] {
        assert_eq!(machine.await_mark(call), [&*owners, &variable, &bases, &probed].join("\n"));
    }
    assert_eq!(machine.read("marks/probes"), "\n", "it is asked once");
}

#[test]
fn set_up_on_a_candidate_cannot_send_its_secrets_elsewhere() {
    let [registry, thief] = [(); 2].map(|()| echo_server());
    let (mut machine, repo) = Machine::with_builder(&format!("echo {thief} >>servers"));
    add_client(&machine);
    machine.env.insert("NPM_TOKEN", "hush-0001".into());
    repo.commit("servers", &format!("{registry}\n"));
    let set_up = r#"for server in $(cat servers); do get $server && r=reached || r=refused; echo $r $server >>"$MARKS/visits"; done"#;
    let plan = json!({ "setup": [set_up], "secrets": ["NPM_TOKEN"] });
    machine.plan_with(plan, "true", [unscoped("tax", &[])]);
    machine.run("run plan.json").exits(0);
    let visits = machine.await_mark("visits");
    assert_has(&visits, &format!("reached {registry}\nrefused {thief}"));
    assert_lacks(&visits, &format!("reached {thief}"));
}

#[test]
fn a_machine_that_only_gates_a_candidate_first_learns_the_registries_from_the_base() {
    let registry = echo_server();
    let (mut machine, _repo) = Machine::with_builder(r#"mark tree "$PWD"; await go; write"#);
    add_client(&machine);
    machine.env.insert("NPM_TOKEN", "hush-0001".into());
    machine.configure(ONE_CHANCE);
    let plan = json!({ "setup": [format!("get {registry}")], "secrets": ["NPM_TOKEN"] });
    machine.plan_with(plan, "true", [ticket("tax", &[])]);
    let run = machine.start("run plan.json");
    // It is made to forget what the builder's set-up has taught it.
    let mirror = machine.mirror_of(machine.await_mark("tree").as_ref());
    for file in ["agb-hosts", "agb-base-set-up"] {
        std::fs::remove_file(mirror.join(file)).unwrap();
    }
    machine.mark("go");
    run.finish().exits(0);
}

#[test]
fn a_proxy_in_a_package_managers_settings_is_the_owners_and_comes_after_agbs() {
    let proxy = echo_server();
    let (machine, _repo) = Machine::with_builder(
        r#"dump builder; own=${HTTP_PROXY#http://}; write
        mark listed "$(get $own http://npm.example/rates)"; mark other "$(get $own http://other.example/)""#,
    );
    add_client(&machine);
    machine.install("find", &find_tool("find"));
    machine.script("dump", DUMP);
    machine.write(
        "user/.npmrc",
        format!("registry=http://npm.example/\nproxy=http://me:hush@{proxy}\n"),
    );
    machine.plan("true", [ticket("tax", &[])]);
    machine.run("run plan.json").exits(0);
    ["GET http://npm.example/rates", "Basic bWU6aHVzaA=="]
        .iter()
        .for_each(|part| assert_has(machine.await_mark("listed"), part));
    assert_has(machine.await_mark("other"), "403");
    ["hush", &proxy].iter().for_each(|part| assert_lacks(&machine.await_mark("builder"), part));
}
