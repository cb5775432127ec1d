//! Every operation of OpenSHMEM 1.6: its prototype, and the function of `rushmem-ffi` behind it.

use crate::types::*;
use crate::{Family, Routine};

const ACTIVE_SET: &str = "int PE_start, int logPE_stride, int PE_size";
const BUFFERS: &str = "T *dest, const T *source";
const STRIDES: &str = "ptrdiff_t dst, ptrdiff_t sst";

/// The operations, by the standard's chapters.
pub fn families() -> Vec<(&'static str, Vec<Family>)> {
    vec![
        ("Set-up and queries", set_up()),
        ("Memory", memory()),
        ("Teams", teams()),
        ("Contexts and ordering", contexts()),
        ("Transfers and signals", transfers()),
        ("Atomics", atomics()),
        ("Waits, tests and locks", waits()),
        ("Collectives", collectives()),
        ("Deprecated", deprecated()),
    ]
}

/// Every function of the library.
pub fn routines() -> Vec<Routine> {
    let families = families().into_iter().flat_map(|(_, families)| families);
    families.flat_map(|family| family.routines()).collect()
}

macro_rules! family {
    ($prototype:literal, $target:literal) => {
        Family::new(&format!($prototype), &format!($target))
    };
}

/// Operations without types, whose functions in `module` have the same names.
fn plain(module: &str, prototypes: &[&str]) -> Vec<Family> {
    let in_module = |prototype| {
        let family = Family::new(prototype, "");
        let target = format!("{module}::{}", family.stem);
        Family { target, ..family }
    };
    prototypes.iter().copied().map(in_module).collect()
}

fn set_up() -> Vec<Family> {
    let lifecycle = [
        "void init()",
        "int init_thread(int requested, int *provided)",
        "void finalize()",
        "void global_exit(int status)",
        "void query_initialized(int *initialized)",
    ];
    let queries = [
        "int my_pe()",
        "int n_pes()",
        "void query_thread(int *provided)",
        "int pe_accessible(int pe)",
        "int addr_accessible(const void *addr, int pe)",
        "void *ptr(const void *dest, int pe)",
        "void *team_ptr(shmem_team_t team, const void *dest, int pe)",
        "void info_get_version(int *major, int *minor)",
        "void info_get_name(char *name)",
        "void pcontrol(int level, ...)",
    ];
    [plain("lifecycle", &lifecycle), plain("query", &queries)].concat()
}

fn memory() -> Vec<Family> {
    let prototypes = [
        "void *malloc(size_t size)",
        "void *malloc_with_hints(size_t size, long hints)",
        "void *calloc(size_t count, size_t size)",
        "void *align(size_t alignment, size_t size)",
        "void *realloc(void *ptr, size_t size)",
        "void free(void *ptr)",
    ];
    plain("heap", &prototypes)
}

fn teams() -> Vec<Family> {
    let prototypes = [
        "int team_my_pe(shmem_team_t team)",
        "int team_n_pes(shmem_team_t team)",
        "int team_get_config(shmem_team_t team, long config_mask, shmem_team_config_t *config)",
        "int team_translate_pe(shmem_team_t src_team, int src_pe, shmem_team_t dest_team)",
        "int team_split_strided(shmem_team_t parent_team, int start, int stride, int size, \
            const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team)",
        "int team_split_2d(shmem_team_t parent_team, int xrange, \
            const shmem_team_config_t *xaxis_config, long xaxis_mask, shmem_team_t *xaxis_team, \
            const shmem_team_config_t *yaxis_config, long yaxis_mask, shmem_team_t *yaxis_team)",
        "void team_destroy(shmem_team_t team)",
    ];
    plain("team", &prototypes)
}

fn contexts() -> Vec<Family> {
    let own = [
        "int ctx_create(long options, shmem_ctx_t *ctx)",
        "int team_create_ctx(shmem_team_t team, long options, shmem_ctx_t *ctx)",
        "void ctx_destroy(shmem_ctx_t ctx)",
        "int ctx_get_team(shmem_ctx_t ctx, shmem_team_t *team)",
        "void ctx_session_start(shmem_ctx_t ctx, long options, \
            const shmem_ctx_session_config_t *config, long config_mask)",
        "void ctx_session_stop(shmem_ctx_t ctx)",
    ];
    let ordering = [
        "void fence()",
        "void quiet()",
        "void pe_quiet(const int *target_pes, size_t npes)",
    ];
    let ordering = plain("context", &ordering).into_iter();
    let own = plain("context", &own).into_iter();
    own.chain(ordering.map(Family::contexts)).collect()
}

