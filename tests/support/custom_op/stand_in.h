// As much of CANN and CATLASS as the example operator uses. The tests include it under each header's name.
#pragma once
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <vector>

namespace ge {
using graphStatus = uint32_t;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF;
enum DataType { DT_FLOAT = 0, DT_FLOAT16 = 1, DT_INT8 = 2 };
}  // namespace ge

namespace gert {
struct Shape {
    std::vector<int64_t> dims;
    size_t GetDimNum() const { return dims.size(); }
    int64_t GetDim(size_t axis) const { return dims.at(axis); }
};

struct Input {
    Shape shape;
    ge::DataType type;
    const Shape& GetOriginShape() const { return shape; }
    ge::DataType GetDataType() const { return type; }
};

struct TilingData {
    alignas(8) uint8_t bytes[64];
    size_t size;
    void* GetData() { return bytes; }
    size_t GetCapacity() const { return sizeof bytes; }
    void SetDataSize(size_t used) { size = used; }
};

struct TilingContext {
    Input inputs[2];
    uint32_t cube_cores, block_dim;
    uint64_t tiling_key;
    size_t workspace;
    TilingData data;
    const Input* GetInputShape(size_t index) const { return &inputs[index]; }
    const Input* GetInputDesc(size_t index) const { return &inputs[index]; }
    const uint32_t* GetPlatformInfo() const { return &cube_cores; }
    TilingData* GetRawTilingData() { return &data; }
    size_t* GetWorkspaceSizes(size_t) { return &workspace; }
    void SetBlockDim(uint32_t blocks) { block_dim = blocks; }
    void SetTilingKey(uint64_t key) { tiling_key = key; }
};
}  // namespace gert

namespace platform_ascendc {
struct PlatformAscendC {
    explicit PlatformAscendC(const uint32_t* info) : cores(*info) {}
    uint32_t GetCoreNumAic() const { return cores; }
    uint32_t GetLibApiWorkSpaceSize() const { return 16 << 20; }
    uint32_t cores;
};
}  // namespace platform_ascendc

extern uint64_t launched_key;
using half = uint16_t;
#define GM_ADDR uint8_t*
#define __global__
#define __aicore__
#define CATLASS_DEVICE inline
#define TILING_KEY_IS(key) (launched_key == (key))
#define REGISTER_TILING_DEFAULT(type) using Registered = type
#define GET_TILING_DATA(name, address) const Registered name = *reinterpret_cast<Registered*>(address)

namespace Catlass {
template <uint32_t Rows, uint32_t Columns, uint32_t Depth>
struct GemmShape {
    static constexpr uint32_t M = Rows, N = Columns, K = Depth;
};
struct GemmCoord { uint32_t m, n, k; };
namespace layout {
struct RowMajor { uint32_t rows, columns; };
}  // namespace layout

namespace Gemm {
template <bool UnitFlag> struct MmadAtlasA2Pingpong { static constexpr bool unit_flag = UnitFlag; };
template <class Element, class Layout> struct GemmType { static constexpr uint32_t bytes = sizeof(Element); };

namespace Block {
template <uint32_t Offset, uint32_t Direction>
struct GemmIdentityBlockSwizzle {
    static constexpr uint32_t offset = Offset, direction = Direction;
};
template <class Policy, class L1Shape, class L0Shape, class A, class B, class C>
struct BlockMmad {
    using L1 = L1Shape;
    using L0 = L0Shape;
    static constexpr uint32_t in_bytes = A::bytes, out_bytes = C::bytes;
    static_assert(2 * (L1::M + L1::N) * L1::K * in_bytes <= 512 << 10, "the tiles overflow L1");
    static_assert(!Policy::unit_flag || in_bytes > 1, "int8 takes no unit flag");
};
}  // namespace Block

namespace Kernel {
// Prints what it was built and launched with, in place of multiplying.
template <class Block, class Epilogue, class Order>
struct BasicMatmul {
    struct Params {
        GemmCoord shape;
        GM_ADDR a; layout::RowMajor layout_a;
        GM_ADDR b; layout::RowMajor layout_b;
        GM_ADDR c; layout::RowMajor layout_c;
    };
    void operator()(const Params& p) {
        std::printf(" %u %u %u %u %u", p.shape.m, p.shape.n, p.shape.k, Block::in_bytes, Block::out_bytes);
        std::printf(" %u %u %u %u %u %u %u %u", Block::L1::M, Block::L1::N, Block::L1::K, Block::L0::M, Block::L0::N,
                    Block::L0::K, Order::offset, Order::direction);
    }
};
}  // namespace Kernel
}  // namespace Gemm
}  // namespace Catlass
