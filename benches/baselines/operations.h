// A call to time, as `compare.py` lists it, and what it must leave. For C and CUDA alike.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Up to STRIDED_GET, PE 0 aims the call at PE 1. The next two are round trips between them.
#define EACH_OP(X)                                                                                        \
    X(P, p) X(P_AND_QUIET, p_and_quiet) X(G, g) X(ADD, add) X(FETCH_ADD, fetch_add) X(SWAP, swap)         \
    X(COMPARE_SWAP, compare_swap) X(CONTENDED_ADD, contended_add)                                         \
    X(CONTENDED_FETCH_ADD, contended_fetch_add) X(LOCK, lock) X(PUT, put) X(GET, get)                     \
    X(STRIDED_PUT, strided_put) X(STRIDED_GET, strided_get) X(PING_PONG, ping_pong)                       \
    X(PUT_SIGNAL, put_signal) X(BARRIER, barrier) X(BROADCAST, broadcast) X(FCOLLECT, fcollect)           \
    X(ALLTOALL, alltoall) X(REDUCE_SCATTER, reduce_scatter) X(SUM, sum) X(MAX, max) X(COLLECT, collect)   \
    X(CONTENDED_LOCK, contended_lock) X(MALLOC, malloc_and_free) X(CALLOC, calloc_and_free)
#define AS_VARIANT(variant, name) variant,
#define AS_NAME(variant, name) #name,

typedef enum { EACH_OP(AS_VARIANT) OPS } Op;

// Room before and after a destination, which must stay as it is.
enum { GUARD = 256, PAGE = 4096, MOST_BYTES = 64 << 20 };

typedef struct {
    // thread, wave, workgroup, stream or host; or static, for a host that works on static variables.
    char caller[16];
    Op op;
    uint32_t workgroups, threads, rounds;
    size_t bytes, skew;
} Call;

static int read_call(FILE *file, Call *call) {
    static const char *const NAMES[] = {EACH_OP(AS_NAME)};
    char name[32];
    if (fscanf(file, "%15s %u %u %31s %zu %zu %u", call->caller, &call->workgroups, &call->threads, name, &call->bytes,
               &call->skew, &call->rounds) != 7)
        return 0;
    int op = 0;
    while (op < OPS && strcmp(name, NAMES[op])) op++;
    if (op == OPS) fprintf(stderr, "there is no operation %s\n", name), exit(2);
    call->op = (Op)op;
    return 1;
}

// The threads that make the call side by side.
static size_t groups_of(Call call) { return strcmp(call.caller, "thread") ? 1 : call.workgroups * call.threads; }

static int callers_of(Call call, int pes) { return call.op < PING_PONG ? 1 : call.op < BARRIER ? 2 : pes; }

static size_t dest_bytes(Call call, int pes) {
    if (call.op <= LOCK) return 8 * groups_of(call);
    if (call.op == STRIDED_PUT || call.op == STRIDED_GET) return 2 * call.bytes;
    return call.bytes * (call.op == FCOLLECT || call.op == COLLECT || call.op == ALLTOALL ? pes : 1);
}

// A word of a PE's source. Any two make a normal double, and the last PE's is the greatest.
static uint32_t given(int pe, size_t index) { return 0x01010101 + (pe << 16) + index; }

// Word `index` of PE `me`'s destination after `total` rounds.
static uint32_t expected(Call call, int me, int pes, uint64_t total, size_t index) {
    const size_t each = call.bytes / 4;
    const uint64_t sum = total * (total - 1) / 2, others = pes * (pes - 1) / 2 << 16;
    uint64_t cell = 0;
    switch (call.op) {
    case P: cell = me == 1 ? 7 : 0; break;
    case P_AND_QUIET: case ADD: cell = me == 1 ? total : 0; break;
    case FETCH_ADD: case SWAP: case COMPARE_SWAP: cell = me == 1 ? total : me == 0 ? sum : 0; break;
    case CONTENDED_ADD: case CONTENDED_FETCH_ADD: cell = me == 1 && index < 2 ? total * groups_of(call) : 0; break;
    case CONTENDED_LOCK: cell = me == 1 ? total * pes : 0; break;
    case G: cell = me == 0 ? total * ((uint64_t)given(1, index | 1) << 32 | given(1, index & ~(size_t)1)) : 0; break;
    case PUT: return me == 1 ? given(0, index) : 0;
    case GET: return me == 0 ? given(1, index) : 0;
    case STRIDED_PUT: return me == 1 && index % 4 < 2 ? given(0, index) : 0;
    case STRIDED_GET: return me == 0 && index % 4 < 2 ? given(1, index) : 0;
    case PUT_SIGNAL: return me < 2 ? given(1 - me, index) : 0;
    case BROADCAST: return given(0, index);
    case FCOLLECT: case COLLECT: return given(index / each, index % each);
    case ALLTOALL: return given(index / each, me * each + index % each);
    case REDUCE_SCATTER: return given(0, me * each + index) * pes + others;
    case SUM: return given(0, index) * pes + others;
    case MAX: return given(pes - 1, index);
    default: break;
    }
    return cell >> index % 2 * 32;
}

// `guarded` starts with the guard and the skew.
static int is_right(Call call, int me, int pes, uint64_t total, const char *guarded) {
    const size_t len = dest_bytes(call, pes), first = GUARD + call.skew;
    int wrong = 0;
    // What a thread fetches from a contended cell depends on timing.
    if (call.op == CONTENDED_FETCH_ADD && me == 0) return 1;
    for (size_t i = 0; i < GUARD; i++) wrong |= guarded[first - 1 - i] | guarded[first + len + i];
    for (size_t at = 0; at < len; at += 4) {
        const uint32_t word = expected(call, me, pes, total, at / 4);
        wrong |= at + 4 <= len ? memcmp(guarded + first + at, &word, 4) : memcmp(guarded + first + at, &word, len - at);
    }
    return !wrong;
}
