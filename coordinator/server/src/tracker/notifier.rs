//! Delivering notifications, to a webhook in one of three shapes or to a command.

use std::process::Stdio;
use std::time::Duration;

use agb_core::{Input, Message, Notification};
use agb_model::settings::{Occasion, Receiver, Settings, Shape};
use anyhow::{Context, Result, anyhow, ensure};
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};
use url::Url;
use url::form_urlencoded::byte_serialize;

use crate::ServerContext;
use crate::dashboard::{self, Address};
use crate::project::token;

const TIME_LIMIT: Duration = Duration::from_secs(15);
/// How long a stopping coordinator goes on delivering, so that the end of its last run is reported.
const STOP_GRACE: Duration = Duration::from_secs(2);

/// Delivers `first`, and then whatever else is due for its receiver.
pub(crate) async fn deliver_from(server: &ServerContext, first: Notification) {
    let deliver_all = async {
        let mut next = Some(Box::new(first));
        while let Some(sent) = next {
            let settings = server.queries.settings().await?;
            let links = Links::of(&sent.message, dashboard::address(server).await);
            let delivered = timeout(TIME_LIMIT, deliver(&settings, &sent, &links)).await;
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

/// Where a notification leads.
struct Links {
    /// Its item in the dashboard's inbox, or else the nearest view to that.
    dashboard: Option<String>,
    /// What a tap opens. That is the dashboard if a phone can open it, and otherwise the forge.
    best: Option<String>,
}

impl Links {
    fn of(message: &Message, address: Option<Address>) -> Self {
        let encoded = |id: String| String::from_iter(byte_serialize(id.as_bytes()));
        let view = match (message.occasion, &message.ticket, &message.run) {
            (Occasion::Digest, ..) => "inbox".to_owned(),
            (Occasion::Breaker, ..) | (_, None, None) => "overview".to_owned(),
            (_, Some(ticket), _) => format!("inbox/{}", encoded(ticket.to_string())),
            (_, None, Some(run)) => format!("runs/{run}"),
        };
        let dashboard = address.as_ref().map(|address| format!("{}#/{view}", address.url));
        let is_lasting = address.is_some_and(|address| address.is_lasting);
        let best = dashboard.clone().filter(|_| is_lasting).or(message.url.clone());
        Self { dashboard, best }
    }
}

async fn deliver(settings: &Settings, notification: &Notification, links: &Links) -> Result<()> {
    let Some(receiver) = settings.notify.get(&notification.receiver) else { return Ok(()) };
    let Some((program, args)) = receiver.command.split_first() else {
        return post(receiver, notification, links).await;
    };
    let Message { occasion, title, text, url, .. } = &notification.message;
    let mut command = tokio::process::Command::new(program);
    command.args(args).kill_on_drop(true).stdin(Stdio::piped()).stdout(Stdio::null());
    command.stderr(Stdio::null()).env("AGB_EVENT", occasion.to_string());
    command.envs([("AGB_TITLE", title), ("AGB_MESSAGE", text)]);
    command.envs(url.iter().map(|url| ("AGB_URL", url)));
    command.envs(links.dashboard.iter().map(|url| ("AGB_DASHBOARD_URL", url)));
    let mut child = command.spawn().with_context(|| format!("could not start {program}"))?;
    if let Some(mut stdin) = child.stdin.take() {
        // The command does not have to read its input.
        _ = stdin.write_all(format!("{}\n", as_json(notification, links)).as_bytes()).await;
    }
    let status = child.wait().await?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}

/// Posts to a webhook. A webhook's address is its password, so no error may contain it.
async fn post(receiver: &Receiver, notification: &Notification, links: &Links) -> Result<()> {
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
        Shape::Json => as_json(notification, links),
        Shape::Ntfy => for_ntfy(&notification.message, links, &mut url)?,
        Shape::Slack => for_slack(&notification.message, links),
    };
    // reqwest would send a login in the address as a second authorization.
    _ = url.set_username("");
    _ = url.set_password(None);
    let token = receiver.token_env.as_ref().map(read).transpose()?;
    let mut request =
        agb_forge::http_client(&url)?.post(url).header(CONTENT_TYPE, "application/json");
    if let Some(token) = token {
        request = request.bearer_auth(token);
    }
    let answer =
        request.body(body.to_string()).send().await.map_err(reqwest::Error::without_url)?;
    let status = answer.status();
    ensure!(status.is_success(), "it answered {status}");
    Ok(())
}

fn as_json(Notification { id, at, message, .. }: &Notification, links: &Links) -> Value {
    json!({
        "id": id,
        "at": at.to_string(),
        "event": message.occasion,
        "title": message.title,
        "message": message.text,
        "url": message.url,
        "dashboardUrl": links.dashboard,
        "ticket": message.ticket.as_ref().map(ToString::to_string),
        "run": message.run,
    })
}

/// ntfy takes JSON at its root, with the topic inside. That keeps a title out of any header.
fn for_ntfy(message: &Message, links: &Links, url: &mut Url) -> Result<Value> {
    let path = url.path().trim_end_matches('/').to_owned();
    let (root, topic) = path.rsplit_once('/').context("its address names no topic")?;
    url.set_path(&format!("{root}/"));
    let priority = if message.occasion == Occasion::Breaker { 4 } else { 3 };
    let Message { title, text, .. } = message;
    Ok(
        json!({ "topic": topic, "title": title, "message": text, "click": links.best, "priority": priority }),
    )
}

/// Returns a message for Slack. An unescaped title could notify a whole channel, or disguise a
/// link.
fn for_slack(Message { title, text, .. }: &Message, links: &Links) -> Value {
    let link = links.best.as_ref().map(|url| format!("\n{url}")).unwrap_or_default();
    let text = format!("{title}\n{text}{link}")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    json!({ "text": text, "mrkdwn": false })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_leads_to_its_item_in_the_inbox_if_a_phone_can_open_that() {
        let message = Message {
            occasion: Occasion::PrReady,
            title: "A".into(),
            text: "B".into(),
            url: Some("https://forge.example/pull/2".into()),
            ticket: Some(agb_model::TicketId::Issue {
                project: "acme/shop".parse().unwrap(),
                number: 1,
            }),
            run: None,
        };
        let item = "http://mini.example/#/inbox/acme%2Fshop%231";
        for (is_lasting, link) in [(true, item), (false, "https://forge.example/pull/2")] {
            let url = "http://mini.example".parse().unwrap();
            let links = Links::of(&message, Some(Address { url, is_lasting }));
            assert_eq!(links.dashboard.as_deref(), Some(item));
            assert_eq!(for_slack(&message, &links)["text"], format!("A\nB\n{link}"));
        }
    }
}
