//! Written by `cargo xtask bindings`.

#![allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]

#[derive(PartialEq, Eq, Copy, Clone, Debug, Hash)]
#[repr(C, align(8))]
pub struct __BindgenOpaqueArray8<T>(pub T);
impl<T: Copy + Default, const N: usize> Default for __BindgenOpaqueArray8<[T; N]> {
    fn default() -> Self {
        Self([<T as Default>::default(); N])
    }
}
pub const PMIX_RANK_WILDCARD: u32 = 4294967294;
pub const PMIX_JOB_SIZE: &[u8; 14] = b"pmix.job.size\0";
pub const PMIX_COLLECT_DATA: &[u8; 13] = b"pmix.collect\0";
pub const PMIX_SUCCESS: u32 = 0;
pub const PMIX_BOOL: u32 = 1;
pub const PMIX_STRING: u32 = 3;
pub const PMIX_UINT32: u32 = 14;
pub const PMIX_GLOBAL: u32 = 3;
pub type pmix_nspace_t = [::core::ffi::c_char; 256usize];
pub type pmix_key_t = [::core::ffi::c_char; 512usize];
pub type pmix_rank_t = u32;
pub type pmix_status_t = ::core::ffi::c_int;
pub type pmix_data_type_t = u16;
pub type pmix_scope_t = u8;
pub type pmix_info_directives_t = u32;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct pmix_proc {
    pub nspace: pmix_nspace_t,
    pub rank: pmix_rank_t,
}
impl Default for pmix_proc {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type pmix_proc_t = pmix_proc;
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct pmix_value {
    pub type_: pmix_data_type_t,
    pub data: pmix_value__bindgen_ty_1,
}
#[repr(C)]
#[repr(align(8))]
#[derive(Copy, Clone)]
pub union pmix_value__bindgen_ty_1 {
    pub _bindgen_opaque_blob: __BindgenOpaqueArray8<[u8; 24usize]>,
}
impl Default for pmix_value__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type pmix_value_t = pmix_value;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct pmix_info {
    pub key: pmix_key_t,
    pub flags: pmix_info_directives_t,
    pub value: pmix_value_t,
}
impl Default for pmix_info {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type pmix_info_t = pmix_info;
pub struct Library {
    __library: ::libloading::Library,
    pub PMIx_Init: unsafe extern "C" fn(
        proc_: *mut pmix_proc_t,
        info: *mut pmix_info_t,
        ninfo: usize,
    ) -> pmix_status_t,
    pub PMIx_Finalize:
        unsafe extern "C" fn(info: *const pmix_info_t, ninfo: usize) -> pmix_status_t,
    pub PMIx_Initialized: unsafe extern "C" fn() -> ::core::ffi::c_int,
    pub PMIx_Put: unsafe extern "C" fn(
        scope: pmix_scope_t,
        key: *const ::core::ffi::c_char,
        val: *mut pmix_value_t,
    ) -> pmix_status_t,
    pub PMIx_Commit: unsafe extern "C" fn() -> pmix_status_t,
    pub PMIx_Fence: unsafe extern "C" fn(
        procs: *const pmix_proc_t,
        nprocs: usize,
        info: *const pmix_info_t,
        ninfo: usize,
    ) -> pmix_status_t,
    pub PMIx_Get: unsafe extern "C" fn(
        proc_: *const pmix_proc_t,
        key: *const ::core::ffi::c_char,
        info: *const pmix_info_t,
        ninfo: usize,
        val: *mut *mut pmix_value_t,
    ) -> pmix_status_t,
    pub PMIx_Error_string:
        unsafe extern "C" fn(status: pmix_status_t) -> *const ::core::ffi::c_char,
    pub PMIx_Get_version: unsafe extern "C" fn() -> *const ::core::ffi::c_char,
}
impl Library {
    pub unsafe fn new<P>(path: P) -> Result<Self, ::libloading::Error>
    where
        P: AsRef<::std::ffi::OsStr>,
    {
        let path = path.as_ref();
        let library = ::libloading::Library::new(path)?;
        Self::from_library(library)
    }
    pub unsafe fn from_library<L>(library: L) -> Result<Self, ::libloading::Error>
    where
        L: Into<::libloading::Library>,
    {
        let __library = library.into();
        let PMIx_Init = __library.get(b"PMIx_Init\0").map(|sym| *sym)?;
        let PMIx_Finalize = __library.get(b"PMIx_Finalize\0").map(|sym| *sym)?;
        let PMIx_Initialized = __library.get(b"PMIx_Initialized\0").map(|sym| *sym)?;
        let PMIx_Put = __library.get(b"PMIx_Put\0").map(|sym| *sym)?;
        let PMIx_Commit = __library.get(b"PMIx_Commit\0").map(|sym| *sym)?;
        let PMIx_Fence = __library.get(b"PMIx_Fence\0").map(|sym| *sym)?;
        let PMIx_Get = __library.get(b"PMIx_Get\0").map(|sym| *sym)?;
        let PMIx_Error_string = __library.get(b"PMIx_Error_string\0").map(|sym| *sym)?;
        let PMIx_Get_version = __library.get(b"PMIx_Get_version\0").map(|sym| *sym)?;
        Ok(Library {
            __library,
            PMIx_Init,
            PMIx_Finalize,
            PMIx_Initialized,
            PMIx_Put,
            PMIx_Commit,
            PMIx_Fence,
            PMIx_Get,
            PMIx_Error_string,
            PMIx_Get_version,
        })
    }
    pub unsafe fn PMIx_Init(
        &self,
        proc_: *mut pmix_proc_t,
        info: *mut pmix_info_t,
        ninfo: usize,
    ) -> pmix_status_t {
        (self.PMIx_Init)(proc_, info, ninfo)
    }
    pub unsafe fn PMIx_Finalize(&self, info: *const pmix_info_t, ninfo: usize) -> pmix_status_t {
        (self.PMIx_Finalize)(info, ninfo)
    }
    pub unsafe fn PMIx_Initialized(&self) -> ::core::ffi::c_int {
        (self.PMIx_Initialized)()
    }
    pub unsafe fn PMIx_Put(
        &self,
        scope: pmix_scope_t,
        key: *const ::core::ffi::c_char,
        val: *mut pmix_value_t,
    ) -> pmix_status_t {
        (self.PMIx_Put)(scope, key, val)
    }
    pub unsafe fn PMIx_Commit(&self) -> pmix_status_t {
        (self.PMIx_Commit)()
    }
    pub unsafe fn PMIx_Fence(
        &self,
        procs: *const pmix_proc_t,
        nprocs: usize,
        info: *const pmix_info_t,
        ninfo: usize,
    ) -> pmix_status_t {
        (self.PMIx_Fence)(procs, nprocs, info, ninfo)
    }
    pub unsafe fn PMIx_Get(
        &self,
        proc_: *const pmix_proc_t,
        key: *const ::core::ffi::c_char,
        info: *const pmix_info_t,
        ninfo: usize,
        val: *mut *mut pmix_value_t,
    ) -> pmix_status_t {
        (self.PMIx_Get)(proc_, key, info, ninfo, val)
    }
    pub unsafe fn PMIx_Error_string(&self, status: pmix_status_t) -> *const ::core::ffi::c_char {
        (self.PMIx_Error_string)(status)
    }
    pub unsafe fn PMIx_Get_version(&self) -> *const ::core::ffi::c_char {
        (self.PMIx_Get_version)()
    }
}
