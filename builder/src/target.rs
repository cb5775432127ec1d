//! The GPUs that kernels can be compiled for.

use crate::{Error, amd};

/// What to compile for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// PTX, which the driver compiles for any NVIDIA card from Turing on.
    Ptx,
    /// The same with the code that reaches PEs which are not mapped. AMD's always has it.
    PtxWithProxy,
    /// A code object for one AMD chip, such as `gfx942`.
    Amd(String),
}

impl Target {
    pub(crate) fn of_backend(backend: &str) -> Result<Vec<Self>, Error> {
        Ok(match backend {
            "cuda" => vec![Self::Ptx],
            "cuda-proxy" => vec![Self::Ptx, Self::PtxWithProxy],
            "hip" => amd::chosen_chips()?.into_iter().map(Self::Amd).collect(),
            _ => Vec::new(),
        })
    }

    /// The name by which a device asks for this kind of image.
    pub fn image_format(&self) -> String {
        match self {
            Self::Ptx => "ptx".to_owned(),
            Self::PtxWithProxy => "ptx-proxy".to_owned(),
            Self::Amd(chip) => chip.clone(),
        }
    }

    pub(crate) fn triple(&self) -> &'static str {
        match self {
            Self::Ptx | Self::PtxWithProxy => "nvptx64-nvidia-cuda",
            Self::Amd(_) => amd::TRIPLE,
        }
    }

    /// rustc does not know that GPU code is convergent. Left alone, it and LLVM copy a shuffle or a
    /// barrier into both arms of an earlier branch, which is slow on NVIDIA and wrong on AMD. Only
    /// AMD gets the remedy for LLVM, because that also keeps some loops from being unrolled.
    pub(crate) fn rustc_flags(&self) -> Vec<String> {
        let mut flags = vec![
            format!("-Ctarget-cpu={}", self.chip()),
            "--cfg=rushmem_panic_handler".to_owned(),
            // Instances for signed and unsigned types are the same, and the driver compiles each.
            "-Zmerge-functions=trampolines".to_owned(),
            "-Zmir-enable-passes=-JumpThreading".to_owned(),
        ];
        let for_llvm = match self {
            // ptxas reduces the strength of loops itself; LLVM's attempt only makes registers spill.
            Self::Ptx => "-disable-lsr",
            // LLVM counts the way to the proxy in a loop's size, though mapped peers never take it.
            Self::PtxWithProxy => "-disable-lsr -unroll-threshold=600",
            // Taking a trap for a possible recursion, LLVM would give every kernel a stack.
            Self::Amd(_) => &format!(
                "-force-attribute=convergent -force-attribute=llvm.trap:nocallback {}",
                amd::INLINING
            ),
        };
        flags.push(format!("-Cllvm-args={for_llvm}"));
        // Else a struct of more than 64 bytes, such as a context, is copied in a loop of single bytes.
        let whole_words = "-Cllvm-args=-mem-intrinsic-expand-size=127";
        flags.extend(self.is_ptx().then(|| whole_words.to_owned()));
        flags.extend((*self == Self::Ptx).then(|| "--cfg=rushmem_maps_all".to_owned()));
        flags
    }

    /// Whether it is for NVIDIA.
    pub fn is_ptx(&self) -> bool {
        matches!(self, Self::Ptx | Self::PtxWithProxy)
    }

    fn chip(&self) -> &str {
        match self {
            Self::Ptx | Self::PtxWithProxy => "sm_75",
            Self::Amd(chip) => chip,
        }
    }
}
