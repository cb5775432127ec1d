// Times and verifies calls of any OpenSHMEM 1.4 library, and prints one JSON object a row.
//
//   openshmem network   2 PEs: the rows of `rushmem bench network`, and two on a bare TCP socket
//   openshmem memory    2 PEs: transfers, atomics, collectives, locks and allocation
//   openshmem crowd     any number of PEs: a barrier and a small sum
//   openshmem hello     starts and ends, and does nothing else

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { KIB = 1 << 10, MIB = 1 << 20, ROOM = 4 * MIB, STATIC_ROOM = 128 * KIB, MANY = 200000, BATCHES = 20 };

// Up to LOCK, PE 0 works alone.
enum op {
    P, P_QUIET, G, PUT, GET, STRIDED_PUT, STRIDED_GET, ADD, FETCH_ADD, SWAP, COMPARE_SWAP, LOCK,
    CONTENDED_LOCK, PING_PONG, BARRIER, BROADCAST, COLLECT, FCOLLECT, ALLTOALL, SUM, MAX,
    MALLOC, CALLOC, RAW_PING_PONG, RAW_PUT,
};

static const struct { const char *group, *name; } OPS[] = {
    [P] = {"transfers", "p"}, [P_QUIET] = {"transfers", "p and quiet"}, [G] = {"transfers", "g"},
    [PUT] = {"transfers", "put"}, [GET] = {"transfers", "get"}, [PING_PONG] = {"transfers", "ping-pong"},
    [STRIDED_PUT] = {"transfers", "strided put"}, [STRIDED_GET] = {"transfers", "strided get"},
    [ADD] = {"atomics", "add"}, [FETCH_ADD] = {"atomics", "fetch_add"},
    [SWAP] = {"atomics", "swap"}, [COMPARE_SWAP] = {"atomics", "compare_swap"},
    [BARRIER] = {"collectives", "barrier"}, [BROADCAST] = {"collectives", "broadcast"},
    [COLLECT] = {"collectives", "collect"}, [FCOLLECT] = {"collectives", "fcollect"},
    [ALLTOALL] = {"collectives", "alltoall"}, [SUM] = {"collectives", "sum"}, [MAX] = {"collectives", "max of doubles"},
    [LOCK] = {"locks", "lock and unlock"}, [CONTENDED_LOCK] = {"locks", "contended increment"},
    [MALLOC] = {"allocation", "malloc and free"}, [CALLOC] = {"allocation", "calloc and free"},
    [RAW_PING_PONG] = {"raw", "ping-pong"}, [RAW_PUT] = {"raw", "put"},
};

enum place { HEAP, STATIC };
struct row { enum op op; int bytes, rounds; enum place place; };

// Each list ends with a row of no rounds.
static const struct row NETWORK[] = {
    {PING_PONG, 8, 2000}, {P, 8, 20000}, {ADD, 8, 20000}, {G, 8, 2000}, {FETCH_ADD, 8, 2000},
    {STRIDED_PUT, 8000, 20}, {GET, 4 * KIB, 1000}, {GET, 4 * MIB, 10},
    {PUT, 4 * KIB, 200}, {PUT, 100000, 200}, {PUT, 4 * MIB, 10},
    {BARRIER, 0, 200}, {BROADCAST, 8, 200}, {BROADCAST, MIB, 10},
    {FCOLLECT, 8, 200}, {FCOLLECT, 40000, 200}, {ALLTOALL, 8, 200}, {ALLTOALL, 40000, 200},
    {SUM, 8, 200}, {SUM, 4 * KIB, 200}, {SUM, 40004, 200}, {SUM, MIB, 10},
    {RAW_PING_PONG, 8, 2000}, {RAW_PUT, 4 * MIB, 10}, {0},
};

