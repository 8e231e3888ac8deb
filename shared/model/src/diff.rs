//! A diff as a reviewer is shown it: whole, in parts that each fit one call.

const MAX_PART_BYTES: usize = 120_000;
/// A diff of more parts is not reviewed.
pub const MAX_PARTS: usize = 30;
/// No diff that is longer fits in those.
pub const MAX_BYTES: usize = MAX_PART_BYTES * MAX_PARTS;

/// `patches` are by path. A file's patch is cut only if it is too long for a part of its own, and then between lines if
/// it has any. What a terminal or a tokeniser might hide is spelt out.
pub fn parts(patches: Vec<(String, String)>) -> Vec<String> {
    let mut parts = vec![String::new()];
    for (path, patch) in patches {
        let (patch, mut heading) = (spelt_out(&patch), String::new());
        let mut rest = patch.as_str();
        while !rest.is_empty() {
            let most = &rest[..rest.floor_char_boundary(MAX_PART_BYTES)];
            let end = most.rfind('\n').filter(|_| most != rest).map_or(most.len(), |it| it + 1);
            let piece = heading + &rest[..end];
            match parts.last_mut() {
                Some(part) if part.is_empty() || part.len() + piece.len() <= MAX_PART_BYTES => {
                    *part += &piece
                }
                _ => parts.push(piece),
            }
            (rest, heading) = (&rest[end..], format!("(the patch of {path:?} goes on)\n"));
        }
    }
    parts
}

fn spelt_out(text: &str) -> String {
    let is_unseen = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
    };
    let mut spelt = String::new();
    for c in text.replace("\r\n", "\n").chars() {
        if is_unseen(c) { spelt.extend(c.escape_default()) } else { spelt.push(c) }
    }
    spelt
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
