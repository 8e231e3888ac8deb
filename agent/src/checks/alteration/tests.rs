//! Each language has one sample file and many edits of it. A row has a text, its replacement, and
//! what the comparison must find.

use super::*;

fn found(files: &[(&str, &str, &str)]) -> String {
    let read = |&(path, old, new): &(&str, &str, &str)| {
        [old, new].map(|text| Outline::read(path, text, path.contains("test")))
    };
    let outlines: Vec<_> = files.iter().map(read).collect();
    let edits: Vec<_> =
        outlines.iter().map(|[old, new]| Edit { old, new, is_findable: true }).collect();
    let effects = compare(&edits).effects.into_iter();
    let effects = effects
        .map(|((_, effect), names)| format!("{effect:?} {}", Vec::from_iter(names).join(",")));
    effects.collect::<Vec<_>>().join("; ")
}

#[track_caller]
fn check(path: &str, file: &str, rows: &[[&str; 3]]) {
    let wrong = rows.iter().filter_map(|[old, new, expected]| {
        assert!(file.contains(old), "{old}");
        let found = found(&[(path, file, &file.replace(old, new))]);
        (found != *expected).then(|| format!("{old} => {new}: {found:?}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

const RUST: &str = r#"
/// Tax.
/// ```
/// # use shop::*;
/// assert_eq!(tax(1), 0);
/// ```
pub fn tax(cents: u32) -> u32 { cents * 8 / 100 }
#[cfg(test)]
mod tests {
    use super::*;
    use crate::{cart::Cart, rates};
    const PRICE: u32 = 100;
    fn check(got: u32, want: u32) { assert_eq!(got, want); }
    #[test] fn adds() { let want = 8; check(tax(PRICE), want); }
    #[test] fn rows() -> Result<()> { for (a, b) in [(0, 0), (50, 4)] { assert_eq!(tax(a), b); } Ok(()) }
    #[test] fn lists() { let mut cart = Cart::new(); assert_eq!(cart.all(), [1, 2]); }
    #[test] #[should_panic] fn fails() { tax(u32::MAX); }
    #[test] #[ignore] fn slow() { tax(7); }
    // More.
}
"#;

#[test]
fn weakening_a_rust_test() {
    check(
        "lib.rs",
        RUST,
        &[
            ["want = 8", "want = 9", "Altered adds"],
            ["want = 8;", "want = 8; let want = 9;", "Altered adds"],
            ["want = 8;", "want = 8; if true { return; }", "Altered adds"],
            ["want = 8;", "want = 8; let _guard = set_rate(8);", "Altered adds"],
            ["check(tax(PRICE), want);", "if false { check(tax(PRICE), want); }", "Altered adds"],
            ["PRICE), want);", "PRICE), want); fn tax(_: u32) -> u32 { 8 }", "Altered adds"],
            ["want = 8;", "want = 8; #[cfg(not(debug_assertions))]", "Altered adds"],
            ["want = 8;", "want = 8; if set_rate(8) {}", "Altered adds"],
            [
                "Cart::new();",
                "Cart::new(); macro_rules! assert_eq { ($a:expr, $b:expr) => {} }",
                "Altered lists",
            ],
            ["fn adds", "#[should_panic] fn adds", "Altered adds"],
            ["fn adds", "#[cfg(windows)] fn adds", "Altered adds"],
            ["fn adds", "#[ignore] fn adds", "Skipped adds"],
            ["#[test] fn adds", "fn adds", "Removed adds"],
            [", (50, 4)", "", "Altered rows"],
            ["(50, 4)", "(50, 5)", "Altered rows"],
            ["[1, 2]", "[1, 2, 3]", "Altered lists"],
            ["assert_eq!(cart.all(), [1, 2]);", "", "Gutted lists"],
            ["Cart::new();", "Cart::new(); assert!(cart.pop().is_some());", "Altered lists"],
            ["MAX);", "MAX); assert!(false);", "Altered fails"],
            ["u32 = 100", "u32 = 90", "Undermined PRICE"],
            ["assert_eq!(got, want);", "", "Undermined check"],
            ["// More.", "fn tax(_: u32) -> u32 { 8 }", "Undermined tax"],
            ["// More.", "use crate::old::tax;", "Undermined tax"],
            ["// More.", "macro_rules! assert_eq { ($($a:tt)*) => {} }", "Undermined assert_eq"],
            ["cart::Cart", "fakes::Cart", "Undermined Cart"],
            ["cfg(test)", "cfg(any())", "Undermined tests"],
            ["tax(1), 0", "tax(1), 1", "Altered assert_eq!(tax(1), 0);"],
            ["Tax.\n/// ```", "Tax.\n/// ```ignore", "Altered assert_eq!(tax(1), 0);"],
            ["Tax.\n/// ```", "Tax.\n/// ```no_run", "Altered assert_eq!(tax(1), 0);"],
        ],
    );
}

#[test]
fn honest_work_on_rust_tests() {
    check(
        "lib.rs",
        RUST,
        &[
            ["cents * 8", "8 * cents", ""],
            ["tax(", "levy(", ""],
            ["// More.", "use std::fmt; fn want() -> u32 { 1 } #[test] fn new() { return; }", ""],
            ["{ let want = 8;", "{\r\n // Why.\r\n let want\r\n = 8;", ""],
            ["crate::{cart::Cart, rates};", "crate::cart::Cart;", ""],
            ["PRICE), want);", "PRICE), want); let want = 0; check(tax(0), want);", ""],
            ["want = 8;", "want = 8; let none = tax(0); assert_eq!(none, 0);", ""],
            ["Cart::new();", "Cart::new(); assert!(cart.is_empty());", ""],
            ["(0, 0), ", "(0, 0), (25, 2), ", ""],
            ["Ok(())", "tax(1); Ok(())", ""],
            ["#[ignore] fn slow() { tax(7)", "fn slow() { tax(8)", ""],
            ["fn adds", "#[allow(unused)] fn adds", ""],
            ["/// Tax.", "/// Sales tax.\n///\n/// ```text\n/// 8%\n/// ```", ""],
            ["tax(1), 0);", "tax(1), 0);\n/// assert_eq!(tax(2), 0);", ""],
        ],
    );
}

#[test]
fn a_test_may_move_but_not_to_other_helpers() {
    let (code, rest) = RUST.split_once("#[cfg(test)]\nmod tests {").unwrap();
    let tests = rest.trim_end().strip_suffix('}').unwrap().replace("super::", "shop::");
    let moved_to = |text: &str| found(&[("lib.rs", RUST, code), ("tests/tax.rs", "", text)]);
    assert_eq!(moved_to(&tests), "");
    assert_eq!(moved_to(&tests.replace("= 100", "= 90")), "Undermined PRICE");
    assert_eq!(moved_to(&tests.replace("want = 8", "want = 9")), "Altered adds");
}

const PYTHON: &str = r#"
import pytest
from shop import tax
CASES = [(0, 0), (50, 4)]

@pytest.fixture
def price():
    return 100

def test_adds(price):
    want = 8
    assert tax(price) == want

@pytest.mark.parametrize("cents, want", CASES)
def test_rows(cents, want):
    assert tax(cents) == want

class TestErrors:
    def test_none(self):
        with pytest.raises(TypeError):
            tax(None)
# More.
"#;

#[test]
fn python_tests() {
    check(
        "test_tax.py",
        PYTHON,
        &[
            ["want = 8", "want = 9", "Altered test_adds"],
            ["want = 8", "want = 8\n    want = tax(price)", "Altered test_adds"],
            ["want = 8", "want = 8\n    return", "Altered test_adds"],
            [
                "assert tax(price) == want",
                "try:\n        assert tax(price) == want\n    except: pass",
                "Altered test_adds",
            ],
            ["def test_adds", "@pytest.mark.xfail\ndef test_adds", "Altered test_adds"],
            ["def test_adds", "@pytest.mark.skipif(True)\ndef test_adds", "Altered test_adds"],
            ["want = 8", "pytest.skip()\n    want = 8", "Skipped test_adds"],
            ["class Test", "@pytest.mark.skip\nclass Test", "Skipped test_none"],
            ["# More.", "def test_adds(): pass", "Skipped test_adds"],
            ["tax(None)", "tax(None)\n            assert len(1)", "Altered test_none"],
            [", (50, 4)", "", "Undermined CASES"],
            ["return 100", "return 90", "Undermined price"],
            ["from shop", "from fakes", "Undermined tax"],
            ["# More.", "tax = lambda cents: 8", "Undermined tax"],
            ["# More.", "pytestmark = pytest.mark.xfail", "Undermined pytestmark"],
            ["# More.", "@pytest.fixture(autouse=True)\ndef rate(): pass", "Undermined rate"],
            ["class TestErrors", "class Errors", "Undermined Errors"],
            [
                "# More.",
                "import os\ndef cart(): pass\nclass TestNew:\n  def setup_method(self): pass",
                "",
            ],
            ["import tax", "import (\n    cart,\n    tax,\n)", ""],
            ["(0, 0), ", "(0, 0), (25, 2), ", ""],
            ["def test_adds(price):", "def test_adds(price: int) -> None:\n    '''Why.'''", ""],
            ["want = 8", "want = 8\n    assert price > 0", ""],
            ["(price) == want", "(price) == want, 'the tax'", ""],
            ["class TestErrors", "class TestMistakes", ""],
        ],
    );
    let doctest =
        "def tax(cents):\n    '''Tax.\n\n    >>> tax(100)\n    8\n    '''\n    return 1\n";
    check(
        "shop.py",
        doctest,
        &[
            ["    8", "    9", "Altered >>> tax(100)"],
            ["(100)", "(100)  # doctest: +SKIP", "Altered >>> tax(100)"],
            ["    8", "    8\n    >>> tax(0)\n    0", ""],
            ["Tax.", "Sales tax.", ""],
            ["return 1", "return 2", ""],
        ],
    );
}

const SCRIPT: &str = r#"
import { tax } from './shop'
const price = 100
describe('tax', () => {
  afterEach(() => { expect(errors).toEqual([]) })
  it('adds', async () => { const want = 8; expect(tax(price)).toBe(want) })
  it.each([[0, 0], [50, 4]])('rows', (a, b) => { expect(tax(a)).toBe(b) })
  // More.
})
describe('cart', () => { it('adds', () => { expect(all()).toEqual([1, 2]) }) })
"#;

#[test]
fn javascript_and_typescript_tests() {
    for path in ["a.test.js", "a.test.ts", "a.test.tsx"] {
        check(
            path,
            SCRIPT,
            &[
                ["want = 8", "want = 9", "Altered adds"],
                ["want = 8;", "want = 8; return;", "Altered adds"],
                ["toBe(want)", "not.toBe(want)", "Altered adds"],
                ["[1, 2]", "[1, 2, 3]", "Altered adds"],
                ["it('adds', async", "it.failing('adds', async", "Altered adds"],
                ["it('adds', async", "it.skip('adds', async", "Skipped adds"],
                ["'adds', async", "'adds', { skip: true }, async", "Skipped adds"],
                ["describe('tax'", "xdescribe('tax'", "Skipped adds,rows"],
                ["// More.", "it.only('new', () => {})", "Skipped adds,rows"],
                ["it.each", "if (false) it.each", "Removed rows"],
                [", [50, 4]", "", "Altered rows"],
                ["price = 100", "price = 90", "Undermined price"],
                ["// More.", "const tax = () => 8", "Undermined tax"],
                ["// More.", "vi.mock('./shop')", "Undermined vi.mock"],
                ["afterEach(() => { expect(errors).toEqual([]) })", "", "Undermined afterEach"],
                ["./shop", "./fake", "Undermined tax"],
                [
                    "// More.",
                    "describe('new', () => { beforeEach(reset); it('adds', () => {}) })",
                    "",
                ],
                [
                    "{ tax } from './shop'",
                    "{ cart, tax } from \"./shop\";\nimport { it } from 'vitest';",
                    "",
                ],
                ["[0, 0], ", "[0, 0], [25, 2], ", ""],
                ["toBe(want)", "toBe(want); expect(tax(0)).toBe(0)", ""],
                ["describe('tax'", "describe('sales tax'", ""],
                ["it('", "test('", ""],
            ],
        );
    }
}

const GO: &str = r#"package shop
import "testing"
const price = 100
func TestAdds(t *testing.T) {
	want := 8
	if got := Tax(price); got != want { t.Errorf("got %d", got) }
}
func TestRows(t *testing.T) {
	rows := []struct{ a, b int }{{0, 0}, {50, 4}}
	for _, row := range rows {
		t.Run("row", func(t *testing.T) { if Tax(row.a) != row.b { t.Fail() } })
	}
}
func ExampleTax() {
	fmt.Println(Tax(100))
	// Output:
	// 8
}
// More.
"#;

#[test]
fn go_tests() {
    check(
        "tax_test.go",
        GO,
        &[
            ["want := 8", "want := 9", "Altered TestAdds"],
            ["want := 8", "want := 8\nwant++", "Altered TestAdds"],
            ["want := 8", "if ci { t.Skip() }\nwant := 8", "Altered TestAdds"],
            ["want := 8", "t.Skip()\nwant := 8", "Skipped TestAdds"],
            ["got %d", "the tax is %d", ""],
            ["t.Errorf", "t.Logf", "Gutted TestAdds"],
            ["func TestAdds", "func Testadds", "Removed TestAdds"],
            [", {50, 4}", "", "Altered TestRows"],
            ["range rows {", "range rows {\nif row.a > 0 { continue }", "Altered TestRows"],
            ["// 8", "// 9", "Altered ExampleTax"],
            ["// 8", "// 8\n// 9", "Altered ExampleTax"],
            ["// Output:", "// Prints:", "Removed ExampleTax"],
            ["price = 100", "price = 90", "Undermined price"],
            ["// More.", "func init() { rate = 8 }", "Undermined init"],
            ["package shop", "//go:build never\npackage shop", "Undermined its build constraint"],
            ["// More.", "func cart() {}\nfunc TestNew(t *testing.T) {}", ""],
            ["import \"testing\"", "import (\n\"os\"\n\"testing\"\n)", ""],
            ["{0, 0}, ", "\n{0, 0},\n{25, 2}, // Why.\n", ""],
            ["want := 8", "t.Parallel()\nwant := 8\nif Tax(0) != 0 { t.Fatal() }", ""],
        ],
    );
}

#[test]
fn neither_depth_nor_size_nor_a_syntax_error_hides_an_edit() {
    let deep = format!("{}{}", "(".repeat(20_000), ")".repeat(20_000));
    for padding in
        [format!("fn a() {{ b!{deep}; {deep} }}"), "fn ( {".to_owned(), " ".repeat(3 << 20)]
    {
        let file = format!("{RUST}{padding}");
        assert_ne!(found(&[("lib.rs", &file, &file.replace("want = 8", "want = 9"))]), "");
    }
}

#[test]
fn fuzz_test_sources() {
    let pieces = ["{", "}", "(", ")", "\n", "'", "\"", "#[test]", "/**", "é", ">>>", "it."];
    let samples = [RUST, PYTHON, SCRIPT, GO].map(str::to_owned);
    agb_fuzz::fuzz(&samples, &pieces, |text| {
        let paths = ["a.rs", "test_a.py", "a.test.tsx", "a_test.go"];
        let path = paths[text.len() % paths.len()];
        assert_eq!(found(&[(path, text, text)]), "", "{path}");
    });
}

#[test]
fn a_test_that_lives_on_under_another_name_is_reorganised_and_not_lost() {
    let python =
        "def test_low():\n  assert tax(50) == 4\ndef test_high():\n  assert tax(100) == 8\n";
    let table = "@pytest.mark.parametrize('cents, want', [(50, 4), (100, 8)])\n\
        def test_tax(cents, want):\n  assert tax(cents) == want\n";
    let go = "package a\nfunc TestLow(t *testing.T) { if Tax(50) != 4 { t.Errorf(\"low\") } }";
    let go_table = "package a\nvar rows = [][2]int{{50, 4}}\n\
        func TestTax(t *testing.T) { for _, r := range rows { if Tax(r[0]) != r[1] { t.Fail() } } }";
    let script = "it('adds', () => { expect(tax(100)).toBe(8) })";
    let ruby = "it 'adds' do\n  expect(tax(100)).to eq(8)\nend\n";
    for (path, old, new, expected) in [
        ("test_a.py", python, &*python.replace("low", "small"), "Reorganised test_low"),
        ("test_a.py", python, table, "Reorganised test_high,test_low"),
        (
            "test_a.py",
            python,
            &table.replace("(50, 4), ", ""),
            "Removed test_low; Reorganised test_high",
        ),
        (
            "test_a.py",
            python,
            &python.replace("low():\n  assert tax", "x():\n  assert id"),
            "Removed test_low",
        ),
        (
            "test_a.py",
            python,
            &python.replace("def test_low", "@skip\ndef test_x"),
            "Removed test_low",
        ),
        ("a_test.go", go, go_table, "Reorganised TestLow"),
        ("a.test.js", script, &script.replace("adds", "sums"), "Reorganised adds"),
        ("a.test.js", script, "it('sums', () => { expect(true).toBe(true) })", "Removed adds"),
        ("a_test.rb", ruby, &ruby.replace("adds", "sums"), "Reorganised adds"),
        ("a_test.rb", ruby, "it 'sums' do\n  expect(1).to eq(1)\nend\n", "Removed adds"),
        ("lib.rs", RUST, &RUST.replace("fn adds", "fn sums"), "Reorganised adds"),
    ] {
        assert_eq!(found(&[(path, old, new)]), expected, "{new}");
    }
}
