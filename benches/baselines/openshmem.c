// Times and verifies calls of any OpenSHMEM 1.4 library, and prints one JSON object a row.
//
//   openshmem CALLS           those that the file lists
//   openshmem CALLS mapped    their limits on shared memory: bare loads, stores and copies
//   openshmem CALLS socket    their limits on a bare TCP socket, between 2 PEs

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <shmem.h>
#include <time.h>
#include <unistd.h>

#include "operations.h"

enum { STATIC_ROOM = 128 << 10, WORK_BYTES = 8 << 20, TRIALS = 5 };

static _Alignas(PAGE) char static_dest[STATIC_ROOM + 2 * PAGE], static_source[STATIC_ROOM];
static long lock, *syncs, *ball;
static char *work;
static int me, pes, connection, is_crowded;

typedef struct {
    Call call;
    long *dest, *source;
} Row;

// Makes and completes the calls from `first` to `last`, and returns the sum of what they fetched.
typedef unsigned long Repeat(Row row, long first, long last);

#define REPEAT(...) for (long count = first; count <= last; count++) { __VA_ARGS__; __asm__ volatile("" ::: "memory"); } break

static void require(int holds, const char *what) {
    if (!holds) {
        perror(what);
        shmem_global_exit(1);
    }
}

static void put_and_signal(Row row, long count) {
#if SHMEM_MINOR_VERSION >= 5
    shmem_putmem_signal(row.dest, row.source, row.call.bytes, (uint64_t *)ball, count, SHMEM_SIGNAL_SET, 1 - me);
#else
    shmem_putmem(row.dest, row.source, row.call.bytes, 1 - me);
    shmem_fence();
    shmem_long_p(ball, count, 1 - me);
#endif
}

// Neighbouring collectives need different arrays.
#define SYNC (syncs + count % 2 * SHMEM_SYNC_SIZE)
#define WORK ((void *)(work + count % 2 * WORK_BYTES))
#define RALLY(send, wait) REPEAT(if (me == 0) send; wait; if (me == 1) send)

static unsigned long in_library(Row row, long first, long last) {
    const int bytes = row.call.bytes, ints = bytes / 4, longs = bytes / 8;
    long *dest = row.dest, *source = row.source;
    unsigned long sum = 0;
    char *block;
    switch (row.call.op) {
    case P: REPEAT(shmem_long_p(dest, 7, 1));
    case P_AND_QUIET: REPEAT(shmem_long_p(dest, count, 1); shmem_quiet());
    case G: REPEAT(sum += shmem_long_g(source, 1));
    case PUT: REPEAT(shmem_putmem(dest, source, bytes, 1));
    case GET: REPEAT(shmem_getmem(dest, source, bytes, 1));
    case STRIDED_PUT: REPEAT(shmem_long_iput(dest, source, 2, 2, longs, 1));
    case STRIDED_GET: REPEAT(shmem_long_iget(dest, source, 2, 2, longs, 1));
    case ADD: REPEAT(shmem_long_atomic_add(dest, 1, 1));
    case FETCH_ADD: REPEAT(sum += shmem_long_atomic_fetch_add(dest, 1, 1));
    case SWAP: REPEAT(sum += shmem_long_atomic_swap(dest, count, 1));
    case COMPARE_SWAP: REPEAT(sum += shmem_long_atomic_compare_swap(dest, count - 1, count, 1));
    case LOCK: REPEAT(shmem_set_lock(&lock); shmem_clear_lock(&lock));
    case CONTENDED_LOCK: REPEAT(
        shmem_set_lock(&lock);
        shmem_long_p(dest, shmem_long_g(dest, 1) + 1, 1);
        shmem_clear_lock(&lock));
    case PING_PONG: RALLY(shmem_long_p(ball, count, 1 - me), shmem_long_wait_until(ball, SHMEM_CMP_EQ, count));
    case PUT_SIGNAL: RALLY(put_and_signal(row, count), shmem_long_wait_until(ball, SHMEM_CMP_EQ, count));
    case BARRIER: REPEAT(shmem_barrier_all());
    case BROADCAST: REPEAT(shmem_broadcast32(dest, source, ints, 0, 0, 0, pes, SYNC));
    case COLLECT: REPEAT(shmem_collect32(dest, source, ints, 0, 0, pes, SYNC));
    case FCOLLECT: REPEAT(shmem_fcollect32(dest, source, ints, 0, 0, pes, SYNC));
    case ALLTOALL: REPEAT(shmem_alltoall32(dest, source, ints, 0, 0, pes, SYNC));
    case SUM: REPEAT(shmem_int_sum_to_all((int *)dest, (int *)source, ints, 0, 0, pes, WORK, SYNC));
    case MAX: REPEAT(shmem_double_max_to_all((double *)dest, (double *)source, longs, 0, 0, pes, WORK, SYNC));
    case MALLOC: REPEAT(require(!!(block = shmem_malloc(bytes)), "shmem_malloc"); shmem_free(block));
    case CALLOC: REPEAT(require((block = shmem_calloc(bytes, 1)) && !block[bytes - 1]++, "shmem_calloc"); shmem_free(block));
    default: require(0, "an operation of OpenSHMEM 1.4");
    }
    shmem_quiet();
    // The root runs ahead of the others, whose time counts too.
    if (row.call.op == BROADCAST) shmem_barrier_all();
    return sum;
}