static const struct row MEMORY[] = {
    {PING_PONG, 8, 2000}, {P, 8, MANY}, {P_QUIET, 8, MANY}, {G, 8, MANY},
    {PUT, 61, MANY}, {PUT, 4 * KIB, 20000}, {PUT, 100003, 500}, {PUT, 4 * MIB, 20},
    {GET, 61, MANY}, {GET, 4 * KIB, 20000}, {GET, 100003, 500}, {GET, 4 * MIB, 20},
    {STRIDED_PUT, 8000, 500}, {STRIDED_GET, 8000, 500},
    {PING_PONG, 8, 2000, STATIC}, {P, 8, 40000, STATIC}, {G, 8, 40000, STATIC},
    {PUT, 100003, 500, STATIC}, {GET, 100003, 500, STATIC},
    {ADD, 8, MANY}, {FETCH_ADD, 8, MANY}, {SWAP, 8, MANY}, {COMPARE_SWAP, 8, MANY},
    {ADD, 8, 40000, STATIC}, {FETCH_ADD, 8, 40000, STATIC}, {SWAP, 8, 40000, STATIC}, {COMPARE_SWAP, 8, 40000, STATIC},
    {BARRIER, 0, 2000}, {BROADCAST, 8, 2000}, {BROADCAST, 40004, 200}, {BROADCAST, MIB, 20},
    {COLLECT, 1004, 1000}, {FCOLLECT, 8, 2000}, {FCOLLECT, 40004, 200}, {FCOLLECT, MIB, 20},
    {ALLTOALL, 8, 2000}, {ALLTOALL, 40004, 200}, {ALLTOALL, MIB, 20},
    {SUM, 8, 2000}, {SUM, 4 * KIB, 1000}, {SUM, 40004, 200}, {SUM, MIB, 20}, {MAX, 40008, 200},
    {LOCK, 0, 40000, STATIC}, {CONTENDED_LOCK, 8, 1000, STATIC},
    {MALLOC, 61, 1000}, {MALLOC, MIB, 1000}, {CALLOC, 100003, 200}, {0},
};

static const struct row CROWD[] = {{BARRIER, 0, 1000}, {SUM, 8, 1000}, {0}};

