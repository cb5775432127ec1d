//! The GPUs that kernels can be compiled for.

/// What to compile for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// PTX, which the driver compiles for any NVIDIA card from Turing on.
    Ptx,
    /// A code object for one AMD chip, such as `gfx942`.
    Amd(String),
    /// The same code as assembly, for reading.
    AmdAssembly(String),
}

impl Target {
    pub(crate) fn of_backend(backend: &str) -> Vec<Self> {
        match backend {
            "cuda" => vec![Self::Ptx],
            _ => Vec::new(),
        }
    }

    /// The name by which a device asks for this kind of image.
    pub fn image_format(&self) -> String {
        match self {
            Self::Ptx => "ptx".to_owned(),
            Self::Amd(chip) => chip.clone(),
            Self::AmdAssembly(chip) => format!("{chip}.s"),
        }
    }

    pub(crate) fn triple(&self) -> &'static str {
        match self {
            Self::Ptx => "nvptx64-nvidia-cuda",
            Self::Amd(_) | Self::AmdAssembly(_) => "amdgcn-amd-amdhsa",
        }
    }

    pub(crate) fn chip(&self) -> &str {
        match self {
            Self::Ptx => "sm_75",
            Self::Amd(chip) | Self::AmdAssembly(chip) => chip,
        }
    }
}
