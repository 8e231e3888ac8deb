//! Fuzzes the readers of a gate's output.

use agb_model::Parser;

use super::test_output::Reader;
use super::{Tests, junit};
use crate::job::lines::Lines;

const WORDS: [&str; 7] = [
    " passed",
    " failed",
    ", ",
    " ... ok",
    "\nagb-metric: size 1.5e3 lower\n",
    "<failure/>",
    "&#10;",
];

#[test]
fn fuzz_gate_output() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/recordings/runners");
    let files =
        walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter().flatten();
    let outputs: Vec<_> = files.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect();
    agb_fuzz::fuzz(&outputs, &WORDS, |output| {
        let read_in_pieces_of = |size| {
            let mut reader = Reader::new(Parser::Auto);
            let mut lines = Lines::default();
            let whole: Vec<_> =
                output.as_bytes().chunks(size).flat_map(|chunk| lines.push(chunk)).collect();
            whole.into_iter().chain(lines.rest()).for_each(|line| _ = reader.read_line(&line));
            reader.finish()
        };
        let (counted, numbers) = read_in_pieces_of(usize::MAX);
        assert!(numbers.values().all(|(number, _)| number.is_finite()));
        assert_eq!(read_in_pieces_of(7), (counted.clone(), numbers));

        let mut reported = Tests::default();
        _ = junit::add_cases(output, &mut reported);
        assert!(reported.failed.len() <= reported.counts.failed as usize);
        for Tests { passed, failed, .. } in counted.iter().chain([&reported]) {
            assert!(passed.iter().chain(failed).all(|name| !name.contains(char::is_control)));
        }
    });
}
