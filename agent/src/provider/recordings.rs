//! Plays a real CLI's recorded output to its driver.

use agb_model::{Cause, Failure, ProviderKind};

use super::driver::new_driver;
use super::{CallState, Driver};

/// Reads a recording. `case` is its path under `recordings`.
pub(crate) fn recording(case: &str) -> String {
    std::fs::read_to_string(format!("{}/recordings/{case}.jsonl", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

pub(crate) fn replay(
    mut driver: impl Driver,
    output: &str,
    status: i32,
) -> (Result<String, Failure>, CallState) {
    let mut state = CallState::default();
    let read = output.lines().try_for_each(|line| driver.read_line(line, &mut state).map(drop));
    (read.and_then(|()| driver.answer(status, &mut state)), state)
}

/// Formats a reading's windows as `span left reset`.
pub(crate) fn windows(reading: &agb_model::Reading, family: &str) -> Vec<String> {
    let groups = reading.groups_of(&family.parse().unwrap());
    let windows = groups.iter().flat_map(|group| &group.windows);
    let reset =
        |time: Option<agb_model::Timestamp>| time.map_or("-".to_owned(), |time| time.to_string());
    windows
        .map(|window| format!("{} {} {}", window.span, window.left, reset(window.resets_at)))
        .collect()
}

#[test]
fn garbage_or_silence_from_any_cli_is_no_answer_and_no_strike() {
    for kind in ProviderKind::built_in() {
        for output in ["", "\u{0}\u{fffd}{", "[]\nnull\n7\n{\"type\":5,\"event\":[]}"] {
            let mut driver = new_driver(kind);
            let mut state = CallState::default();
            output.lines().for_each(|line| _ = driver.read_line(line, &mut state).unwrap());
            let failure = driver.answer(0, &mut state).unwrap_err();
            assert_eq!(failure.cause, Cause::ProviderUnavailable, "{kind:?} {output}");
        }
    }
}

#[test]
fn each_cli_is_known_to_wait_for_a_tool_from_its_start_to_its_end() {
    let command = |step| {
        let item = serde_json::json!({ "id": "item_1", "type": "command_execution" });
        serde_json::json!({ "type": format!("item.{step}"), "item": item }).to_string()
    };
    for (name, output) in [
        ("claude", recording("claude/recommended-edit")),
        ("codex", ["started", "completed"].map(command).join("\n")),
        ("gemini", recording("gemini/edit")),
    ] {
        let kind = ProviderKind::named(name).unwrap();
        let mut driver = new_driver(kind);
        let mut state = CallState::default();
        let mut counts = vec![0];
        for line in output.lines() {
            driver.read_line(line, &mut state).unwrap();
            counts.push(state.running_tools.len());
        }
        counts.dedup();
        assert!(
            counts.starts_with(&[0, 1, 0]) && counts.iter().max() == Some(&1),
            "{kind:?} {counts:?}"
        );
    }
}

#[test]
fn fuzz_provider_streams() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/recordings");
    let files = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let streams =
        files.filter(|file| file.path().extension().is_some_and(|ending| ending == "jsonl"));
    let streams: Vec<_> =
        streams.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect();
    agb_fuzz::fuzz(
        &streams,
        &["{", "}", "[", "]", ",", ":", "\\u0000", "\\u001b", "\\n"],
        |output| {
            for kind in ProviderKind::built_in() {
                let mut driver = new_driver(kind);
                let mut state = CallState::default();
                let read = output
                    .lines()
                    .try_for_each(|line| driver.read_line(line, &mut state).map(drop));
                if let Err(failure) = read.and_then(|()| driver.answer(1, &mut state)) {
                    assert!(!failure.summary.contains(char::is_control), "{kind:?} {failure:?}");
                }
                // Whatever was read can be formatted.
                state.reading.iter().for_each(|reading| _ = windows(reading, "claude_gpt"));
                assert!(state.resets_at.is_none_or(|time| time.to_string().ends_with('Z')));
            }
        },
    );
}
