//! Compiled kernels.

use std::collections::hash_map::{Entry, HashMap};
use std::fs;
use std::path::Path;
use std::sync::Mutex;

use rushmem_core::Call;
use rushmem_core::device::{ModuleId, Shape};

use crate::backends::OpenDevice;
use crate::process::lock;
use crate::{DeviceKind, Error, Job};

/// The kernels of the crate that `build.rs` passed to `rushmem_build::kernels`, for [`Job::load`].
#[macro_export]
macro_rules! kernels {
    ($package:literal) => {{
        static IMAGES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/", $package, ".rs"));
        // SAFETY: `rushmem-build` compiled them.
        unsafe { $crate::Kernels::new(IMAGES) }
    }};
}

/// A crate of kernels, compiled for each GPU that the program was built for.
#[derive(Clone, Copy)]
pub struct Kernels(&'static [(&'static str, &'static [u8])]);

impl Kernels {
    /// No GPU code, which is all that the devices `sim` and `host` need.
    pub const CPU_ONLY: Self = Self(&[]);

    /// Takes pairs of a format and an image.
    ///
    /// # Safety
    /// `rushmem-build` compiled the images.
    #[doc(hidden)]
    pub const unsafe fn new(images: &'static [(&'static str, &'static [u8])]) -> Self {
        Self(images)
    }

    /// The image of a format, as a module file would hold it: `"ptx"`, `"ptx-proxy"` for a job
    /// that does not map all its PEs, or an AMD chip such as `"gfx942"`.
    pub fn image(self, format: &str) -> Option<&'static [u8]> {
        self.0
            .iter()
            .find(|(name, _)| *name == format)
            .map(|&(_, image)| image)
    }
}

/// The embedded images that a job has loaded, by address.
pub(crate) struct Loaded {
    modules: Mutex<HashMap<usize, ModuleId>>,
    maps_all: bool,
}

impl Loaded {
    pub(crate) fn new(maps_all: bool) -> Self {
        Self {
            modules: Mutex::default(),
            maps_all,
        }
    }

    pub(crate) fn load(&self, open: &OpenDevice, kernels: Kernels) -> Result<ModuleId, Error> {
        let Some(format) = open.device.properties().image_format else {
            return Ok(ModuleId::default());
        };
        let image = match (open.kind, self.maps_all) {
            // Its one image has the proxy's code.
            (DeviceKind::Hip, _) => kernels.image(format).ok_or_else(|| {
                let chips = kernels.0.iter().map(|image| image.0);
                let chips = Vec::from_iter(chips.filter(|name| name.starts_with("gfx")));
                match chips.join(", ") {
                    none if none.is_empty() => String::new(),
                    chips => format!(
                        " on this card, a {format}, but for {chips}: \
                         build again with RUSHMEM_AMD_CHIPS={format} in the environment"
                    ),
                }
            }),
            (_, true) => kernels.image(format).ok_or_else(String::new),
            (_, false) => kernels
                .image(&format!("{format}-proxy"))
                .ok_or_else(|| " with a proxy: enable the feature `proxy` of `rushmem`".into()),
        };
        let image = image.map_err(|remedy| {
            Error::Invalid(format!(
                "the kernels were not compiled for `{}`{remedy}",
                open.kind
            ))
        })?;
        Ok(match lock(&self.modules).entry(image.as_ptr() as usize) {
            Entry::Occupied(known) => *known.get(),
            // SAFETY: a `Kernels` holds only what `rushmem-build` compiled.
            Entry::Vacant(new) => *new.insert(unsafe { open.device.load(image) }?),
        })
    }
}

/// Kernels that are ready to launch. They stay loaded until the job is finalized.
#[derive(Clone, Copy)]
pub struct Module<'job> {
    job: &'job Job,
    pub(crate) id: ModuleId,
}

impl Module<'_> {
    /// Runs a kernel on the default stream, and waits for it.
    #[track_caller]
    pub fn run<A>(&self, shape: Shape, call: Call<A>) -> Result<(), Error> {
        self.job.blocking().launch(self, shape, call)
    }
}

impl Job {
    /// Loads kernels that are embedded in the program. Loading them again costs nothing.
    pub fn load(&self, kernels: Kernels) -> Result<Module<'_>, Error> {
        let id = self.0.loaded.load(&self.0.open, kernels)?;
        Ok(Module { job: self, id })
    }

    /// Loads a module file: PTX, a cubin made from it, or an AMD code object. Launches find their
    /// kernel in it by name, and one that was built for other parameter types ends the job.
    ///
    /// # Safety
    /// The file is code that will run: it holds, whole, what `rushmem-build` compiled.
    pub unsafe fn load_file(&self, path: &Path) -> Result<Module<'_>, Error> {
        let what = format!("load {}", path.display());
        if self.properties().image_format.is_none() {
            let device = self.device();
            return Err(Error::Invalid(format!(
                "cannot {what}: `{device}` runs only embedded kernels"
            )));
        }
        let image = fs::read(path).map_err(Error::system(&what))?;
        // SAFETY: the caller's promise.
        match unsafe { self.0.open.device.load(&image) } {
            Ok(id) => Ok(Module { job: self, id }),
            Err(reason) => Err(Error::Invalid(format!("cannot {what}: {reason}"))),
        }
    }
}
