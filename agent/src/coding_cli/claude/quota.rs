//! Reads Claude Code's quota. The free ways are tried first, and a model call last.

use agb_model::{Reading, Share, Span, Window};
use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};

use super::driver::{Claude, make_headless};
use super::login::key_helper;
use crate::provider::json::{events, share_left, text, time};
use crate::provider::login::Variables;
use crate::provider::probe::Probe;
use crate::provider::{Access, CallState, Driver};

const SPANS: [(&str, Span); 2] = [("five_hour", Span::FiveHour), ("seven_day", Span::Weekly)];

pub(super) async fn read(probe: &Probe<'_>) -> Result<Reading> {
    if !has_subscription(probe).await? {
        return Ok(Reading::Unmetered);
    }
    let model = &probe.callee.model;
    match ask_for_usage(probe, model).await? {
        Some(reading) => Ok(reading),
        None => call_for_one_turn(probe, model).await,
    }
}

async fn has_subscription(probe: &Probe<'_>) -> Result<bool> {
    let mut job = probe.job();
    if key_helper(&Variables::of(&job)).is_some() {
        return Ok(false);
    }
    job.args.extend(["--setting-sources", "", "auth", "status"].map(Into::into));
    let status: Value = serde_json::from_str(&probe.run(job).await?.stdout).unwrap_or_default();
    ensure!(status["loggedIn"] != false, "claude has no login; run `claude auth login`");
    let is_resold = status["apiProvider"].as_str().is_some_and(|provider| provider != "firstParty");
    Ok(!is_resold && status["apiKeySource"].is_null())
}

/// Asks for the usage without a model call. This does not work with a token from `claude
/// setup-token`.
pub(super) async fn ask_for_usage(probe: &Probe<'_>, model: &str) -> Result<Option<Reading>> {
    let mut job = probe.job();
    make_headless(&mut job, model, Access::ReadOnly);
    job.args.extend(["--input-format", "stream-json", "--no-session-persistence"].map(Into::into));
    let request = json!({ "subtype": "get_usage", "skip_behaviors": true });
    let line = json!({ "type": "control_request", "request_id": "usage", "request": request });
    job.stdin = format!("{line}\n").into();
    Ok(from_control_response(&probe.run(job).await?.stdout))
}

pub(super) async fn call_for_one_turn(probe: &Probe<'_>, model: &str) -> Result<Reading> {
    let mut job = probe.job();
    make_headless(&mut job, model, Access::ReadOnly);
    let tiny = ["--tools", "", "--system-prompt", "Reply ok.", "--max-turns", "1"];
    job.args.extend(tiny.into_iter().chain(["--no-session-persistence"]).map(Into::into));
    job.env.insert("CLAUDE_CODE_MAX_RETRIES".into(), "1".into());
    job.stdin = b"ok".into();
    let output = probe.run(job).await?;

    let mut claude = Claude::default();
    let mut state = CallState { stderr_line: output.stderr_line, ..CallState::default() };
    output.stdout.lines().for_each(|line| _ = claude.read_line(line, &mut state));
    let answer = claude.answer(output.status, &mut state);
    match (state.reading, answer) {
        (Some(reading), _) => Ok(reading),
        // The service answered and named no limit, as a gateway does.
        (None, Ok(_)) => Ok(Reading::Unmetered),
        (None, Err(failure)) => Err(anyhow!("{failure}")),
    }
}

/// Reads the answer to `get_usage`, in which `utilization` is a percentage.
fn from_control_response(output: &str) -> Option<Reading> {
    let response = events(output).find(|event| event["type"] == "control_response")?;
    let limits = &response["response"]["response"]["rate_limits"];
    let windows = SPANS.into_iter().filter_map(|(key, span)| {
        let left = share_left(&limits[key]["utilization"], 100.0)?;
        Some(Window { span, left, resets_at: time(&limits[key]["resets_at"]) })
    });
    Reading::of_all_models(
        windows.collect(),
        limits["extra_usage"]["is_enabled"] == true && is_spent(limits),
    )
}

fn is_spent(limits: &Value) -> bool {
    SPANS.iter().any(|(key, _)| share_left(&limits[key]["utilization"], 100.0) == Some(Share::NONE))
}

/// Reads a `rate_limit_event`, in which `utilization` is a fraction.
pub(super) fn from_event(info: &Value) -> Option<Reading> {
    let rejected_until = time(&info["resetsAt"]).filter(|_| info["status"] == "rejected");
    let windows = SPANS.into_iter().filter_map(|(key, span)| {
        // A limit of one model's, such as `seven_day_opus`, has no entry among the windows.
        if rejected_until.is_some() && text(&info["rateLimitType"]).starts_with(key) {
            return Some(Window { span, left: Share::NONE, resets_at: rejected_until });
        }
        let window = &info["unifiedWindows"][key];
        let left = share_left(&window["utilization"], 1.0)?;
        Some(Window { span, left, resets_at: time(&window["resetsAt"]) })
    });
    Reading::of_all_models(windows.collect(), info["isUsingOverage"] == true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provider::recordings::{recording, replay, windows};

    fn reading_of(case: &str) -> Option<Reading> {
        replay(Claude::default(), &recording(&format!("claude/{case}")), 0).1.reading
    }

    #[test]
    fn the_stream_gives_its_latest_reading() {
        let expected = ["5-hour 70% 2026-12-25T17:39:31Z", "weekly 87% 2026-12-29T03:59:31Z"];
        assert_eq!(windows(&reading_of("quota-allowed").unwrap(), "claude_gpt"), expected);
        assert_eq!(reading_of("err-429"), None);
    }

    #[test]
    fn billed_overage_is_a_spent_window() {
        let reading = reading_of("quota-overage").unwrap();
        assert!(reading.groups_of(&"claude_gpt".parse().unwrap())[0].has_overage);
        assert_eq!(windows(&reading, "claude_gpt")[0], "5-hour 0% 2026-12-25T17:39:31Z");
    }

    #[test]
    fn the_answer_to_get_usage_is_in_percent_and_may_be_empty() {
        let reading = from_control_response(&recording("claude/usage-control-after-turn")).unwrap();
        let expected = ["5-hour 76% 2026-12-25T17:39:37Z", "weekly 87% 2026-12-29T03:59:37Z"];
        assert_eq!(windows(&reading, "claude_gpt"), expected);
        assert_eq!(from_control_response(&recording("claude/usage-control-login-cold")), None);
    }
}
