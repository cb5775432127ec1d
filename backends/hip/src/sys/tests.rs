//! Has a C++ compiler hold every declaration against AMD's headers.

use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use rushmem_core::__private::Dispatch;

use super::*;

/// `cargo xtask test` puts the headers of the oldest HIP that we take, and of a newer one, here.
const HEADERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/rocm");

/// Describes C++ types as [`Shape`] does Rust's.
const PRELUDE: &str = r#"
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <hsa/hsa_ext_amd.h>
#include <cstddef>
#include <type_traits>

template <size_t> struct Integer;
template <size_t> struct Struct;
template <class> struct Pointer;
template <class...> struct Function;

template <class T> struct Shape {
    using Is = std::conditional_t<std::is_class_v<T>, Struct<sizeof(T)>, Integer<sizeof(T)>>;
    static_assert(!std::is_floating_point_v<T>);
};
template <class T> using ShapeOf = typename Shape<std::remove_const_t<T>>::Is;
template <class T> struct Shape<T *> { using Is = Pointer<ShapeOf<T>>; };
template <class R, class... A> struct Shape<R(A...)> { using Is = Function<ShapeOf<R>, ShapeOf<A>...>; };
template <> struct Shape<void> { using Is = void; };
template <> struct Shape<ihipStream_t> : Shape<void> {};
template <> struct Shape<ihipModule_t> : Shape<void> {};
template <> struct Shape<ihipModuleSymbol_t> : Shape<void> {};
template <> struct Shape<ihipMemGenericAllocationHandle> : Shape<void> {};

#define SHAPED(f, ...) static_assert(std::is_same_v<ShapeOf<decltype(f)>, __VA_ARGS__>, #f);
"#;

/// What a calling convention knows of a type, and of whatever it points to.
pub(super) trait Shape {
    fn shape() -> String;
}

macro_rules! sized {
    ($kind:literal: $($type:ty),*) => {$(
        impl Shape for $type {
            fn shape() -> String {
                format!("{}<{}>", $kind, size_of::<Self>())
            }
        }
    )*};
}

sized!("Integer": i8, u8, i32, u32, u64, usize);
sized!("Struct": HsaHandle, Access);

impl Shape for c_void {
    fn shape() -> String {
        "void".to_owned()
    }
}

impl<T: Shape> Shape for *mut T {
    fn shape() -> String {
        format!("Pointer<{}>", T::shape())
    }
}

impl<T: Shape> Shape for *const T {
    fn shape() -> String {
        <*mut T>::shape()
    }
}

impl<R: Shape, A: Shape, B: Shape> Shape for extern "C" fn(A, B) -> R {
    fn shape() -> String {
        let (result, first, second) = (R::shape(), A::shape(), B::shape());
        format!("Pointer<Function<{result}, {first}, {second}>>")
    }
}

pub(super) fn constant(name: &str, value: impl std::fmt::Display) -> String {
    format!("static_assert({name} == {value});")
}

pub(super) fn function(name: &str, parameters: &[String]) -> String {
    let (result, parameters) = (Status::shape(), parameters.join(", "));
    format!("SHAPED({name}, Function<{result}, {parameters}>)")
}

fn unary<R: Shape, A: Shape>(name: &str, _: Option<unsafe extern "C" fn(A) -> R>) -> String {
    format!("SHAPED({name}, Function<{}, {}>)", R::shape(), A::shape())
}

/// What the compiler objects to.
fn objections(version: &str, assertions: &[String]) -> String {
    let mut compiler = Command::new("g++")
        .args(["-std=c++17", "-fsyntax-only", "-D__HIP_PLATFORM_AMD__"])
        .args(["-isystem", &format!("{HEADERS}/{version}"), "-xc++", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let source = format!("{PRELUDE}{}", assertions.join("\n"));
    let mut input = compiler.stdin.take().unwrap();
    input.write_all(source.as_bytes()).unwrap();
    drop(input);
    String::from_utf8(compiler.wait_with_output().unwrap().stderr).unwrap()
}

#[test]
fn constants_layouts_and_signatures_are_those_of_the_headers() {
    let mut assertions = declarations();
    let (access, packet) = (
        "offsetof(hsa_amd_memory_access_desc_t",
        "offsetof(hsa_kernel_dispatch_packet_t",
    );
    assertions.extend([
        unary("hipRuntimeGetVersion", None::<GetVersion>),
        unary("hipGetErrorString", None::<GetErrorString>),
        constant("hipSuccess + HSA_STATUS_SUCCESS", 0),
        constant(
            "HIP_VERSION / 100000",
            "HIP_VERSION_MAJOR * 100 + HIP_VERSION_MINOR",
        ),
    ]);
    let offsets = [
        (access, "permissions", offset_of!(Access, permissions)),
        (access, "agent_handle", offset_of!(Access, agent_handle)),
        (
            packet,
            "workgroup_size_x",
            offset_of!(Dispatch, workgroup_size),
        ),
        (packet, "grid_size_x", offset_of!(Dispatch, grid_size)),
    ];
    assertions.extend(offsets.map(|(of, field, at)| constant(&format!("{of}, {field})"), at)));
    for version in ["hip-6", "hip-7"] {
        let objections = objections(version, &assertions);
        assert!(objections.is_empty(), "{version}: {objections}");
    }
}

#[test]
fn a_wrong_declaration_is_noticed() {
    let wrong = [
        constant("hipMemcpyDefault", 3),
        function("hipDeviceTotalMem", &[<*mut u32>::shape(), i32::shape()]),
        function("hsa_amd_vmem_handle_release", &[Handle::shape()]),
    ];
    let objections = objections("hip-7", &wrong);
    assert_eq!(
        objections.matches("static assertion failed").count(),
        wrong.len(),
        "{objections}"
    );
}
