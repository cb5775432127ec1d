//! The manual, followed as a new user would: in an empty folder beside the repository.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use rushmem::SETTINGS;
use rushmem_tests::{Ended, run};
use tempfile::TempDir;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const BUILT: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/manual");

fn page(name: &str) -> String {
    fs::read_to_string(format!("{ROOT}/docs/{name}.md")).unwrap()
}

/// Each block of code in a page, after the last line before it.
fn blocks(page: &str) -> Vec<(&str, &str)> {
    let parts = Vec::from_iter(page.split("```"));
    let pairs = parts.chunks_exact(2).map(|pair| {
        let before = pair[0].trim_end().lines().last().unwrap_or_default();
        (before, pair[1].split_once('\n').unwrap().1)
    });
    pairs.collect()
}

fn write(path: PathBuf, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// The examples of the memory model, each with its name.
fn examples(page: &str) -> Vec<(&str, &str)> {
    let codes = blocks(page).into_iter().map(|(_, code)| code);
    let named = codes.filter_map(|code| Some((code.strip_prefix("fn ")?.split_once('(')?.0, code)));
    named.collect()
}

/// A program that runs the example that its argument names, such as `wrong::flag_after_data`.
fn program_of_examples(page: &str) -> String {
    let (imports, examples) = (blocks(page)[0].1, examples(page));
    let right = String::from_iter(examples.iter().map(|(_, code)| format!("pub {code}")));
    let wrong = String::from_iter(
        right
            .split_inclusive('\n')
            .filter(|it| !it.contains("needed")),
    );
    let arms = String::from_iter(["right", "wrong"].iter().flat_map(|form| {
        (examples.iter()).map(move |(name, _)| format!("\"{form}::{name}\" => {form}::{name},"))
    }));
    format!(
        "mod right {{ {imports} {right} }}
        mod wrong {{ {imports} {wrong} }}
        fn main() -> Result<(), rushmem::Error> {{
            let example = match &*std::env::args().nth(1).unwrap() {{ {arms} _ => panic!() }};
            rushmem::run(|job| {{
                let (data, flag) = (job.alloc_zeroed(4)?, job.alloc_zeroed(1)?);
                example(&job.ctx()?, data.all(), flag.at(0));
                job.barrier_all()
            }})
        }}"
    )
}

/// An empty folder with the repository in it.
fn home() -> TempDir {
    let home = tempfile::tempdir().unwrap();
    symlink(ROOT, home.path().join("rushmem")).unwrap();
    home
}

/// It takes the versions that the repository has locked, which are at hand.
fn cargo(package: &Path, arguments: &str) {
    fs::copy(format!("{ROOT}/Cargo.lock"), package.join("Cargo.lock")).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(arguments.split(' ')).current_dir(package);
    run(cargo.env("CARGO_TARGET_DIR", BUILT)).assert(0, &[]);
}

fn job(options: &str, program: &str, argument: &str) -> Ended {
    let mut rushmem = Command::new(env!("CARGO_BIN_EXE_rushmem"));
    rushmem.arg("run").args(options.split(' '));
    run(rushmem
        .arg(format!("{BUILT}/debug/{program}"))
        .arg(argument))
}

#[test]
fn the_programs_do_what_the_pages_say() {
    let (home, start, model) = (home(), page("getting-started"), page("memory-model"));
    let hello = home.path().join("hello");
    for (before, code) in blocks(&start) {
        if let Some(name) = before
            .strip_prefix('`')
            .and_then(|it| it.strip_suffix("`:"))
        {
            write(hello.join(name), code);
        }
    }
    write(hello.join("src/bin/model.rs"), &program_of_examples(&model));
    cargo(&hello, "build --offline");

    let shown = Vec::from_iter(start.lines().filter(|line| line.starts_with("PE ")));
    for options in ["-n 2", "-n 2 --check"] {
        let mut ended = job(options, "hello", "");
        ended.assert(0, &[]);
        ended.output.sort();
        assert_eq!(ended.output, shown);
    }
    assert_eq!(examples(&model).len(), model.matches("// needed").count());
    for (name, _) in examples(&model) {
        job("-n 3 --check", "model", &format!("right::{name}")).assert(0, &[]);
        job("-n 3 --check", "model", &format!("wrong::{name}")).assert(1, &["rushmem: check: "]);
    }

    // What the feature `cuda` does for the program, less the library's own kernels, which take long.
    let script = r#"fn main() { rushmem_build::kernels_for_backends("hello-kernels", "cuda") }"#;
    write(hello.join("build.rs"), script);
    cargo(&hello, "build --offline --bin hello");
    let program = fs::read(format!("{BUILT}/debug/hello")).unwrap();
    assert!(String::from_utf8_lossy(&program).contains(".entry pass_on("));
}

/// With `std` anywhere among its dependencies, it would have two panic handlers.
#[test]
fn the_core_links_without_std_or_an_allocator() {
    let manifest = "[package]\nname = 'bare'\nedition = '2024'\n[lib]\ncrate-type = ['staticlib']
        [dependencies]\nrushmem-core = { path = '../rushmem/core' }";
    let source = "#![no_std]
        #[panic_handler]
        fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
        #[unsafe(no_mangle)]
        pub fn meet(shmem: &rushmem_core::Ctx) { shmem.barrier_all() }";
    let home = home();
    let bare = home.path().join("bare");
    write(bare.join("Cargo.toml"), manifest);
    write(bare.join("src/lib.rs"), source);
    cargo(&bare, "rustc --offline -- -Cpanic=abort");
}

#[test]
fn the_transports_page_quotes_the_example() {
    let source =
        fs::read_to_string(format!("{ROOT}/examples/custom-transport/src/main.rs")).unwrap();
    assert!(source.contains(blocks(&page("transports"))[0].1));
}

#[test]
fn the_table_of_settings_is_that_of_the_help() {
    let table = String::from_iter(SETTINGS.iter().map(|it| {
        let default = format!("`{}`", it.default).replace("``", "None");
        format!("| `{}` | {default} | {} |\n", it.name, it.help)
    }));
    let whole = format!("|---|\n{table}\n");
    assert!(page("settings").contains(&whole), "it should be:\n{table}");
}
