//! What safe code cannot do. `ui/*.stderr` hold the compiler's reasons.

#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
