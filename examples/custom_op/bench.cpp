// Launches the operator's own multiply with one set of tiles, which spares packaging the operator for each trial.
#include "bench.h"
#include "op_kernel/multiply.h"

#include "catlass/gemm/block/block_swizzle.hpp"

struct Tiles {
    using L1TileShape = Catlass::GemmShape<TUNE_M, TUNE_N, TUNE_L1_K>;
    using L0TileShape = Catlass::GemmShape<TUNE_M, TUNE_N, TUNE_L0_K>;
    using BlockScheduler = Catlass::Gemm::Block::GemmIdentityBlockSwizzle<TUNE_OFFSET, TUNE_DIRECTION>;
};

#ifdef TUNE_int8
using Call = Multiply<int8_t, int32_t>;
using Host = Bench<int8_t, int32_t>;
#else
using Call = Multiply<half, half>;
using Host = Bench<aclFloat16, aclFloat16>;
#endif

CATLASS_GLOBAL __cube__ void trial(uint32_t m, uint32_t n, uint32_t k, GM_ADDR a, GM_ADDR b, GM_ADDR c) {
    Call{m, n, k, a, b, c}.run<Tiles>();
}

int main(int count, char** arguments) {
    Host host(count, arguments);
    host.report([&] { trial<<<host.cores, nullptr, host.stream>>>(host.m, host.n, host.k, host.a, host.b, host.c); },
                [](double sum) { return sum; });
}
