// CATLASS's ping-pong matmul, for any set of tiles.
#ifndef TUNED_MATMUL_MULTIPLY_H
#define TUNED_MATMUL_MULTIPLY_H

#ifndef CATLASS_ARCH
#define CATLASS_ARCH 2201  // Atlas A2 and A3. CATLASS's headers declare no block without it.
#endif
#include "kernel_operator.h"

#include "catlass/arch/arch.hpp"
#include "catlass/gemm/block/block_mmad.hpp"
#include "catlass/gemm/dispatch_policy.hpp"
#include "catlass/gemm/gemm_type.hpp"
#include "catlass/gemm/kernel/basic_matmul.hpp"
#include "catlass/layout/layout.hpp"

template <class In, class Out>
struct Multiply {
    uint32_t m, n, k;
    GM_ADDR a;
    GM_ADDR b;
    GM_ADDR c;

    template <class Tiles>
    CATLASS_DEVICE void run() {
        namespace Gemm = Catlass::Gemm;
        using Rows = Catlass::layout::RowMajor;
        using Operand = Gemm::GemmType<In, Rows>;
        constexpr bool unit_flag = sizeof(In) > 1;  // CATLASS forbids it for int8.
        using Block = Gemm::Block::BlockMmad<Gemm::MmadAtlasA2Pingpong<unit_flag>, typename Tiles::L1TileShape,
                                             typename Tiles::L0TileShape, Operand, Operand, Gemm::GemmType<Out, Rows>>;
        using Kernel = Gemm::Kernel::BasicMatmul<Block, void, typename Tiles::BlockScheduler>;
        Kernel()(typename Kernel::Params{Catlass::GemmCoord{m, n, k}, a, Rows{m, k}, b, Rows{k, n}, c, Rows{m, n}});
    }
};

#endif
