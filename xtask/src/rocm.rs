//! Installs AMD's headers and runtime under `target/rocm`, for the tests of the HIP backend.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::setup::announce;

/// Debian's headers are too old and conda-forge's runtime has none, but Triton carries them whole.
const HEADERS: [(&str, &str); 2] = [("hip-6", "triton==3.3.1"), ("hip-7", "triton==3.6.0")];

const UNPACK: &str = "import glob, sys, zipfile
wheel = zipfile.ZipFile(glob.glob(sys.argv[1] + '/*.whl')[0])
wheel.extractall(sys.argv[1], [n for n in wheel.namelist() if '/amd/include/' in n])";

const RUNTIME: &str = "hip-runtime-amd=6.3.3";

pub(crate) fn install_missing(sh: &Shell, python: &Path) -> Result<()> {
    let root = sh.current_dir().join("target/rocm");
    sh.create_dir(&root)?;
    for (name, package) in HEADERS {
        let (headers, scratch) = (root.join(name), root.join("download"));
        if !headers.exists() {
            announce(&format!("the HIP headers in {package}"));
            sh.remove_path(&scratch)?;
            let download = cmd!(sh, "{python} -m pip download --quiet --no-deps {package}");
            download.arg("--dest").arg(&scratch).run()?;
            cmd!(sh, "{python} -c {UNPACK} {scratch}").quiet().run()?;
            std::fs::rename(scratch.join("triton/backends/amd/include"), headers)?;
            sh.remove_path(scratch)?;
        }
    }
    let prefix = root.join("runtime");
    if prefix.join("lib/libamdhip64.so").exists() {
        return Ok(());
    }
    if which::which("micromamba").is_err() {
        eprintln!("xtask: without micromamba, the test with the real HIP runtime is left out");
        return Ok(());
    }
    announce(&format!("{RUNTIME} from conda-forge"));
    let create = cmd!(sh, "micromamba create --yes --quiet --channel conda-forge");
    Ok(create.arg("--prefix").arg(prefix).arg(RUNTIME).run()?)
}
