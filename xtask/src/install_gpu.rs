//! Installs the headers and libraries for NVSHMEM's and rocSHMEM's programs.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::thread;

use anyhow::{Result, ensure};
use rushmem_build::{AMD_CHIPS_VARIABLE, KernelCrate, Target, parse_amd_chips};
use rushmem_catalog::header;
use xshell::{Shell, cmd};

use crate::install::{package_file, vacate};
use crate::ptx;

pub(crate) const SONAME: &str = concat!("librushmem_gpu.so.", env!("CARGO_PKG_VERSION_MAJOR"));

const HEADERS: [&str; 7] = [
    "nvshmem.h",
    "nvshmemx.h",
    "rocshmem/rocshmem.hpp",
    "rushmem/amd.h",
    "rushmem/gpu.h",
    "rushmem/host.h",
    "rushmem/nvidia.h",
];

/// Each is a directory that can stand for the other library's own, and the names that it links by.
const HOMES: [(&str, &[&str]); 2] = [
    (
        "nvshmem",
        &[
            "libnvshmem.so",
            "libnvshmem_host.so",
            "libnvshmem_host.so.3",
        ],
    ),
    ("rocshmem", &["librocshmem.so"]),
];

/// `built` is the directory with cargo's products.
pub(crate) fn run(sh: &Shell, built: &Path, prefix: &Path) -> Result<()> {
    let (library, installed) = (
        built.join("librushmem_gpu_ffi.so"),
        vacate(prefix, &format!("lib/{SONAME}"))?,
    );
    cmd!(sh, "objcopy --strip-debug {library} {installed}").run()?;
    symlink(SONAME, vacate(prefix, "lib/librushmem_gpu.so")?)?;
    for (home, names) in HOMES {
        symlink("../include", vacate(prefix, &format!("{home}/include"))?)?;
        for name in names.iter().chain([&SONAME]) {
            symlink(
                format!("../../lib/{SONAME}"),
                vacate(prefix, &format!("{home}/lib/{name}"))?,
            )?;
        }
    }
    for (directory, name) in [
        ("lib/pkgconfig", "rushmem-cuda.pc"),
        ("lib/pkgconfig", "rushmem-hip.pc"),
        ("lib/cmake/rushmem", "rushmem-gpu.cmake"),
        ("nvshmem/lib/cmake/nvshmem", "nvshmem-config.cmake"),
    ] {
        let text = package_file(sh, name)?;
        sh.write_file(vacate(prefix, &format!("{directory}/{name}"))?, text)?;
    }
    let root = sh.current_dir();
    let device = &KernelCrate::new(&root.join("Cargo.toml"), "rushmem-device");
    let directory = &root.join("target/gpu");
    let chips = parse_amd_chips(&sh.var(AMD_CHIPS_VARIABLE).unwrap_or_default())?;
    // Generating code uses one core, so the makers go side by side.
    let (for_nvidia, for_amd) = thread::scope(|threads| {
        let for_amd = threads.spawn(|| {
            chips
                .iter()
                .map(|chip| bundle(device, directory, chip))
                .collect()
        });
        (
            device.compile(&Target::PtxWithProxy, directory),
            for_amd.join(),
        )
    });
    let bundles: Result<Vec<_>> = for_amd.expect("it has printed its panic");
    archive(
        sh,
        &vacate(prefix, "lib/librushmem_hip.a")?,
        &bundles?.concat(),
    )?;
    symlink(
        "../../lib/librushmem_hip.a",
        vacate(prefix, "rocshmem/lib/librocshmem.a")?,
    )?;
    // NVIDIA's code is in the headers, but nvcc warns of an archive without any member.
    archive(sh, &vacate(prefix, "nvshmem/lib/libnvshmem_device.a")?, &[])?;
    headers(sh, &sh.read_file(for_nvidia?.path)?, prefix)
}

/// Compiles bitcode for `chip`, and returns how objcopy puts it where clang's offload bundler looks.
fn bundle(device: &KernelCrate, directory: &Path, chip: &str) -> Result<[String; 2]> {
    let bitcode = directory.join(format!("{chip}/rushmem-device.bc"));
    let mut cargo = device.cargo("rustc", &Target::Amd(chip.to_owned()), directory);
    cargo.args(["--crate-type=staticlib", "--"]);
    cargo.arg(format!("--emit=llvm-bc={}", bitcode.display()));
    ensure!(
        cargo.status()?.success(),
        "cannot compile the core for {chip}"
    );
    let section = format!("__CLANG_OFFLOAD_BUNDLE__hip-amdgcn-amd-amdhsa--{chip}");
    Ok([
        format!("--add-section={section}={}", bitcode.display()),
        format!("--set-section-flags={section}=readonly,exclude"),
    ])
}

/// An archive of one object, which has nothing but what `additions` tell objcopy to add.
fn archive(sh: &Shell, path: &Path, additions: &[String]) -> Result<()> {
    let scratch = sh.create_temp_dir()?;
    let object = scratch.path().join("rushmem.o");
    cmd!(sh, "cc -c -x c /dev/null -o {object}").run()?;
    cmd!(sh, "objcopy {additions...} {object}").run()?;
    Ok(cmd!(sh, "ar rcs {path} {object}").run()?)
}

fn headers(sh: &Shell, code: &str, prefix: &Path) -> Result<()> {
    let words = size_of::<rushmem_core::guest::Environment>() / 8;
    let parts = [
        ("@CUDA_FUNCTIONS@", ptx::to_cuda(code)?),
        ("@AMD_PROTOTYPES@", ptx::to_prototypes(code)?),
        ("@ENVIRONMENT_WORDS@", words.to_string()),
    ];
    for name in HEADERS {
        let text = header::fill(&sh.read_file(format!("ffi/include/{name}"))?);
        let text = parts
            .iter()
            .fold(text, |text, (mark, part)| text.replace(mark, part.trim()));
        sh.write_file(vacate(prefix, &format!("include/{name}"))?, text)?;
    }
    Ok(())
}
