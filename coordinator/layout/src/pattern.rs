//! Whether two globs can name the same file, whether or not that file exists yet.
//!
//! Globs are read in the same way as a plan's `scope`. In case of doubt, the answer is yes.

/// A glob whose braces expand to more alternatives than this is assumed to match any file.
const MAX_ALTERNATIVES: usize = 64;

#[derive(Debug, Clone)]
pub(crate) struct Pattern {
    pub(crate) text: String,
    alternatives: Vec<Vec<Step<Name>>>,
}

/// A path is a sequence of names, and a name is a sequence of characters. `None` matches any one
/// character.
type Name = Vec<Step<Option<char>>>;

#[derive(Debug, Clone)]
enum Step<T> {
    One(T),
    AnyNumber,
}

/// Normalizes a path as people write it to the form in which paths are compared.
pub(crate) fn normalize(written: &str) -> String {
    let written = written.trim();
    let parts: Vec<_> = written.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    match parts.join("/") {
        root if root.is_empty() => "**".to_owned(),
        folder if written.ends_with('/') => folder + "/**",
        path => path,
    }
}

pub(crate) fn is_glob(path: &str) -> bool {
    path.contains(['*', '?', '[', '{'])
}

/// Returns the prefix that every match of a glob starts with.
pub(crate) fn fixed_start(glob: &str) -> &str {
    glob.split(['*', '?', '[', '{']).next().unwrap_or_default()
}

impl Pattern {
    pub(crate) fn new(written: &str) -> Self {
        let text = normalize(written);
        let step = |name| if name == "**" { Step::AnyNumber } else { Step::One(read_name(name)) };
        let readings = expand_braces(&text);
        let mut alternatives: Vec<_> =
            readings.iter().map(|glob| glob.split('/').map(step).collect()).collect();
        // The text also matches literally, as in `app/[id].ts`, and so does everything in that
        // folder.
        if !text.contains('*') {
            alternatives.push(literal(&text).chain([Step::AnyNumber]).collect());
        }
        Self { text, alternatives }
    }

    pub(crate) fn fixed_start(&self) -> &str {
        fixed_start(&self.text)
    }

    pub(crate) fn covers(&self, file: &str) -> bool {
        let path: Vec<_> = literal(file).collect();
        self.alternatives.iter().any(|own| paths_meet(own, &path))
    }

    pub(crate) fn meets(&self, other: &Self) -> bool {
        self.alternatives.iter().any(|a| other.alternatives.iter().any(|b| paths_meet(a, b)))
    }
}

fn literal(path: &str) -> impl Iterator<Item = Step<Name>> {
    path.split('/')
        .map(|name| Step::One(name.chars().map(|character| Step::One(Some(character))).collect()))
}

fn read_name(name: &str) -> Name {
    let mut steps = Vec::new();
    let mut characters = name.chars();
    while let Some(character) = characters.next() {
        steps.push(match character {
            '*' => Step::AnyNumber,
            '?' => Step::One(None),
            '[' if characters.clone().any(|next| next == ']') => {
                characters.find(|next| *next == ']');
                Step::One(None)
            }
            character => Step::One(Some(character)),
        });
    }
    steps
}

fn expand_braces(glob: &str) -> Vec<String> {
    let mut open = vec![glob.to_owned()];
    let mut done = Vec::new();
    while let Some(glob) = open.pop() {
        let innermost = glob.split_once('}').and_then(|(a, b)| Some((a.rsplit_once('{')?, b)));
        match innermost {
            None => done.push(glob),
            Some(((before, choices), after)) => {
                open.extend(choices.split(',').map(|choice| [before, choice, after].concat()));
            }
        }
        if open.len() + done.len() > MAX_ALTERNATIVES {
            return vec!["**".to_owned()];
        }
    }
    done
}

fn paths_meet(a: &[Step<Name>], b: &[Step<Name>]) -> bool {
    sequences_meet(a, b, |a, b| sequences_meet(a, b, characters_meet))
}

fn characters_meet(a: &Option<char>, b: &Option<char>) -> bool {
    a.is_none() || b.is_none() || a == b
}

/// Whether some sequence matches both patterns.
fn sequences_meet<T>(a: &[Step<T>], b: &[Step<T>], meet: impl Fn(&T, &T) -> bool) -> bool {
    // `reached[i][j]` says whether the first `i` steps of `a` and the first `j` steps of `b` can
    // match the same sequence.
    let mut reached = vec![vec![false; b.len() + 2]; a.len() + 2];
    reached[0][0] = true;
    for i in 0..=a.len() {
        for j in 0..=b.len() {
            match (a.get(i), b.get(j)) {
                _ if !reached[i][j] => {}
                (Some(Step::AnyNumber), _) | (_, Some(Step::AnyNumber)) => {
                    reached[i + 1][j] = true;
                    reached[i][j + 1] = true;
                }
                (Some(Step::One(a)), Some(Step::One(b))) => reached[i + 1][j + 1] |= meet(a, b),
                _ => {}
            }
        }
    }
    reached[a.len()][b.len()]
}
