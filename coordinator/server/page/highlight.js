// Tells comments, strings, numbers and keywords apart, well enough to read a diff by.

const KEYWORDS = `abstract and as assert async await break case catch class const continue def default defer del do
  done elif else elsif end enum esac except export extends false False fi final finally fn for from func function go if
  impl implements import in instanceof interface is lambda let loop match mod module mut new nil None not null or
  package pass private protected pub public raise range return self static struct super switch then this throw trait
  true True try type typeof undefined unless unsafe use val var void when where while with yield`.split(/\s+/);

const SLASHES = String.raw`//.*|/\*[^]*?(?:\*/|(?![^]))`;
const HASH = String.raw`(?<![\w$\{])#.*`;
const DOUBLE = String.raw`"(?:\\.|[^"\\\n])*"`;
const SINGLE = String.raw`(?<!\w\w)'(?:\\.|[^'\\\n])*'`;
const CHARACTER = String.raw`'(?:\\[^'\n]+|\\'|[^'\\\n])'`;
const TICKED = "`[^`]*`";
const TRIPLE = `"""[^]*?"""`;
const NEVER = "(?!)";

/** @type {[endings: string, comment: string, string: string[], hasKeywords: boolean][]} */
const LANGUAGES = [
  ["c cc cpp cs h hpp java kt m rs scala swift zig proto", SLASHES, [TRIPLE, DOUBLE, CHARACTER], true],
  ["cjs cts dart go js jsx mjs mts php svelte ts tsx vue", SLASHES, [DOUBLE, SINGLE, TICKED], true],
  ["bash ex exs pl py pyi r rb sh zsh", HASH, [TRIPLE, DOUBLE, SINGLE], true],
  ["hs lua sql", "--.*", [DOUBLE, SINGLE], true],
  ["cfg dockerfile ini makefile tf toml yaml yml", HASH, [DOUBLE, SINGLE], false],
  ["css json jsonc less scss", String.raw`/\*[^]*?\*/`, [DOUBLE, SINGLE], false],
  ["html svg xml", "<!--[^]*?-->", [DOUBLE], false],
];

const PATTERNS = new Map(
  LANGUAGES.flatMap(([endings, comment, strings, hasKeywords]) => {
    const keyword = hasKeywords ? String.raw`(?<![.\w])(?:${KEYWORDS.join("|")})\b` : NEVER;
    const parts = { comment, string: strings.join("|"), number: String.raw`\b\d[\w.]*`, keyword };
    const source = Object.entries(parts).map(([kind, part]) => `(?<${kind}>${part})`);
    return endings.split(" ").map((ending) => [ending, new RegExp(source.join("|"), "g")]);
  }),
);

/** A longer line is minified, and would only be slow to match. */
const MAX_LINE_CHARS = 1000;

/**
 * Splits each of some lines that follow each other in a file into its tokens.
 * @param {string} path
 * @param {string[]} lines
 * @returns {Token[][]}
 */
export function highlight(path, lines) {
  const pattern = PATTERNS.get(path.split(/[./]/).pop()?.toLowerCase() ?? "");
  if (!pattern || lines.some((line) => line.length > MAX_LINE_CHARS)) return lines.map((line) => [[line, ""]]);
  const text = lines.join("\n");
  /** @type {Token[][]} */
  const tokens = [[]];
  const add = (/** @type {string} */ piece, /** @type {string} */ kind) =>
    piece.split("\n").forEach((part, index) => {
      if (index > 0) tokens.push([]);
      if (part) tokens[tokens.length - 1].push([part, kind]);
    });
  let end = 0;
  for (const { 0: found, index, groups = {} } of text.matchAll(pattern)) {
    add(text.slice(end, index), "");
    add(found, Object.keys(groups).find((kind) => groups[kind] !== undefined) ?? "");
    end = index + found.length;
  }
  add(text.slice(end), "");
  return tokens;
}

/**
 * Gives the class `edit` to the part of a line that its counterpart does not share.
 * @param {Token[]} tokens
 * @param {string} other
 * @returns {Token[]}
 */
export function markEdit(tokens, other) {
  const own = tokens.map(([text]) => text).join("");
  const shortest = Math.min(own.length, other.length);
  let from = 0;
  while (from < shortest && own[from] === other[from]) from += 1;
  let kept = 0;
  while (from + kept < shortest && own.at(-1 - kept) === other.at(-1 - kept)) kept += 1;
  const to = own.length - kept;
  // Two lines with little in common are no edit of one another.
  const isEdit = (from + kept) * 2 >= Math.max(own.length, other.length);
  if (!isEdit || !own.slice(from, to).isWellFormed()) return tokens;
  let start = 0;
  return tokens.flatMap(([text, kind]) => {
    const [left, right] = [from - start, to - start].map((place) => Math.max(0, place));
    start += text.length;
    /** @type {Token[]} */
    const parts = [
      [text.slice(0, left), kind],
      [text.slice(left, right), `${kind} edit`],
      [text.slice(right), kind],
    ];
    return parts.filter(([part]) => part);
  });
}
