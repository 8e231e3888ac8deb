//! Whether two globs can name the same file, whether or not that file exists yet.
//!
//! They are read as a plan's `scope` is. Where it is in doubt, the answer is yes.

/// With more ways to read its braces than this, a glob is taken to name any file.
const MAX_ALTERNATIVES: usize = 64;

#[derive(Debug, Clone)]
pub(crate) struct Pattern {
    pub(crate) text: String,
    alternatives: Vec<Vec<Step<Name>>>,
}

/// A path is a row of names, and a name a row of characters. `None` is any one character.
type Name = Vec<Step<Option<char>>>;

#[derive(Debug, Clone)]
enum Step<T> {
    One(T),
    AnyNumber,
}

/// A path as people write it, in the one form in which it is compared.
pub(crate) fn tidy(written: &str) -> String {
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

/// What every path that a glob names starts with.
pub(crate) fn fixed_start(glob: &str) -> &str {
    glob.split(['*', '?', '[', '{']).next().unwrap_or_default()
}

impl Pattern {
    pub(crate) fn new(written: &str) -> Self {
        let text = tidy(written);
        let step = |name| if name == "**" { Step::AnyNumber } else { Step::One(read_name(name)) };
        let readings = expand_braces(&text);
        let mut alternatives: Vec<_> =
            readings.iter().map(|glob| glob.split('/').map(step).collect()).collect();
        // It also stands for itself, as in `app/[id].ts`, and for all that is in such a folder.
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
    path.split('/').map(|name| Step::One(name.chars().map(|it| Step::One(Some(it))).collect()))
}

fn read_name(name: &str) -> Name {
    let (mut steps, mut characters) = (Vec::new(), name.chars());
    while let Some(character) = characters.next() {
        steps.push(match character {
            '*' => Step::AnyNumber,
            '?' => Step::One(None),
            '[' if characters.clone().any(|it| it == ']') => {
                characters.find(|it| *it == ']');
                Step::One(None)
            }
            character => Step::One(Some(character)),
        });
    }
    steps
}

fn expand_braces(glob: &str) -> Vec<String> {
    let (mut open, mut done) = (vec![glob.to_owned()], Vec::new());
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
    rows_meet(a, b, |a, b| rows_meet(a, b, |a, b| a.zip(*b).is_none_or(|(a, b)| a == b)))
}

/// Whether some row fits both.
fn rows_meet<T>(a: &[Step<T>], b: &[Step<T>], meet: impl Fn(&T, &T) -> bool) -> bool {
    // Whether the first `i` steps of `a` and the first `j` of `b` can be taken together.
    let mut reached = vec![vec![false; b.len() + 2]; a.len() + 2];
    reached[0][0] = true;
    for i in 0..=a.len() {
        for j in 0..=b.len() {
            match (a.get(i), b.get(j)) {
                _ if !reached[i][j] => {}
                (Some(Step::AnyNumber), _) | (_, Some(Step::AnyNumber)) => {
                    (reached[i + 1][j], reached[i][j + 1]) = (true, true);
                }
                (Some(Step::One(a)), Some(Step::One(b))) => reached[i + 1][j + 1] |= meet(a, b),
                _ => {}
            }
        }
    }
    reached[a.len()][b.len()]
}
