//! The real CLIs' subscriptions in the sandbox, against a token endpoint whose tokens rotate.

use std::sync::{Arc, OnceLock, Weak};

use serde_json::json;

use crate::cli::Cli;
use crate::model_server::{API_KEY, ModelServer, Reply, Turn};
use crate::providers::{done, observed, of_each_call, shop_on, write};
use crate::support::{Machine, Repo, Running, assert_has, find_tool, ticket, wait_for};

macro_rules! for_each_subscription {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn claude() { super::$test(super::Cli::Claude) }
            #[test]
            fn codex() { super::$test(super::Cli::Codex) }
        }
    )*};
}

for_each_subscription![
    an_expired_token_is_renewed_for_the_owner_and_three_jobs,
    a_running_call_goes_on_when_the_owner_renews_the_token,
    a_revoked_token_is_renewed_and_the_work_goes_on,
];

/// The owner's login, with a token that has `life_s` left. The process plays the vendor's hosts.
fn signed_in(cli: Cli, model: &ModelServer, life_s: i64) -> (Machine, Running) {
    let mut machine = cli.signed_out(model, "");
    let (file, login) = cli.login(&model.issuer().issue(life_s));
    machine.write(file, login);

    let [key, certificate] = ["key.pem", "certificate.pem"].map(|name| machine.dir.join(name));
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=vendor \
                   -addext subjectAltName=DNS:platform.claude.com,DNS:api.anthropic.com -keyout";
    let mut openssl = machine.command(find_tool("openssl"));
    openssl.args(request.split_whitespace()).arg(&key).arg("-out").arg(&certificate);
    Running::start(&mut openssl).finish().exits(0);
    let mut node = machine.command(find_tool("node"));
    node.arg(machine.write("vendor.mjs", include_str!("vendor.mjs")));
    let vendor = Running::start(
        node.arg(model.url().rsplit(':').next().unwrap()).args([&key, &certificate]),
    );
    let port =
        wait_for("the vendor's port", || vendor.stdout().strip_suffix('\n').map(str::to_owned));
    if cli == Cli::Claude {
        machine.env.extend([
            ("HTTPS_PROXY", format!("http://127.0.0.1:{port}").into()),
            ("NO_PROXY", "127.0.0.1".into()),
            ("NODE_EXTRA_CA_CERTS", certificate.into()),
        ]);
    }
    (machine, vendor)
}

fn write_own_file(turn: &Turn) -> Reply {
    match turn.prompt.contains("# Ticket") && turn.step == 0 {
        true => Reply::Shell(r#"echo built >"$AGB_TICKET.txt""#.to_owned()),
        false => done(),
    }
}

#[track_caller]
fn assert_owner_is_signed_in(cli: Cli, machine: &Machine, model: &ModelServer) {
    let tokens = model.issuer().current();
    let stored = machine.read(cli.login(&tokens).0);
    assert_has(&stored, &tokens.refresh);
    assert_has(&stored, &tokens.access);
}

fn an_expired_token_is_renewed_for_the_owner_and_three_jobs(cli: Cli) {
    let model = ModelServer::start(write_own_file);
    let (machine, _vendor) = signed_in(cli, &model, 3600);
    // The quota is read while the token is good, so that it is the calls which find it expired.
    let _coordinator = machine.start_coordinator();
    let _agent = machine.start_agent();
    machine.await_heartbeat();
    machine.run("probe 1").exits(0);
    let (file, login) = cli.login(&model.issuer().issue(-60));
    machine.write(file, login);

    let repo = Repo::create(&machine, "shop");
    machine.plan("true", ["tax", "tip", "fee"].map(|id| ticket(id, &[])));
    assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({ cli.pool(): 3 }));
    // Codex renews an expired token as it starts, and again when it is asked to.
    let renewals = model.issuer().renewals.clone();
    assert!(renewals == [true] || cli == Cli::Codex && renewals == [true; 2], "{renewals:?}");
    assert_eq!(repo.landed().len(), 3);
    assert_owner_is_signed_in(cli, &machine, &model);
}

fn a_running_call_goes_on_when_the_owner_renews_the_token(cli: Cli) {
    let owner = Arc::new(OnceLock::<(Weak<ModelServer>, std::path::PathBuf)>::new());
    let model = Arc::new(ModelServer::start({
        let owner = owner.clone();
        move |turn| match turn.step {
            0 if turn.prompt.contains("# Ticket") => {
                let (model, dir) = owner.wait();
                let tokens = model.upgrade().unwrap().issuer().issue(3600);
                let (file, login) = cli.login(&tokens);
                std::fs::write(dir.join(file), login).unwrap();
                let copy = file.replace("user", "~");
                let wait = format!("until grep -q {} {copy}; do sleep 0.05; done", tokens.access);
                Reply::Shell(format!("{wait}; echo built >tax.txt"))
            }
            _ => done(),
        }
    }));
    let (machine, _vendor) = signed_in(cli, &model, 3600);
    machine.install("grep", &find_tool("grep"));
    owner.set((Arc::downgrade(&model), machine.dir.clone())).unwrap();
    let _repo = shop_on(&machine, "true");
    machine.run("run plan.json").exits(0);
    assert_eq!(of_each_call(&machine, "cause"), json!([null]));
    assert!(model.issuer().renewals.is_empty());
}

