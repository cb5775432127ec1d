//! Regenerates the committed bindings from the installed headers.
//!
//! Run it with the oldest supported version of each library, whose layouts the newer ones keep.

use anyhow::Result;
use xshell::{Shell, cmd};

const BINDGEN_VERSION: &str = "0.73.2";

/// A library that is loaded at run time. The patterns are regular expressions.
struct Library {
    output: &'static str,
    /// The struct that holds its functions.
    name: &'static str,
    headers: &'static [&'static str],
    clang_arguments: &'static [&'static str],
    functions: &'static str,
    /// Beyond those that the functions need.
    types: &'static str,
    constants: &'static str,
    /// Types whose fields are of no use.
    opaque: &'static str,
}

const LIBRARIES: &[Library] = &[
    Library {
        output: "backends/ucx/src/sys.rs",
        name: "Ucp",
        headers: &["ucp/api/ucp.h"],
        clang_arguments: &[],
        functions: "ucp_(config_(read|modify|release)|init_version|cleanup\
            |context_(query|print_info)|ep_(create|flush_nbx|rkey_unpack)|mem_(map|unmap)\
            |worker_(create|destroy|(get|release)_address|progress|get_efd|arm|set_am_recv_handler)\
            |rkey_(pack|buffer_release|destroy)|(am_send|am_recv_data|put|get|atomic_op)_nbx\
            |request_free)|ucs_status_string",
        types: "ucp_(params_field|feature|worker_params_field|worker_flags_t|ep_params_field\
            |mem_map_params_field|context_attr_field|am_cb_flags|send_am_flags|op_attr_t\
            |am_recv_attr_t|am_handler_param_field|dt_type)",
        constants: "UCP_API_M(AJ|IN)OR",
        opaque: "_IO_FILE|sockaddr",
    },
    Library {
        output: "backends/libfabric/src/sys.rs",
        name: "Ofi",
        headers: &["rdma/fi_atomic.h", "rdma/fi_cm.h"],
        clang_arguments: &[],
        functions: "fi_(getinfo|freeinfo|dupinfo|fabric|strerror)",
        types: "fi_(ops_(cm|rma|atomic)|context2|cq_msg_entry)",
        constants: "FI_(MSG|RMA|ATOMIC|HMEM|READ|WRITE|RECV|SEND|REMOTE_(READ|WRITE)|SOURCE\
            |(LOCAL|REMOTE)_COMM|COMPLETION|(INJECT|DELIVERY)_COMPLETE|CONTEXT2?|SOCKADDR_IN\
            |MR_(LOCAL|VIRT_ADDR|ALLOCATED|PROV_KEY|ENDPOINT|HMEM)|ENABLE|EAGAIN|EAVAIL|ENODATA)",
        opaque: "fid_(nic|pep|eq|wait|poll|cntr|stx|mc|av_set)|fi_(eq|wait|poll|cntr|av_set)_attr",
    },
    Library {
        output: "backends/bootstrap/src/sys.rs",
        name: "Library",
        headers: &["pmix.h"],
        clang_arguments: &["-I/usr/lib/x86_64-linux-gnu/pmix2/include"],
        functions: "PMIx_(Init|Finalize|Initialized|Put|Commit|Fence|Get|Error_string|Get_version)",
        types: "pmix_value_t",
        constants: "PMIX_(SUCCESS|BOOL|STRING|UINT32|GLOBAL|RANK_WILDCARD|JOB_SIZE|COLLECT_DATA)",
        opaque: "pmix_value__bindgen_ty_1",
    },
];

pub(crate) fn regenerate(sh: &Shell) -> Result<()> {
    let root = sh.current_dir().join("target/bindgen");
    let bindgen = root.join("bin/bindgen");
    let version = cmd!(sh, "{bindgen} --version").quiet().read();
    if !version.is_ok_and(|version| version.ends_with(BINDGEN_VERSION)) {
        eprintln!("xtask: installing bindgen-cli {BINDGEN_VERSION}");
        cmd!(
            sh,
            "cargo install --locked --root {root} bindgen-cli@{BINDGEN_VERSION}"
        )
        .run()?;
    }
    let scratch = sh.create_temp_dir()?;
    let header = scratch.path().join("all.h");
    for library in LIBRARIES {
        let Library {
            output,
            name,
            headers,
            clang_arguments,
            functions,
            types,
            constants,
            opaque,
        } = *library;
        let includes: String = headers
            .iter()
            .map(|h| format!("#include <{h}>\n"))
            .collect();
        sh.write_file(&header, includes)?;
        let preamble = "//! Written by `cargo xtask bindings`.\n\n\
            #![allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]";
        cmd!(
            sh,
            "{bindgen} {header} --output {output} --raw-line {preamble} --disable-header-comment
                --rust-target 1.85 --rust-edition 2024 --use-core --with-derive-default
                --no-doc-comments --no-layout-tests --no-derive-debug --no-prepend-enum-name
                --dynamic-loading {name} --dynamic-link-require-all
                --allowlist-function {functions} --allowlist-type {types}
                --allowlist-var {constants} --opaque-type {opaque} -- {clang_arguments...}"
        )
        .quiet()
        .run()?;
        cmd!(sh, "rustfmt --edition 2024 {output}").run()?;
    }
    Ok(())
}
