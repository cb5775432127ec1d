//! The headers, the libraries, and the ways to find them.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use rushmem_tests::run;

use crate::tree::{PREFIX, SCRATCH, SOURCES, STRICT, build, job, succeed, tool};

#[test]
fn the_headers_suit_every_dialect() {
    for (compilers, language, dialects) in [
        (["gcc", "clang"], "c", &["c89", "c99", "c11"][..]),
        (["g++", "clang++"], "c++", &["c++98", "c++17"]),
    ] {
        for compiler in compilers {
            for dialect in dialects {
                let mut command = tool("oshcc");
                command.env("RUSHMEM_CC", compiler).args(STRICT);
                command.args(["-pedantic", "-Wshadow", "-Wundef", "-fsyntax-only"]);
                succeed(command.args([&format!("-std={dialect}"), "-x", language, "headers.c"]));
            }
        }
    }
}

#[test]
fn a_generic_routine_refuses_a_type_that_it_lacks() {
    for (element, is_accepted) in [("long", true), ("float", false)] {
        let (mut compiler, source) = (tool("oshcc"), SCRATCH.join("generic.c"));
        let call = "shmem_atomic_inc(SHMEM_CTX_DEFAULT, cell, 0)";
        let text = format!("#include <shmem.h>\nvoid f({element} *cell) {{ {call}; }}\n");
        fs::write(&source, text).unwrap();
        let ended = run(compiler.arg("-fsyntax-only").arg(source));
        assert_eq!(ended.status == Some(0), is_accepted, "{ended:#?}");
    }
}

#[test]
fn every_declared_routine_links_and_nothing_else_is_exported() {
    let read = |name| fs::read_to_string(PREFIX.join("include").join(name)).unwrap();
    let headers = read("shmem.h") + &read("pshmem.h");
    let declared: BTreeSet<&str> = (headers.lines())
        .filter(|line| line.starts_with("RUSHMEM_API"))
        .filter_map(|line| line.split('(').next()?.rsplit([' ', '*']).next())
        .collect();
    assert_eq!(declared.len(), 2 * rushmem_catalog::routines().len());

    let mut list = Command::new("nm");
    list.args(["--dynamic", "--defined-only", "--just-symbols"]);
    let exported = succeed(list.arg(PREFIX.join("lib/librushmem.so"))).output;
    assert_eq!(declared, exported.iter().map(String::as_str).collect());

    let table: String = declared
        .iter()
        .map(|name| format!("(any){name},\n"))
        .collect();
    let source = SCRATCH.join("all.c");
    let text = "#include <pshmem.h>\ntypedef void (*any)(void);\nint main(void) {}\nany all[] =";
    fs::write(&source, format!("{text} {{{table}}};\n")).unwrap();
    build(
        "all",
        "oshcc",
        &[source.to_str().unwrap(), "-static-rushmem"],
    );
}

#[test]
fn a_profiler_replaces_routines_of_either_library() {
    succeed(&mut job(2, &build("profiler", "oshcc", &["profiler.c"])));
    let arguments = ["profiler.c", "-static-rushmem"];
    succeed(&mut job(2, &build("static-profiler", "oshcc", &arguments)));
}

#[test]
fn pkg_config_finds_the_tree() {
    let (mut shell, program) = (Command::new("sh"), SCRATCH.join("by-pkg-config"));
    let line = r#"eval "cc endings.c -o \"\$0\" $(pkg-config --cflags --libs rushmem)""#;
    shell.env("PKG_CONFIG_PATH", PREFIX.join("lib/pkgconfig"));
    succeed(shell.current_dir(SOURCES).args(["-c", line]).arg(&program));
    assert_eq!(succeed(&mut job(2, &program)).output, ["return"]);
}

#[test]
fn cmake_finds_the_tree() {
    let (mut configure, directory) = (Command::new("cmake"), SCRATCH.join("by-cmake"));
    configure.env("CMAKE_PREFIX_PATH", &*PREFIX);
    succeed(configure.args(["-S", SOURCES, "-B"]).arg(&directory));
    succeed(Command::new("cmake").arg("--build").arg(&directory));
    for program in ["shared", "static"] {
        assert_eq!(
            succeed(&mut job(2, &directory.join(program))).output,
            ["return"]
        );
    }
}