static long static_dest[STATIC_ROOM / sizeof(long)], static_source[STATIC_ROOM / sizeof(long)], lock;
static int me, pes, peer;
static long *syncs;
static volatile long *ball;
static char *work;

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static void require(int holds, const char *what) {
    if (!holds) {
        perror(what);
        shmem_global_exit(1);
    }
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
static void raw(int sends, void *buffer, long bytes) {
    for (long done = 0, moved; done < bytes; done += moved > 0 ? moved : 0) {
        char *rest = (char *)buffer + done;
        moved = sends ? send(peer, rest, bytes - done, MSG_DONTWAIT) : recv(peer, rest, bytes - done, MSG_DONTWAIT);
    }
}

// Neighbouring collectives need different arrays.
#define SYNC (syncs + count % 2 * SHMEM_SYNC_SIZE)
#define WORK ((void *)(work + count % 2 * MIB))
#define REPEAT(...) for (long count = first; count <= last; count++) { __VA_ARGS__; } break

// Makes and completes the calls from `first` to `last`. Returns how many gave a wrong answer.
static long repeat(struct row row, long *dest, long *source, long first, long last) {
    const int bytes = row.bytes, ints = bytes / 4, longs = bytes / 8;
    long wrong = 0;
    char received = 0, *block;
    if (me != 0 && row.op <= LOCK) return 0;
    switch (row.op) {
    case P: REPEAT(shmem_long_p(dest, count, 1));
    case P_QUIET: REPEAT(shmem_long_p(dest, count, 1); shmem_quiet());
    case G: REPEAT(*dest = shmem_long_g(source, 1));
    case PUT: REPEAT(shmem_putmem(dest, source, bytes, 1));
    case GET: REPEAT(shmem_getmem(dest, source, bytes, 1));
    case STRIDED_PUT: REPEAT(shmem_long_iput(dest, source, 2, 2, longs, 1));
    case STRIDED_GET: REPEAT(shmem_long_iget(dest, source, 2, 2, longs, 1));
    case ADD: REPEAT(shmem_long_atomic_add(dest, 1, 1));
    case FETCH_ADD: REPEAT(wrong += shmem_long_atomic_fetch_add(dest, 1, 1) != count - 1);
    case SWAP: REPEAT(wrong += shmem_long_atomic_swap(dest, count, 1) != count - 1);
    case COMPARE_SWAP: REPEAT(wrong += shmem_long_atomic_compare_swap(dest, count - 1, count, 1) != count - 1);
    case LOCK: REPEAT(shmem_set_lock(&lock); shmem_clear_lock(&lock));
    case CONTENDED_LOCK: REPEAT(
        shmem_set_lock(&lock);
        shmem_long_p(dest, shmem_long_g(dest, 1) + 1, 1);
        shmem_clear_lock(&lock));
    case PING_PONG: REPEAT(
        if (me == 0) shmem_long_p(dest, count, 1);
        shmem_long_wait_until(dest, SHMEM_CMP_EQ, count);
        if (me == 1) shmem_long_p(dest, count, 0));
    case BARRIER: REPEAT(shmem_barrier_all());
    case BROADCAST: REPEAT(shmem_broadcast32(dest, source, ints, 0, 0, 0, pes, SYNC));
    case COLLECT: REPEAT(shmem_collect32(dest, source, ints, 0, 0, pes, SYNC));
    case FCOLLECT: REPEAT(shmem_fcollect32(dest, source, ints, 0, 0, pes, SYNC));
    case ALLTOALL: REPEAT(shmem_alltoall32(dest, source, ints, 0, 0, pes, SYNC));
    case SUM: REPEAT(shmem_int_sum_to_all((int *)dest, (int *)source, ints, 0, 0, pes, WORK, SYNC));
    case MAX: REPEAT(shmem_double_max_to_all((double *)dest, (double *)source, longs, 0, 0, pes, WORK, SYNC));
    case MALLOC: REPEAT(block = shmem_malloc(bytes); wrong += !block; shmem_free(block));
    case CALLOC: REPEAT(block = shmem_calloc(bytes, 1); wrong += !block || block[bytes - 1]++; shmem_free(block));
    case RAW_PING_PONG: REPEAT(
        if (me == 0) raw(1, &count, 8);
        raw(0, dest, 8);
        if (me == 1) raw(1, &count, 8));
    case RAW_PUT: REPEAT(raw(me == 0, me == 0 ? source : dest, bytes));
    }
    if (row.op == RAW_PUT) raw(me == 1, &received, 1);
    else shmem_quiet();
    return wrong;
}

// The int at `index` of a PE's source. Any two make a normal double, and the last PE's is greatest.
static int given(int pe, int index) { return 0x01010101 + (pe << 16) + index; }

// The int at `index` of this PE's destination after `calls` calls.
static int expected(struct row row, int index, int calls) {
    const int ints = row.bytes / 4, sender = ints ? index / ints : 0;
    const int is_inside = index * 4 < row.bytes, is_picked = index < 2 * ints && index % 4 < 2;
    // The last int may be cut short.
    const int mask = index < ints ? -1 : is_inside ? (1 << row.bytes % 4 * 8) - 1 : 0;
    int sum = 0;
    switch (row.op) {
    case P: case P_QUIET: case ADD: case FETCH_ADD: case SWAP: case COMPARE_SWAP: return me == 1 && index == 0 ? calls : 0;
    case CONTENDED_LOCK: return me == 1 && index == 0 ? pes * calls : 0;
    case PING_PONG: case RAW_PING_PONG: return index == 0 ? calls : 0;
    case PUT: case RAW_PUT: case BROADCAST: return me != 0 ? given(0, index) & mask : 0;
    case G: case GET: return me == 0 ? given(1, index) & mask : 0;
    case STRIDED_PUT: return me == 1 && is_picked ? given(0, index) : 0;
    case STRIDED_GET: return me == 0 && is_picked ? given(1, index) : 0;
    case COLLECT: case FCOLLECT: return sender < pes ? given(sender, index % ints) : 0;
    case ALLTOALL: return sender < pes ? given(sender, me * ints + index % ints) : 0;
    case MAX: return given(pes - 1, index) & mask;
    case SUM:
        for (int pe = 0; pe < pes; pe++) sum += given(pe, index);
        return sum & mask;
    default: return 0;
    }
}

// A round trip with no library. It can change fivefold when a virtual machine's cores are moved.
static double distance(void) {
    static long count;
    volatile long *theirs = ball ? shmem_ptr((void *)ball, 1 - me) : NULL;
    double least = 1e9;
    for (int batch = 0; theirs && batch < 5; batch++) {
        double start = microseconds();
        for (long last = count + 20; count < last;) {
            count++;
            if (me == 0) *theirs = count;
            while (*ball != count) {}
            if (me == 1) *theirs = count;
        }
        double each = (microseconds() - start) / 20;
        least = each < least ? each : least;
    }
    return theirs ? least : 0;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The row's time is that of the middle one of its `batches`.
static void measure(struct row row, int batches, long *dest, long *source, int room) {
    static long all_wrong;
    // Enough to show a write past the end of any result.
    const int checked = pes * row.bytes + KIB < room ? pes * row.bytes + KIB : room;
    const int batch = row.rounds / batches;
    int calls = row.rounds / 10 + 1;
    double times[BATCHES];
    memset(dest, 0, checked);
    for (int i = 0; i < checked / 4; i++) memcpy((int *)source + i, &(int){given(me, i)}, 4);
    all_wrong = 0;
    shmem_barrier_all();
    double distances = distance();
    long wrong = repeat(row, dest, source, 1, calls);
    for (int i = 0; i < batches; i++, calls += batch) {
        double start = microseconds();
        wrong += repeat(row, dest, source, calls + 1, calls + batch);
        times[i] = (microseconds() - start) / batch;
    }
    qsort(times, batches, sizeof *times, ascending);
    shmem_barrier_all();
    distances += distance();
    for (int i = 0; i < checked / 4; i++) wrong += !!memcmp((int *)dest + i, &(int){expected(row, i, calls)}, 4);
    shmem_long_atomic_add(&all_wrong, wrong, 0);
    shmem_barrier_all();
    if (me == 0)
        printf("{\"group\":\"%s\",\"op\":\"%s\",\"place\":\"%s\",\"bytes\":%d,"
               "\"value\":%g,\"distance\":%g,\"verified\":%s}\n",
               OPS[row.op].group, OPS[row.op].name, row.place == HEAP ? "heap" : "static", row.bytes,
               times[batches / 2], distances / 2, all_wrong ? "false" : "true");
}

static void measure_all(const struct row *rows) {
    long *dest = shmem_align(4 * KIB, ROOM), *source = shmem_align(4 * KIB, ROOM);
    work = shmem_malloc(2 * MIB), syncs = shmem_malloc(2 * SHMEM_SYNC_SIZE * sizeof *syncs);
    require((pes == 2 || rows == CROWD) && dest && source && work && syncs, "two PEs with room");
    for (int i = 0; i < 2 * SHMEM_SYNC_SIZE; i++) syncs[i] = SHMEM_SYNC_VALUE;
    if (rows == MEMORY) ball = shmem_calloc(1, sizeof *ball);
    if (rows == NETWORK) peer = connect_over_loopback();
    // `rushmem bench network` times one batch.
    const int batches = rows == NETWORK ? 1 : BATCHES;
    for (const struct row *row = rows; row->rounds; row++) {
        if (row->place == HEAP) measure(*row, batches, dest, source, ROOM);
        else measure(*row, batches, static_dest, static_source, STATIC_ROOM);
    }
}

int main(int argc, char **argv) {
    const char *mode = argc == 2 ? argv[1] : "";
    shmem_init();
    me = shmem_my_pe(), pes = shmem_n_pes();
    if (!strcmp(mode, "network")) measure_all(NETWORK);
    else if (!strcmp(mode, "memory")) measure_all(MEMORY);
    else if (!strcmp(mode, "crowd")) measure_all(CROWD);
    else require(!strcmp(mode, "hello"), "expected network, memory, crowd or hello");
    shmem_finalize();
}
