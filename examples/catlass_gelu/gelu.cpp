// D = GELU(A @ B) in fp16, from the parts that CATLASS's example 27 uses. The tiles come from -D options.
#define K_MAX_SHAPE_DIM 0

#include "bench.h"
#include "catlass/arch/arch.hpp"
#include "catlass/catlass.hpp"
#include "catlass/epilogue/block/block_epilogue.hpp"
#include "catlass/epilogue/dispatch_policy.hpp"
#include "catlass/epilogue/tile/tile_copy.hpp"
#include "catlass/epilogue/tile/tile_elemwise_gelu.hpp"
#include "catlass/gemm/block/block_mmad.hpp"
#include "catlass/gemm/block/block_swizzle.hpp"
#include "catlass/gemm/device/device_gemm.hpp"
#include "catlass/gemm/dispatch_policy.hpp"
#include "catlass/gemm/gemm_type.hpp"
#include "catlass/gemm/kernel/matmul_activation.hpp"
#include "catlass/layout/layout.hpp"

using namespace Catlass;

using Halves = Gemm::GemmType<half, layout::RowMajor>;
using Sums = Gemm::GemmType<float, layout::RowMajor>;
using Multiply = Gemm::Block::BlockMmad<Gemm::MmadAtlasA2Pingpong<true>, GemmShape<TUNE_M, TUNE_N, TUNE_L1_K>,
                                        GemmShape<TUNE_M, TUNE_N, TUNE_L0_K>, Halves, Halves, Sums>;
// The two vector cores of a cube each take half of a tile's rows.
using Gelu = Epilogue::Tile::TileElemWiseGelu<Arch::AtlasA2, Sums, TUNE_M / 2 * TUNE_N>;
using Activate = Epilogue::Block::BlockEpilogue<Epilogue::EpilogueAtlasA2ElemWiseNoSource, Sums, Halves, Gelu,
                                                Epilogue::Tile::TileCopy<Arch::AtlasA2, Sums, Halves>>;
using Order = Gemm::Block::GemmIdentityBlockSwizzle<TUNE_OFFSET, TUNE_DIRECTION>;
using Kernel = Gemm::Kernel::MatmulActivation<Multiply, Activate, Order>;

int main(int count, char** arguments) {
    Bench<aclFloat16, aclFloat16> bench(count, arguments);
    const Kernel::Arguments call{GemmCoord{bench.m, bench.n, bench.k}, sizeof(float), bench.a, bench.b, bench.c};
    Gemm::Device::DeviceGemm<Kernel> matmul;
    matmul.Initialize(call, bench.allocate(Kernel::GetWorkspaceSize(call)));
    void* signals = nullptr;  // Where the cube tells the vector cores that a tile is done.
    MUST(aclrtGetHardwareSyncAddr(&signals));
    bench.report([&] { matmul(bench.stream, bench.cores, reinterpret_cast<uint64_t>(signals)); },
                 [](double x) { return x / (1 + std::exp(-1.595769121 * (x + 0.044715 * x * x * x))); });
}