fn a_revoked_token_is_renewed_and_the_work_goes_on(cli: Cli) {
    let server = Arc::new(OnceLock::<Weak<ModelServer>>::new());
    let model = Arc::new(ModelServer::start({
        let server = server.clone();
        move |turn| match turn.step {
            0 if turn.prompt.contains("# Ticket") && !turn.prompt.contains("Go on with") => {
                server.wait().upgrade().unwrap().issuer().revoke_access();
                write("tax.txt", "built")
            }
            _ => done(),
        }
    }));
    server.set(Arc::downgrade(&model)).unwrap();
    let (machine, _vendor) = signed_in(cli, &model, 3600);
    let repo = shop_on(&machine, "true");
    machine.run("run plan.json").exits(0);
    assert_eq!(of_each_call(&machine, "cause"), json!(["provider_unavailable", null]));
    assert_eq!(
        (repo.read("tax.txt").as_str(), &model.issuer().renewals[..]),
        ("built\n", &[true][..])
    );
    assert_owner_is_signed_in(cli, &machine, &model);
}

fn builds_with(machine: &Machine) {
    let repo = shop_on(machine, "true");
    machine.run("run plan.json").exits(0);
    assert_eq!(repo.read("tax.txt"), "built\n");
}

#[test]
fn claudes_key_helper_runs_outside_the_sandbox() {
    let model = ModelServer::start(|turn| match turn.credential.ends_with(API_KEY) {
        true => write_own_file(turn),
        false => Reply::Error(401),
    });
    let machine = Cli::Claude.signed_out(&model, "");
    machine.write("user/vault", API_KEY);
    machine
        .write("user/.claude/settings.json", json!({ "apiKeyHelper": "cat ~/vault" }).to_string());
    builds_with(&machine);
}

#[test]
fn claude_gets_the_key_of_a_login_to_the_console() {
    let model = ModelServer::start(|turn| match turn.credential == API_KEY {
        true => write_own_file(turn),
        false => Reply::Error(401),
    });
    let machine = Cli::Claude.signed_out(&model, "");
    machine.write("user/.claude.json", json!({ "primaryApiKey": API_KEY }).to_string());
    builds_with(&machine);
}

#[test]
fn gemini_gets_the_key_that_its_owner_has_typed_in() {
    let model = ModelServer::start(|turn| match turn.credential == API_KEY {
        true => write_own_file(turn),
        false => Reply::Error(401),
    });
    let machine = Cli::Gemini.signed_out(&model, "");
    let token = json!({ "serverName": "default-api-key", "token": { "accessToken": API_KEY, "tokenType": "ApiKey" } });
    let items = json!({ "gemini-cli-api-key": { "default-api-key": token.to_string() } });
    let seal = r#"const salt = `${os.hostname()}-${os.userInfo().username}-gemini-cli`, iv = Buffer.alloc(16, 7);
        const { createCipheriv, scryptSync } = require("node:crypto");
        const cipher = createCipheriv("aes-256-gcm", scryptSync("gemini-cli-oauth", salt, 32), iv);
        const data = Buffer.concat([cipher.update(process.argv[1]), cipher.final()]);
        [iv, cipher.getAuthTag(), data].map((part) => part.toString("hex")).join(":")"#;
    let sealed =
        Running::start(machine.command("node").args(["-p", seal, &items.to_string()])).finish();
    machine.write("user/.gemini/gemini-credentials.json", sealed.stdout.trim());
    builds_with(&machine);
}

#[test]
fn claude_on_bedrock_gets_the_keys_of_one_profile() {
    let (model, last_turns) = observed(|_| done());
    let mut machine = Cli::Claude.signed_out(&model, "");
    let env = json!({ "CLAUDE_CODE_USE_BEDROCK": 1, "AWS_PROFILE": "work", "ANTHROPIC_BEDROCK_BASE_URL": model.url() });
    machine.write("user/.claude/settings.json", json!({ "env": env }).to_string());
    machine.write("user/.aws/config", "[profile work]\r\nregion = eu-west-3\r\n");
    let keys = |name| {
        format!(
            "[{name}]\naws_access_key_id = id-of-{name}\naws_secret_access_key = secret-of-{name}\n"
        )
    };
    machine.write("user/.aws/credentials", keys("default") + &keys("work"));
    machine.env.remove("ANTHROPIC_BASE_URL");
    // The scripted server does not speak Bedrock's framing, so only the request counts.
    machine.run("probe 1");
    let signature = last_turns.try_recv().unwrap().credential;
    assert_has(&signature, "Credential=id-of-work/");
    assert_has(&signature, "/eu-west-3/bedrock/");
}
