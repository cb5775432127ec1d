//! Loaded kernels.

use std::collections::HashMap;
use std::ffi::CStr;
use std::ptr;

use rushmem_core::BackendError;

use crate::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES;
use crate::driver::sys::CUjit_option::*;
use crate::driver::sys::CUlimit::CU_LIMIT_STACK_SIZE;
use crate::driver::{call, query, sys};

/// What a multiprocessor has for each of 1024 threads. Holding kernels to it lets any kernel run in
/// any shape, as on the simulator.
const MOST_REGISTERS: usize = 64;

/// `CU_JIT_SPLIT_COMPILE` of CUDA 13, which is newer than the bindings.
const COMPILE_ON_ALL_CORES: (u32, usize) = (34, 0);

/// An image in a context.
pub struct Module {
    handle: sys::CUmodule,
    functions: HashMap<String, sys::CUfunction>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Module {}

impl Module {
    /// Loads PTX or a cubin.
    ///
    /// # Safety
    /// A context is current, and `image` is whole.
    pub(crate) unsafe fn load(image: &[u8]) -> Result<Self, BackendError> {
        let terminated = [image, &[0]].concat();
        let mut log = [0_u8; 512];
        let mut options = vec![
            (CU_JIT_MAX_REGISTERS as u32, MOST_REGISTERS),
            (CU_JIT_ERROR_LOG_BUFFER as u32, log.as_mut_ptr() as usize),
            (CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES as u32, log.len() - 1),
        ];
        // SAFETY: takes room for the result and nothing else.
        if unsafe { query!(cuDriverGetVersion()) }? >= 13_000 {
            options.push(COMPILE_ON_ALL_CORES);
        }
        let (mut options, mut values): (Vec<u32>, Vec<usize>) = options.into_iter().unzip();
        // SAFETY: the caller's promise; the driver gets as many values as options, and room for
        // every result.
        unsafe {
            let loaded = query!(cuModuleLoadDataEx(
                terminated.as_ptr().cast(),
                options.len() as u32,
                options.as_mut_ptr().cast(),
                values.as_mut_ptr().cast(),
            ));
            let handle = loaded.map_err(|error| {
                let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
                BackendError::new(format_args!("{error} {}", log.to_string_lossy()))
            })?;
            let mut module = Self {
                handle,
                functions: HashMap::new(),
            };
            module.load_functions()?;
            Ok(module)
        }
    }

    /// The driver would load each kernel at its first launch, which can wait for good behind a
    /// kernel that is spinning. So can a launch that needs a larger stack than any before.
    unsafe fn load_functions(&mut self) -> Result<(), BackendError> {
        // SAFETY: the module is loaded, the list has room for all, and names live as long as it.
        unsafe {
            let count = query!(cuModuleGetFunctionCount(self.handle))?;
            let mut functions = vec![ptr::null_mut(); count as usize];
            call!(cuModuleEnumerateFunctions(
                functions.as_mut_ptr(),
                count,
                self.handle
            ))?;
            for function in functions {
                call!(cuFuncLoad(function))?;
                let frame = query!(cuFuncGetAttribute(
                    CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
                    function
                ))?;
                if frame as usize > query!(cuCtxGetLimit(CU_LIMIT_STACK_SIZE))? {
                    call!(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, frame as usize))?;
                }
                let name = CStr::from_ptr(query!(cuFuncGetName(function))?);
                self.functions
                    .insert(name.to_string_lossy().into_owned(), function);
            }
        }
        Ok(())
    }

    pub(crate) fn global(&self, name: &CStr) -> Option<usize> {
        let (size, name) = (ptr::null_mut(), name.as_ptr());
        // SAFETY: the module is loaded, and the size is optional.
        let address = unsafe { query!(cuModuleGetGlobal_v2(size, self.handle, name)) };
        Some(address.ok()? as usize)
    }

    pub(crate) fn function(&self, name: &str) -> Option<sys::CUfunction> {
        self.functions.get(name).copied()
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the handle is this module's own.
        let _ = unsafe { call!(cuModuleUnload(self.handle)) };
    }
}
