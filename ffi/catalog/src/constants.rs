//! The standard's integer constants. Each name lacks `SHMEM_`.

/// Words in a `pSync` array, with room to spare for other algorithms.
const SYNC_SIZE: i32 = 8;

/// A name, its value, and whether it also has an old form that starts with an underscore.
pub(crate) const CONSTANTS: &[(&str, i32, bool)] = &[
    ("MAJOR_VERSION", 1, true),
    ("MINOR_VERSION", 6, true),
    ("MAX_NAME_LEN", 256, true),
    ("THREAD_SINGLE", 0, false),
    ("THREAD_FUNNELED", 1, false),
    ("THREAD_SERIALIZED", 2, false),
    ("THREAD_MULTIPLE", 3, false),
    ("MALLOC_ATOMICS_REMOTE", 1, false),
    ("MALLOC_SIGNAL_REMOTE", 2, false),
    ("TEAM_NUM_CONTEXTS", 1, false),
    ("CTX_SERIALIZED", 1, false),
    ("CTX_PRIVATE", 2, false),
    ("CTX_NOSTORE", 4, false),
    ("CTX_SESSION_BATCH", 1, false),
    ("CTX_SESSION_TOTAL_OPS", 1, false),
    ("SIGNAL_SET", 0, false),
    ("SIGNAL_ADD", 1, false),
    ("CMP_EQ", 0, true),
    ("CMP_NE", 1, true),
    ("CMP_GT", 2, true),
    ("CMP_GE", 3, true),
    ("CMP_LT", 4, true),
    ("CMP_LE", 5, true),
    ("SYNC_VALUE", 0, true),
    ("SYNC_SIZE", SYNC_SIZE, false),
    ("BARRIER_SYNC_SIZE", SYNC_SIZE, true),
    ("BCAST_SYNC_SIZE", SYNC_SIZE, true),
    ("COLLECT_SYNC_SIZE", SYNC_SIZE, true),
    ("REDUCE_SYNC_SIZE", SYNC_SIZE, true),
    ("ALLTOALL_SYNC_SIZE", SYNC_SIZE, false),
    ("ALLTOALLS_SYNC_SIZE", SYNC_SIZE, false),
    ("REDUCE_MIN_WRKDATA_SIZE", 8, true),
];

/// A predefined handle's name, its C type and its value.
pub(crate) const HANDLES: &[(&str, &str, usize)] = &[
    ("TEAM_INVALID", "shmem_team_t", 0),
    ("TEAM_WORLD", "shmem_team_t", 1),
    ("TEAM_SHARED", "shmem_team_t", 2),
    ("CTX_INVALID", "shmem_ctx_t", 0),
    ("CTX_DEFAULT", "shmem_ctx_t", 1),
];

pub(crate) const VENDOR_STRING: &str = concat!("rushmem ", env!("CARGO_PKG_VERSION"));
