//! Delivering notifications, to a webhook in one of three shapes or to a command.

use std::process::Stdio;
use std::time::Duration;

use agb_core::{Input, Message, Notification};
use agb_model::settings::{Occasion, Receiver, Settings, Shape};
use anyhow::{Context, Result, anyhow, ensure};
use hyper_rustls::ConfigBuilderExt;
use reqwest::Client;
use reqwest::header::CONTENT_TYPE;
use reqwest::redirect::Policy;
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};
use url::Url;

use crate::ServerContext;
use crate::project::token;

const TIME_LIMIT: Duration = Duration::from_secs(15);
/// How long a stopping coordinator goes on delivering, so that the end of its last run is reported.
const STOP_GRACE: Duration = Duration::from_secs(2);

/// Delivers `first`, and then whatever else is due for its receiver.
pub(crate) async fn deliver_from(server: &ServerContext, first: Notification) {
    let deliver_all = async {
        let mut next = Some(Box::new(first));
        while let Some(sent) = next {
            let delivered =
                timeout(TIME_LIMIT, deliver(&server.queries.settings().await?, &sent)).await;
            let delivered = delivered.unwrap_or_else(|_| Err(anyhow!("it did not answer in 15 s")));
            let error = delivered.err().map(|error| format!("{error:#}"));
            next = server.driver.request(Input::NotificationEnded { sent, error }).await?;
        }
        anyhow::Ok(())
    };
    let give_up = async {
        server.stopping.cancelled().await;
        sleep(STOP_GRACE).await;
    };
    tokio::select! {
        _ = deliver_all => {}
        () = give_up => {}
    }
}

async fn deliver(settings: &Settings, notification: &Notification) -> Result<()> {
    let Some(receiver) = settings.notify.get(&notification.receiver) else { return Ok(()) };
    let Some((program, args)) = receiver.command.split_first() else {
        return post(receiver, notification).await;
    };
    let Message { occasion, title, text, url, .. } = &notification.message;
    let mut command = tokio::process::Command::new(program);
    command.args(args).kill_on_drop(true).stdin(Stdio::piped()).stdout(Stdio::null());
    command.stderr(Stdio::null()).env("AGB_EVENT", occasion.to_string());
    command.envs([("AGB_TITLE", title), ("AGB_MESSAGE", text)]);
    command.envs(url.iter().map(|url| ("AGB_URL", url)));
    let mut child = command.spawn().with_context(|| format!("could not start {program}"))?;
    if let Some(mut stdin) = child.stdin.take() {
        // The command does not have to read its input.
        _ = stdin.write_all(format!("{}\n", as_json(notification)).as_bytes()).await;
    }
    let status = child.wait().await?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}

/// Posts to a webhook. A webhook's address is its password, so no error may contain it.
async fn post(receiver: &Receiver, notification: &Notification) -> Result<()> {
    let read = |name: &String| {
        token::variable(name)
            .with_context(|| format!("the coordinator's environment does not set {name}"))
    };
    let url = receiver.url_env.as_ref().map(read).transpose()?.or(receiver.url.clone());
    let mut url = Url::parse(&url.unwrap_or_default()).context("its address is not a URL")?;
    let shape = receiver.format.unwrap_or(match url.host_str() {
        Some("ntfy.sh") => Shape::Ntfy,
        Some("hooks.slack.com") => Shape::Slack,
        _ => Shape::Json,
    });
    let body = match shape {
        Shape::Json => as_json(notification),
        Shape::Ntfy => for_ntfy(&notification.message, &mut url)?,
        Shape::Slack => for_slack(&notification.message),
    };
    // reqwest would send a login in the address as a second authorization.
    _ = url.set_username("");
    _ = url.set_password(None);
    let token = receiver.token_env.as_ref().map(read).transpose()?;
    let mut request = client_for(&url)?.post(url).header(CONTENT_TYPE, "application/json");
    if let Some(token) = token {
        request = request.bearer_auth(token);
    }
    let answer =
        request.body(body.to_string()).send().await.map_err(reqwest::Error::without_url)?;
    let status = answer.status();
    ensure!(status.is_success(), "it answered {status}");
    Ok(())
}

/// Returns a client that talks to the host of `url` and to no other. It follows no redirect and
/// uses no proxy, since either would be given the secret address.
fn client_for(url: &Url) -> Result<Client> {
    let tls = ClientConfig::builder_with_provider(agb_proto::remote::crypto())
        .with_safe_default_protocol_versions()?;
    // Plain HTTP must work on a machine that has no trusted roots.
    let tls = match url.scheme() {
        "http" => tls.with_root_certificates(RootCertStore::empty()),
        _ => tls.with_native_roots()?,
    };
    let builder = Client::builder().tls_backend_preconfigured(tls.with_no_client_auth());
    Ok(builder.redirect(Policy::none()).no_proxy().build()?)
}

fn as_json(Notification { id, at, message, .. }: &Notification) -> Value {
    json!({
        "id": id,
        "at": at.to_string(),
        "event": message.occasion,
        "title": message.title,
        "message": message.text,
        "url": message.url,
        "ticket": message.ticket.as_ref().map(ToString::to_string),
        "run": message.run,
    })
}

/// ntfy takes JSON at its root, with the topic inside. That keeps a title out of any header.
fn for_ntfy(message: &Message, url: &mut Url) -> Result<Value> {
    let path = url.path().trim_end_matches('/').to_owned();
    let (root, topic) = path.rsplit_once('/').context("its address names no topic")?;
    url.set_path(&format!("{root}/"));
    let priority = if message.occasion == Occasion::Breaker { 4 } else { 3 };
    let Message { title, text, url, .. } = message;
    Ok(
        json!({ "topic": topic, "title": title, "message": text, "click": url, "priority": priority }),
    )
}

/// Returns a message for Slack. An unescaped title could notify a whole channel, or disguise a
/// link.
fn for_slack(Message { title, text, .. }: &Message) -> Value {
    let text =
        format!("{title}\n{text}").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({ "text": text, "mrkdwn": false })
}
