// The programs of examples/applications on NVSHMEM's interface, with the same inputs, algorithms and
// checks. The options are the same too, but the sizes have no defaults.
#include OPERATIONS

#include "applications/histogram.cuh"
#include "applications/jacobi.cuh"
#include "applications/moe.cuh"
#include "applications/table.cuh"

int main(int argc, char **argv) {
    using namespace applications;
    if (argc < 3 || !getenv("RUSHMEM_PE")) {
        fprintf(stderr, "usage: rushmem run -n N %s EMPTY_DIRECTORY APPLICATION OPTIONS [+ ...]\n", argv[0]);
        return 2;
    }
    const std::map<std::string, Outcome (*)(const Options &)> programs = {
        {"moe", moe::run}, {"jacobi", jacobi::run}, {"table", table::run}, {"histogram", histogram::run}};
    Meeting meeting{argv[1]};
    int gpus;
    CUDA(cudaGetDeviceCount(&gpus));
    CUDA(cudaSetDevice(meeting.pe % gpus));
    nvshmem_free(start(meeting, 8).first);
    for (char **first = argv + 2, **last = argv + argc; first < last;) {
        char **end = std::find(first, last, std::string("+"));
        Outcome outcome = programs.at(*first)(Options{{first, end}});
        if (nvshmem_my_pe() == 0) {
            printf("{\"name\":\"%s\",\"value\":%g,\"unit\":\"us\",\"rounds\":%u,\"verified\":%s}\n", *first, outcome.micros,
                   outcome.rounds, outcome.verified ? "true" : "false");
            fflush(stdout);
        }
        first = end + 1;
    }
    finish();
}