fn transfers() -> Vec<Family> {
    let mut all = vec![
        family!("void p(T *dest, T value, int pe)", "rma::p").generic(RMA),
        family!("T g(const T *source, int pe)", "rma::g").generic(RMA),
    ];
    let signal = "uint64_t *sig_addr, uint64_t sig_value";
    for (suffix, blocks) in [("", true), ("_nbi", false)] {
        let contiguous = [
            family!(
                "void put#{suffix}({BUFFERS}, size_t nelems, int pe)",
                "rma::put::<_, {blocks}>"
            ),
            family!(
                "void get#{suffix}({BUFFERS}, size_t nelems, int pe)",
                "rma::get::<_, {blocks}>"
            ),
            family!(
                "void put#_signal{suffix}({BUFFERS}, size_t nelems, {signal}, int sig_op, int pe)",
                "signal::put::<_, {blocks}>"
            ),
        ];
        all.extend(contiguous.map(|family| family.generic(RMA).over(SIZES).over(BYTES)));
    }
    for way in ["put", "get"] {
        let strided = [
            family!(
                "void i{way}#({BUFFERS}, {STRIDES}, size_t nelems, int pe)",
                "strided::i{way}"
            ),
            family!(
                "void ib{way}#({BUFFERS}, {STRIDES}, size_t bsize, size_t nblocks, int pe)",
                "strided::ib{way}"
            ),
        ];
        all.extend(strided.map(|family| family.generic(RMA).over(SIZES)));
    }
    for op in ["set", "add"] {
        all.push(family!("void signal_{op}({signal}, int pe)", "signal::{op}").generic(&[]));
    }
    let local = [
        "uint64_t signal_fetch(const uint64_t *sig_addr)",
        "uint64_t signal_wait_until(uint64_t *sig_addr, int cmp, uint64_t cmp_value)",
    ];
    let remote = all.into_iter().map(Family::contexts);
    remote.chain(plain("signal", &local)).collect()
}

/// An atomic's name, its parameters before the PE, whether it fetches, its types, and its old name.
pub(crate) type Atomic = (
    &'static str,
    &'static str,
    bool,
    Table,
    Option<&'static str>,
);

const OPERAND: &str = "T *dest, T value";

#[rustfmt::skip]
pub(crate) const ATOMICS: [Atomic; 14] = [
    ("fetch", "const T *source", true, EXTENDED_AMO, Some("fetch")),
    ("set", OPERAND, false, EXTENDED_AMO, Some("set")),
    ("swap", OPERAND, true, EXTENDED_AMO, Some("swap")),
    ("compare_swap", "T *dest, T cond, T value", true, STANDARD_AMO, Some("cswap")),
    ("inc", "T *dest", false, STANDARD_AMO, Some("inc")),
    ("fetch_inc", "T *dest", true, STANDARD_AMO, Some("finc")),
    ("add", OPERAND, false, STANDARD_AMO, Some("add")),
    ("fetch_add", OPERAND, true, STANDARD_AMO, Some("fadd")),
    ("and", OPERAND, false, BITWISE_AMO, None),
    ("fetch_and", OPERAND, true, BITWISE_AMO, None),
    ("or", OPERAND, false, BITWISE_AMO, None),
    ("fetch_or", OPERAND, true, BITWISE_AMO, None),
    ("xor", OPERAND, false, BITWISE_AMO, None),
    ("fetch_xor", OPERAND, true, BITWISE_AMO, None),
];

fn blocking_atomic(name: &str, (op, parameters, fetches, ..): Atomic) -> Family {
    let returns = if fetches { "T" } else { "void" };
    family!("{returns} {name}({parameters}, int pe)", "atomic::{op}")
}

fn atomics() -> Vec<Family> {
    let forms = |atomic @ (op, parameters, fetches, types, _): Atomic| {
        let nbi = family!(
            "void atomic_{op}_nbi(T *fetch, {parameters}, int pe)",
            "atomic::nbi::{op}"
        );
        let forms = [blocking_atomic(&format!("atomic_{op}"), atomic)].into_iter();
        (forms.chain(fetches.then_some(nbi))).map(move |family| family.generic(types).contexts())
    };
    ATOMICS.into_iter().flat_map(forms).collect()
}

fn waits() -> Vec<Family> {
    let mut all = Vec::new();
    for (verb, returns, waits) in [("wait_until", "void", true), ("test", "int", false)] {
        all.push(family!(
            "{returns} {verb}(T *ivar, int cmp, T cmp_value)",
            "wait::{verb}"
        ));
        for (suffix, value) in [("", "T cmp_value"), ("_vector", "const T *cmp_values")] {
            let cells = "T *ivars, size_t nelems";
            let condition = format!("const int *status, int cmp, {value}");
            all.extend([
                family!(
                    "{returns} {verb}_all{suffix}({cells}, {condition})",
                    "wait::{verb}_all"
                ),
                family!(
                    "size_t {verb}_any{suffix}({cells}, {condition})",
                    "wait::any::<_, {waits}>"
                ),
                family!(
                    "size_t {verb}_some{suffix}({cells}, size_t *indices, {condition})",
                    "wait::some::<_, {waits}>"
                ),
            ]);
        }
    }
    let locks = [
        "void set_lock(long *lock)",
        "int test_lock(long *lock)",
        "void clear_lock(long *lock)",
    ];
    let waits = all.into_iter().map(|family| family.generic(WAIT));
    waits.chain(plain("lock", &locks)).collect()
}