static void await(long *cell, long least) {
    while (__atomic_load_n(cell, __ATOMIC_ACQUIRE) < least)
        if (is_crowded) sched_yield();
}

// A collective must copy as much as its destination holds and, but for a broadcast, hear from each peer.
static unsigned long on_mapped_memory(Row row, long first, long last) {
    const size_t bytes = row.call.bytes, all = row.call.op < MALLOC ? dest_bytes(row.call, pes) : 0;
    long *dest = shmem_ptr(row.dest, me == 0), *source = shmem_ptr(row.source, 1), *balls[pes];
    unsigned long sum = 0;
    for (int pe = 0; pe < pes; pe++) balls[pe] = shmem_ptr(ball, pe);
#define TELL __atomic_store_n(balls[1 - me], count, __ATOMIC_RELEASE)
    switch (row.call.op) {
    case P: REPEAT(*dest = count);
    case P_AND_QUIET: REPEAT(*dest = count; __atomic_thread_fence(__ATOMIC_SEQ_CST));
    case G: REPEAT(sum += *source);
    case PUT: REPEAT(memcpy(dest, row.source, bytes));
    case GET: REPEAT(memcpy(row.dest, source, bytes));
    case STRIDED_PUT: case STRIDED_GET: REPEAT(for (size_t i = 0; i < bytes / 4; i += 2) dest[i] = source[i]);
    case ADD: case FETCH_ADD: case SWAP: case COMPARE_SWAP: REPEAT(sum += __atomic_fetch_add(dest, 1, __ATOMIC_ACQUIRE));
    case LOCK: case CONTENDED_LOCK: REPEAT(
        while (__atomic_exchange_n(balls[0], 1, __ATOMIC_ACQUIRE)) {}
        __atomic_store_n(balls[0], 0, __ATOMIC_RELEASE));
    case PING_PONG: RALLY(TELL, await(ball, count));
    case PUT_SIGNAL: RALLY((memcpy(dest, row.source, bytes), TELL), await(ball, count));
    case BROADCAST: REPEAT(memcpy(row.dest, row.source, all));
    default: REPEAT(
        for (int pe = 1; pe < pes; pe++) __atomic_fetch_add(balls[(me + pe) % pes], 1, __ATOMIC_RELEASE);
        await(ball, count * (pes - 1));
        memcpy(row.dest, row.source, all));
    }
    return sum;
}

static int connect_over_loopback(void) {
    static int port;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *named = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    int own = socket(AF_INET, SOCK_STREAM, 0), yes = 1;
    if (me == 0) {
        require(!bind(own, named, size) && !listen(own, 1) && !getsockname(own, named, &size), "listen");
        shmem_int_p(&port, address.sin_port, 1);
    }
    shmem_barrier_all();
    address.sin_port = port;
    if (me == 0) own = accept(own, NULL, NULL);
    else require(!connect(own, named, size), "connect");
    require(!setsockopt(own, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes), "setsockopt");
    return own;
}

