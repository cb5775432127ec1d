// The rows of `rushmem bench network --device host` for any OpenSHMEM 1.4 library, and two of them
// on a bare TCP socket. It runs as two PEs, and prints one JSON object a row.

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { KIB = 1 << 10, MIB = 1 << 20, ROOM = 4 * MIB };
enum op { PING_PONG, P, ADD, G, FETCH_ADD, STRIDED, GET, PUT, BARRIER, BROADCAST, FCOLLECT, ALLTOALL, SUM, RAW_PING_PONG, RAW_PUT };

static const struct row { enum op op; const char *name; int bytes, rounds; } ROWS[] = {
    {PING_PONG, "ping-pong", 8, 2000}, {P, "p", 8, 20000}, {ADD, "add", 8, 20000},
    {G, "g", 8, 2000}, {FETCH_ADD, "fetch_add", 8, 2000}, {STRIDED, "strided put", 8000, 20},
    {GET, "get", 4 * KIB, 1000}, {GET, "get", 4 * MIB, 10},
    {PUT, "put", 4 * KIB, 200}, {PUT, "put", 100000, 200}, {PUT, "put", 4 * MIB, 10},
    {BARRIER, "barrier", 0, 200}, {BROADCAST, "broadcast", 8, 200}, {BROADCAST, "broadcast", MIB, 10},
    {FCOLLECT, "fcollect", 8, 200}, {FCOLLECT, "fcollect", 40000, 200},
    {ALLTOALL, "alltoall", 8, 200}, {ALLTOALL, "alltoall", 40000, 200},
    {SUM, "sum", 8, 200}, {SUM, "sum", 4 * KIB, 200}, {SUM, "sum", 40004, 200}, {SUM, "sum", MIB, 10},
    {RAW_PING_PONG, "ping-pong", 8, 2000}, {RAW_PUT, "put", 4 * MIB, 10},
};

static int me, peer, *work;
static long *dest, *source, *syncs;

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

static void call(struct row row, long count) {
    // Neighbouring collectives need different arrays.
    long *sync = syncs + count % 2 * SHMEM_SYNC_SIZE;
    if (me == 1 && row.op >= P && row.op <= PUT) return;
    switch (row.op) {
    case PING_PONG:
        if (me == 0) shmem_long_p(dest, count, 1);
        shmem_long_wait_until(dest, SHMEM_CMP_EQ, count);
        if (me == 1) shmem_long_p(dest, count, 0);
        break;
    case P: shmem_long_p(dest, count, 1); break;
    case ADD: shmem_long_atomic_add(dest, 1, 1); break;
    case G: *dest = shmem_long_g(source, 1); break;
    case FETCH_ADD: *dest = shmem_long_atomic_fetch_add(dest, 1, 1); break;
    case STRIDED: shmem_long_iput(dest, source, 2, 2, row.bytes / 8, 1); break;
    case GET: shmem_getmem(dest, source, row.bytes, 1); break;
    case PUT: shmem_putmem(dest, source, row.bytes, 1); break;
    case BARRIER: shmem_barrier_all(); break;
    case BROADCAST: shmem_broadcast32(dest, source, row.bytes / 4, 0, 0, 0, 2, sync); break;
    case FCOLLECT: shmem_fcollect32(dest, source, row.bytes / 4, 0, 0, 2, sync); break;
    case ALLTOALL: shmem_alltoall32(dest, source, row.bytes / 4, 0, 0, 2, sync); break;
    case SUM: shmem_int_sum_to_all((int *)dest, (int *)source, row.bytes / 4, 0, 0, 2, work + count % 2 * MIB / 4, sync); break;
    case RAW_PING_PONG:
        if (me == 0) raw(1, &count, 8);
        raw(0, dest, 8);
        if (me == 1) raw(1, &count, 8);
        break;
    case RAW_PUT: raw(me == 0, me == 0 ? source : dest, row.bytes); break;
    }
}

static void complete(struct row row) {
    char received = 0;
    if (row.op == RAW_PUT) raw(me == 1, &received, 1);
    else shmem_quiet();
}

// What the first word of PE 1's destination, or for a get of PE 0's, must hold.
static int is_right(struct row row, long calls) {
    const long ones = 0x0101010101010101;
    switch (row.op) {
    case PING_PONG: case P: case ADD: case FETCH_ADD: case RAW_PING_PONG: return shmem_long_g(dest, 1) == calls;
    case G: case GET: return *dest == 2 * ones;
    case BARRIER: return 1;
    case SUM: return shmem_long_g(dest, 1) == 3 * ones;
    default: return shmem_long_g(dest, 1) == ones;
    }
}

int main(void) {
    shmem_init();
    me = shmem_my_pe();
    dest = shmem_malloc(ROOM), source = shmem_malloc(ROOM), work = shmem_malloc(2 * MIB);
    syncs = shmem_malloc(2 * SHMEM_SYNC_SIZE * sizeof *syncs);
    require(shmem_n_pes() == 2 && dest && source && work && syncs, "two PEs with room");
    for (int i = 0; i < 2 * SHMEM_SYNC_SIZE; i++) syncs[i] = SHMEM_SYNC_VALUE;
    memset(source, me + 1, ROOM);
    peer = connect_over_loopback();
    for (const struct row *row = ROWS; row < ROWS + sizeof ROWS / sizeof *ROWS; row++) {
        long count = 0;
        memset(dest, 0, ROOM);
        shmem_barrier_all();
        while (count < row->rounds / 10 + 1) call(*row, ++count);
        complete(*row);
        double start = microseconds();
        for (int round = 0; round < row->rounds; round++) call(*row, ++count);
        complete(*row);
        double each = (microseconds() - start) / row->rounds;
        shmem_barrier_all();
        if (me == 0)
            printf("{\"side\":\"%s\",\"op\":\"%s\",\"bytes\":%d,\"value\":%g,\"verified\":%s}\n",
                   row->op >= RAW_PING_PONG ? "raw" : "openmpi", row->name, row->bytes, each,
                   is_right(*row, count) ? "true" : "false");
        shmem_barrier_all();
    }
    shmem_finalize();
}