/// The collectives that move data, and their parameters after the buffers.
const EXCHANGES: [(&str, &str); 5] = [
    ("broadcast", "size_t nelems, int PE_root"),
    ("collect", "size_t nelems"),
    ("fcollect", "size_t nelems"),
    ("alltoall", "size_t nelems"),
    ("alltoalls", "ptrdiff_t dst, ptrdiff_t sst, size_t nelems"),
];

/// Each reduction's name in C and in Rust, and its types on teams and on active sets.
pub(crate) const REDUCTIONS: [(&str, &str, Table, Table); 7] = [
    ("and", "And", BITWISE_REDUCE, OLD_INTEGER),
    ("or", "Or", BITWISE_REDUCE, OLD_INTEGER),
    ("xor", "Xor", BITWISE_REDUCE, OLD_INTEGER),
    ("max", "Max", RMA, OLD_ORDERED),
    ("min", "Min", RMA, OLD_ORDERED),
    ("sum", "Sum", ARITHMETIC_REDUCE, OLD_ARITHMETIC),
    ("prod", "Product", ARITHMETIC_REDUCE, OLD_ARITHMETIC),
];

fn collectives() -> Vec<Family> {
    let barriers = [
        "void barrier_all()",
        "void sync_all()",
        "int team_sync(shmem_team_t team)",
    ];
    let mut all = plain("collective", &barriers);
    all.extend(EXCHANGES.map(|(name, rest)| {
        let family = family!(
            "int {name}#(shmem_team_t team, {BUFFERS}, {rest})",
            "collective::{name}"
        );
        family.generic(RMA).over(BYTES)
    }));
    let parameters = format!("shmem_team_t team, {BUFFERS}, size_t nelems");
    all.extend(REDUCTIONS.map(|(name, op, types, _)| {
        family!("int {name}_reduce({parameters})", "collective::reduce")
            .with(op)
            .generic(types)
    }));
    all.extend(["inscan", "exscan"].map(|name| {
        family!("int sum_{name}({parameters})", "collective::{name}").generic(ARITHMETIC_REDUCE)
    }));
    all
}

fn deprecated() -> Vec<Family> {
    let unprefixed = [
        family!("void start_pes(int npes)", "lifecycle::start_pes"),
        family!("int _my_pe()", "query::my_pe"),
        family!("int _num_pes()", "query::n_pes"),
        family!("void *shmalloc(size_t size)", "heap::malloc"),
        family!(
            "void *shmemalign(size_t alignment, size_t size)",
            "heap::align"
        ),
        family!("void *shrealloc(void *ptr, size_t size)", "heap::realloc"),
        family!("void shfree(void *ptr)", "heap::free"),
    ];
    let mut all = Vec::from(unprefixed.map(Family::bare));
    all.extend([
        family!("long swap(long *dest, long value, int pe)", "atomic::swap"),
        family!(
            "void wait_until(long *ivar, int cmp, long cmp_value)",
            "wait::wait_until"
        ),
        family!("void wait(long *ivar, long cmp_value)", "wait::wait"),
        family!("void wait(T *ivar, T cmp_value)", "wait::wait").over(OLD_INTEGER),
        family!(
            "void barrier({ACTIVE_SET}, long *pSync)",
            "active_set::barrier"
        ),
        family!("void sync({ACTIVE_SET}, long *pSync)", "active_set::sync"),
    ]);
    all.extend(ATOMICS.into_iter().filter_map(|atomic @ (.., types, old)| {
        Some(blocking_atomic(old?, atomic).generic(types))
    }));
    all.extend(EXCHANGES.map(|(name, rest)| {
        family!(
            "void {name}#({BUFFERS}, {rest}, {ACTIVE_SET}, long *pSync)",
            "active_set::{name}"
        )
        .over(OLD_SIZES)
    }));
    all.extend(REDUCTIONS.map(|(name, op, _, types)| {
        family!(
            "void {name}_to_all({BUFFERS}, int nreduce, {ACTIVE_SET}, T *pWrk, long *pSync)",
            "active_set::reduce"
        )
        .with(op)
        .over(types)
    }));
    all
}
