//! Playing a real CLI's recorded output to the code that reads it.

use agb_model::Failure;

use super::{Cli, Heard};

/// `case` is a path under `recordings`.
pub(super) fn recording(case: &str) -> String {
    std::fs::read_to_string(format!("{}/recordings/{case}.jsonl", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

pub(super) fn replay(
    mut cli: impl Cli,
    output: &str,
    status: i32,
) -> (Result<String, Failure>, Heard) {
    let mut heard = Heard::default();
    let listened = output.lines().try_for_each(|line| cli.hear(line, &mut heard).map(drop));
    (listened.and_then(|()| cli.answer(status, &mut heard)), heard)
}

/// A reading's windows, as `span left reset`.
pub(super) fn windows(reading: &agb_model::Reading, family: &str) -> Vec<String> {
    let groups = reading.groups_of(&family.parse().unwrap());
    let windows = groups.iter().flat_map(|group| &group.windows);
    let reset =
        |time: Option<agb_model::Timestamp>| time.map_or("-".to_owned(), |it| it.to_string());
    windows.map(|it| format!("{} {} {}", it.span, it.left, reset(it.resets_at))).collect()
}

#[test]
fn garbage_or_silence_from_any_cli_is_no_answer_and_no_strike() {
    use agb_model::{Cause, ProviderKind};
    for kind in ProviderKind::BUILT_IN {
        for output in ["", "\u{0}\u{fffd}{", "[]\nnull\n7\n{\"type\":5,\"event\":[]}"] {
            let (mut cli, mut heard) = (super::cli_of(kind), Heard::default());
            output.lines().for_each(|line| _ = cli.hear(line, &mut heard).unwrap());
            let failure = cli.answer(0, &mut heard).unwrap_err();
            assert_eq!(failure.cause, Cause::ProviderUnavailable, "{kind:?} {output}");
        }
    }
}

#[test]
fn each_cli_is_known_to_wait_for_a_tool_from_its_start_to_its_end() {
    use agb_model::ProviderKind::{Claude, Codex, Gemini};
    let command = |step| {
        let item = serde_json::json!({ "id": "item_1", "type": "command_execution" });
        serde_json::json!({ "type": format!("item.{step}"), "item": item }).to_string()
    };
    for (kind, output) in [
        (Claude, recording("claude/recommended-edit")),
        (Codex, ["started", "completed"].map(command).join("\n")),
        (Gemini, recording("gemini/edit")),
    ] {
        let (mut cli, mut heard) = (super::cli_of(kind), Heard::default());
        let mut counts = vec![0];
        for line in output.lines() {
            cli.hear(line, &mut heard).unwrap();
            counts.push(heard.running_tools.len());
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
    let streams = files.filter(|file| file.path().extension().is_some_and(|it| it == "jsonl"));
    let streams: Vec<_> = streams.map(|it| std::fs::read_to_string(it.path()).unwrap()).collect();
    agb_fuzz::fuzz(
        &streams,
        &["{", "}", "[", "]", ",", ":", "\\u0000", "\\u001b", "\\n"],
        |output| {
            for kind in agb_model::ProviderKind::BUILT_IN {
                let (mut cli, mut heard) = (super::cli_of(kind), Heard::default());
                let listened = output.lines().try_for_each(|it| cli.hear(it, &mut heard).map(drop));
                if let Err(failure) = listened.and_then(|()| cli.answer(1, &mut heard)) {
                    assert!(!failure.summary.contains(char::is_control), "{kind:?} {failure:?}");
                }
                // Whatever it has heard can be shown.
                heard.reading.iter().for_each(|reading| _ = windows(reading, "claude_gpt"));
                assert!(heard.resets_at.is_none_or(|time| time.to_string().ends_with('Z')));
            }
        },
    );
}
