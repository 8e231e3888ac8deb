//! Splits a diff for a reviewer into parts that each fit one model call. Nothing is left out.

const MAX_PART_BYTES: usize = 120_000;
/// A diff with more parts than this is not reviewed.
pub const MAX_PARTS: usize = 30;
/// A longer diff cannot fit in `MAX_PARTS` parts.
pub const MAX_BYTES: usize = MAX_PART_BYTES * MAX_PARTS;

/// Packs `patches`, each a path with its patch, into parts. A patch is cut only if it is too long
/// for a part of its own, and then between lines if possible. Characters that a terminal or a
/// tokeniser might hide are escaped.
pub fn parts(patches: Vec<(String, String)>) -> Vec<String> {
    let mut parts = vec![String::new()];
    for (path, patch) in patches {
        let patch = escape_invisible(&patch);
        let mut heading = String::new();
        let mut rest = patch.as_str();
        while !rest.is_empty() {
            let most = &rest[..rest.floor_char_boundary(MAX_PART_BYTES)];
            let end =
                most.rfind('\n').filter(|_| most != rest).map_or(most.len(), |newline| newline + 1);
            let piece = heading + &rest[..end];
            match parts.last_mut() {
                Some(part) if part.is_empty() || part.len() + piece.len() <= MAX_PART_BYTES => {
                    *part += &piece
                }
                _ => parts.push(piece),
            }
            rest = &rest[end..];
            heading = format!("(the patch of {path:?} goes on)\n");
        }
    }
    parts
}

fn escape_invisible(text: &str) -> String {
    let is_invisible = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
    };
    let mut escaped = String::new();
    for c in text.replace("\r\n", "\n").chars() {
        if is_invisible(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_hold_every_byte_however_the_lines_fall() {
        let patches = [
            "+a\n".to_owned(),
            "+é\n".repeat(70_000),
            "é".repeat(130_000),
            "+\0\u{202e}\n".to_owned(),
        ];
        let parts = parts(patches.iter().map(|patch| ("f".to_owned(), patch.clone())).collect());
        assert!(parts.iter().all(|part| part.len() < MAX_PART_BYTES + 50));
        let whole = parts.concat().replace("(the patch of \"f\" goes on)\n", "");
        assert!(whole == patches[..3].concat() + "+\\u{0}\\u{202e}\n");
    }
}