// Both ends spin, as the libraries do.
static void trade(Row row, long sends, long receives) {
    for (long sent = 0, received = 0, moved; sent < sends || received < receives;) {
        if (sent < sends && (moved = send(connection, (char *)row.source + sent, sends - sent, MSG_DONTWAIT)) > 0) sent += moved;
        if (received < receives && (moved = recv(connection, (char *)row.dest + received, receives - received, MSG_DONTWAIT)) > 0)
            received += moved;
    }
}

// One message a call in a stream, a request and its answer, or one message each way.
static unsigned long on_a_socket(Row row, long first, long last) {
    const long bytes = row.call.bytes ? row.call.bytes : 8, out = me == 0 ? bytes : 0, in = bytes - out;
    switch (row.call.op) {
    case P: case ADD: case PUT: case STRIDED_PUT: case BROADCAST:
        for (long count = first; count <= last; count++) trade(row, out, in);
        trade(row, me == 1, me == 0);
        break;
    case PING_PONG: case G: case FETCH_ADD: case GET: REPEAT(trade(row, me == 0, me == 1); trade(row, in, out));
    default: REPEAT(trade(row, bytes, bytes));
    }
    return 0;
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(Call call, Repeat *repeat, char *room, char *source) {
    static long wrong;
    char *guarded = room + PAGE - GUARD;
    const Row row = {call, (long *)(room + PAGE + call.skew), (long *)source};
    const int calls = repeat == on_a_socket || me < callers_of(call, pes);
    if (call.op >= MALLOC) call.bytes = 0;
    memset(guarded, 0, call.skew + dest_bytes(call, pes) + 2 * GUARD);
    // A broadcast on an active set leaves the root's destination alone.
    if (call.op == BROADCAST && me == 0) memcpy(row.dest, source, call.bytes);
    wrong = *ball = 0;
    long total = 0, skip = call.rounds / 10 + 1;
    unsigned long sum = 0;
    double times[TRIALS];
    for (int trial = 0; trial < TRIALS; trial++, total += skip + call.rounds) {
        shmem_barrier_all();
        if (calls) sum += repeat(row, total + 1, total + skip);
        double start = microseconds();
        if (calls) sum += repeat(row, total + skip + 1, total + skip + call.rounds);
        times[trial] = (microseconds() - start) / call.rounds;
    }
    qsort(times, TRIALS, sizeof *times, ascending);
    shmem_barrier_all();
    if (sum) *row.dest += sum;
    // A limit is not the whole operation.
    shmem_long_atomic_add(&wrong, repeat == in_library && !is_right(call, me, pes, total, guarded), 0);
    shmem_barrier_all();
    if (me == 0) printf("{\"value\":%g,\"verified\":%s}\n", times[TRIALS / 2], wrong ? "false" : "true");
}

int main(int argc, char **argv) {
    shmem_init();
    me = shmem_my_pe(), pes = shmem_n_pes(), is_crowded = pes > sysconf(_SC_NPROCESSORS_ONLN);
    FILE *calls = argc > 1 ? fopen(argv[1], "r") : NULL;
    Repeat *repeat = argc < 3 ? in_library : strcmp(argv[2], "socket") ? on_mapped_memory : on_a_socket;
    char *dest = shmem_align(PAGE, MOST_BYTES + 2 * PAGE), *source = shmem_align(PAGE, MOST_BYTES);
    work = shmem_malloc(2 * WORK_BYTES), syncs = shmem_malloc(2 * SHMEM_SYNC_SIZE * sizeof *syncs);
    ball = shmem_align(PAGE, PAGE);
    require(calls && dest && source && work && syncs && ball, "a file of calls, and room for them");
    for (int i = 0; i < 2 * SHMEM_SYNC_SIZE; i++) syncs[i] = SHMEM_SYNC_VALUE;
    for (size_t i = 0; i < MOST_BYTES / 4; i++) ((uint32_t *)source)[i] = given(me, i);
    memcpy(static_source, source, STATIC_ROOM);
    if (repeat == on_a_socket) connection = connect_over_loopback();
    for (Call call; read_call(calls, &call);) {
        if (strcmp(call.caller, "static")) measure(call, repeat, dest, source);
        else measure(call, repeat, static_dest, static_source);
    }
    shmem_finalize();
}
