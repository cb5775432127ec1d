//! Assembles LLVM IR with the LLVM inside rustc, so that users need no other.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, process, ptr};

use libloading::Library;

use crate::Error;

type Handle = *mut c_void;

const WHAT: &str = "assembling the AMD support code with rustc's LLVM";

pub(crate) fn assemble(sysroot: &Path, ir: &str, output: &Path) -> Result<(), Error> {
    let libraries = sysroot.join("lib");
    let library = fs::read_dir(&libraries)
        .map_err(Error::file(&libraries))?
        .flatten()
        .find(|entry| entry.file_name().as_bytes().starts_with(b"libLLVM.so."))
        .ok_or_else(|| Error::tool(WHAT, "the toolchain has no libLLVM; use one from rustup"))?;
    // Another build script's linker may be reading the file.
    let draft = output.with_extension(process::id().to_string());
    let name = CString::new(draft.as_os_str().as_bytes()).map_err(|e| Error::tool(WHAT, e))?;
    write(&library.path(), ir, &name).map_err(|error| Error::tool(WHAT, error))?;
    fs::rename(draft, output).map_err(Error::file(output))
}

fn write(library: &Path, ir: &str, output: &CStr) -> Result<(), Box<dyn std::error::Error>> {
    // SAFETY: the library is LLVM, whose stable C interface has these signatures. The parser
    // takes the buffer, and the context owns the module. The library stays loaded for good.
    unsafe {
        let llvm = Box::leak(Box::new(Library::new(library)?));
        let create = llvm.get::<unsafe extern "C" fn() -> Handle>("LLVMContextCreate")?;
        let dispose = llvm.get::<unsafe extern "C" fn(Handle)>("LLVMContextDispose")?;
        let buffer = llvm.get::<unsafe extern "C" fn(*const u8, usize, *const c_char) -> Handle>(
            "LLVMCreateMemoryBufferWithMemoryRangeCopy",
        )?;
        let parse = llvm.get::<unsafe extern "C" fn(
            Handle,
            Handle,
            *mut Handle,
            *mut *mut c_char,
        ) -> c_int>("LLVMParseIRInContext")?;
        let save = llvm.get::<unsafe extern "C" fn(Handle, *const c_char) -> c_int>(
            "LLVMWriteBitcodeToFile",
        )?;

        let (context, mut module, mut message) = (create(), ptr::null_mut(), ptr::null_mut());
        let text = buffer(ir.as_ptr(), ir.len(), c"support".as_ptr());
        let result = if parse(context, text, &mut module, &mut message) != 0 {
            Err(CStr::from_ptr(message).to_string_lossy().into())
        } else if save(module, output.as_ptr()) != 0 {
            Err(format!("cannot write {output:?}").into())
        } else {
            Ok(())
        };
        dispose(context);
        result
    }
}
