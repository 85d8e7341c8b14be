// Our own declarations of as much of CATLASS as the device templates use. A kernel here multiplies on the host,
// with what its template passed to it.
#pragma once
#include "device.h"

#define CATLASS_GLOBAL
#define CATLASS_DEVICE inline

template <size_t Unit> size_t CeilDiv(size_t value) { return (value + Unit - 1) / Unit; }
template <size_t Unit> size_t RoundUp(size_t value) { return CeilDiv<Unit>(value) * Unit; }

namespace Catlass {
struct GemmCoord {
    uint32_t rows, columns, depth;
    uint32_t m() const { return rows; }
    uint32_t n() const { return columns; }
    uint32_t k() const { return depth; }
};
struct MatrixCoord { uint32_t row, column; };
inline MatrixCoord MakeCoord(uint32_t row, uint32_t column) { return {row, column}; }
template <uint32_t Rows, uint32_t Columns, uint32_t Depth>
struct GemmShape { static constexpr uint32_t M = Rows, N = Columns, K = Depth; };
template <uint32_t Rows, uint32_t Columns> struct MatrixShape { static constexpr uint32_t ROW = Rows; };

namespace Arch {
struct AtlasA2 { static constexpr uint32_t UB_SIZE = 192 << 10, L0A_SIZE = 64 << 10, L0B_SIZE = 64 << 10; };
struct Ascend950 {};
struct PositionGM {};
template <class Tag> struct Resource {};
}

namespace layout {
template <stand_in::Order Order>
struct Dense {
    uint32_t rows, columns;
    template <class Element> static Dense MakeLayout(uint32_t rows, uint32_t columns) { return {rows, columns}; }
    size_t GetOffset(MatrixCoord at) const { return Of<int8_t>(nullptr).At(at.row, at.column); }
    template <class Element> stand_in::Matrix Of(uint8_t* data) const { return {stand_in::ArrayOf<Element>(data), Order, rows, columns}; }
};
using RowMajor = Dense<stand_in::Order::ROWS>;
using ColumnMajor = Dense<stand_in::Order::COLUMNS>;
using zN = Dense<stand_in::Order::ZN>;
using nZ = Dense<stand_in::Order::NZ>;
struct VectorLayout { uint32_t size; };
}
}  // namespace Catlass

namespace tla {
template <int Value> struct Int { operator uint32_t() const { return Value; } };
using _0 = Int<0>;
template <class...> struct Shape {};
template <class...> struct Coord {};
template <class Storage, class Layout, class Coord, AscendC::TPosition> struct Tensor {};
struct Pair { uint32_t first, second; };
struct Nested {};
inline Pair MakeShape(uint32_t rows, uint32_t columns) { return {rows, columns}; }
inline Nested MakeShape(Pair, Pair) { return {}; }
inline Pair MakeCoord(uint32_t row, uint32_t column) { return {row, column}; }
template <class Outer, class Inner> Nested MakeStride(Outer, Inner) { return {}; }
template <class Element, class Tag> Tag MakeLayout(uint32_t rows, uint32_t columns) { return {rows, columns}; }
inline Nested MakeLayout(Nested, Nested) { return {}; }

struct Tile {
    stand_in::Matrix whole;
    Pair start;
    size_t At(size_t r, size_t c) const { return whole.At(start.first + r, start.second + c); }
    double operator()(size_t r, size_t c) const { return whole.array[At(r, c)]; }
};
template <class T, class Layout>
Tile MakeTensor(AscendC::GlobalTensor<T> memory, Layout layout, Catlass::Arch::PositionGM)
{
    return {layout.template Of<T>((uint8_t*)memory.data), {0, 0}};
}
inline Tile GetTile(Tile tensor, Pair start, Pair) { return {tensor.whole, start}; }
}  // namespace tla

namespace stand_in {
inline int32_t* tiles[4096];  // The sums on their way from the cube half to the vector half.

// Takes any layout of an operand.
struct AnyLayout {
    Matrix matrix;
    template <Order O> AnyLayout(Catlass::layout::Dense<O> layout) : matrix{{}, O, layout.rows, layout.columns} {}
    AnyLayout(tla::Nested) {}
    template <class Element> Matrix Of(uint8_t* data) const { return {ArrayOf<Element>(data), matrix.order, matrix.rows, matrix.columns}; }
};

template <class Block, class Out = typename Block::Out>
Work Plain(Catlass::GemmCoord s, uint8_t* a, uint8_t* b, uint8_t* c)
{
    return {typename Block::LayoutA{s.m(), s.k()}.template Of<typename Block::In>(a),
            typename Block::LayoutB{s.k(), s.n()}.template Of<typename Block::In>(b),
            Catlass::layout::RowMajor{s.m(), s.n()}.Of<Out>(c)};
}

inline Work Scaled(Work work, uint8_t* scale, uint8_t* token_scale)
{
    work.scale = ArrayOf<float>(scale), work.token_scale = ArrayOf<float>(token_scale);
    return work;
}

inline Work Using(Work work, uint8_t* workspace, size_t bytes)
{
    work.workspace = workspace, work.workspace_bytes = bytes;
    return work;
}

// A kernel that needs the vector cores never ends without the sync address.
template <bool MIXED>
struct Runs {
    void operator()(const Work& work) const
    {
        if (MIXED && !sync_address) abort();
        Multiply(work);
    }
    template <class Tag> void operator()(const Work& work, Catlass::Arch::Resource<Tag>&) const { (*this)(work); }
};

// A kernel whose Arguments give the Work by themselves.
template <class Given, bool MIXED = false>
struct Adapted : Runs<MIXED> {
    using Arguments = Given;
    struct Params : Work { uint32_t splitkFactor; };
    static size_t GetWorkspaceSize(const Given&) { return MIXED ? 64 : 0; }
    static Params ToUnderlyingArguments(const Given& given, uint8_t* workspace) { return {Using(given.work(), workspace, MIXED ? 64 : 0), 1}; }
};

// A variant of example 102. Its Params end with the types in Rest.
template <class Block, class Out, bool MIXED, class... Rest>
struct RunTime : Runs<MIXED> {
    struct Params : Work {
        Params(Catlass::GemmCoord, Catlass::GemmCoord, uint8_t* a, typename Block::LayoutA& layoutA, uint8_t* b,
               typename Block::LayoutB& layoutB, uint8_t* c, Catlass::layout::RowMajor& layoutC, Rest...)
            : Work{layoutA.template Of<typename Block::In>(a), layoutB.template Of<typename Block::In>(b), layoutC.Of<Out>(c)} {}
    };
};
}  // namespace stand_in

namespace Catlass::Epilogue {
template <uint32_t Stages> struct EpilogueAtlasA2PerTokenDequant {};
template <uint32_t Stages> struct EpilogueAtlasA2PerTokenDequantTla {};
namespace Tile {
template <class Tag, class Type, class Shape> struct TileRowBroadcastMul {};
template <class Tag, class Type, uint32_t Length> struct TileBroadcastOneBlk {};
template <class Tag, class Type, class Shape> struct TileOneBlkColumnBroadcastMul {};
template <class Tag, class Element, class Shape> struct TileRowBroadcastMulTla {};
template <class Tag, class Element, uint32_t Length> struct TileBroadcastOneBlkTla {};
template <class Tag, class Element, class Shape> struct TileOneBlkColumnBroadcastMulTla {};
template <class Tag, class Sum, class Scale, class TokenScale, class Out> struct TileCopy {};
template <class Tag, class, class, class, class, class, class, class, class> struct TileCopyDequantTla {};
struct EpilogueHorizontalTileSwizzle {};
}
namespace Block {
template <class Policy, class Sum, class Scale, class TokenScale, class Result, class, class, class, class Copy, class Order>
struct BlockEpilogue {
    using Out = Result;
    template <class Tag> BlockEpilogue(Arch::Resource<Tag>&) {}
    void operator()(tla::Tile&, tla::Tile& scale, tla::Tile& token_scale, tla::Tile& out, GemmCoord size)
    {
        int32_t* sums = stand_in::tiles[stand_in::tiles_read++ % 4096];
        for (size_t i = 0; i < size.m(); ++i)
            for (size_t j = 0; j < size.n(); ++j)
                out.whole.array.Set(out.At(i, j), sums[i * size.n() + j] * scale(0, j) * token_scale(0, i));
        free(sums);
    }
};
}
}  // namespace Catlass::Epilogue

namespace Catlass::Gemm {
template <class E, class L> struct GemmType { using Element = E; using Layout = L; };
template <bool UnitFlag> struct Policy { static constexpr bool UNIT_FLAG = UnitFlag; };
template <bool UnitFlag> using MmadAtlasA2Pingpong = Policy<UnitFlag>;
template <bool UnitFlag> using MmadAtlasA2PingpongBias = Policy<UnitFlag>;
template <bool UnitFlag, bool ShuffleK> using MmadAtlasA2Preload = Policy<UnitFlag>;
template <bool UnitFlag, bool ShuffleK> using MmadAtlasA2Streamk = Policy<UnitFlag>;
template <bool UnitFlag, bool ShuffleK> using MmadAtlasA2DynamicCommon = Policy<UnitFlag>;
template <bool UnitFlag, bool ShuffleK> using MmadAtlasA2DynamicStreamk = Policy<UnitFlag>;
template <uint32_t Stages, bool UnitFlag> using MmadAtlasA2DynamicSmall = Policy<UnitFlag>;
template <class Tag, bool UnitFlag> using MmadPingpong = Policy<UnitFlag>;
template <int, int, int, int, int, bool UnitFlag, bool> using MmadAtlasA2PreloadAsync = Policy<UnitFlag>;
template <int, int, int, int, int, bool UnitFlag, bool> using MmadAtlasA2PreloadAsyncWithCallback = Policy<UnitFlag>;
template <int, int, int, int, int, bool UnitFlag, bool> using MmadAtlasA2DynamicPreloadAsyncWithCallback = Policy<UnitFlag>;

namespace Tile {
template <class Tag, class A, class B, class C, class Bias> struct TileCopy {};
template <class Tag, class Type> struct CopyGmToL1DynamicOptimized {};
template <class Tag, class Type> struct CopyGmToL1GMMPTD {};
template <class Tag, class From, class To, class FromTag, class ToTag> struct TileCopyTlaExt {};
template <class Tag, class A, class TagA, class B, class TagB, class C, class TagC, class Bias> struct PackedTileCopyTla {};
template <class Tag, class A, class TagA, class B, class TagB, class C, class TagC, class, class, bool PadA, bool PadB>
struct PaddingPackedTileCopyTla { struct TensorL1A; struct TensorL1B; };
}

namespace Block {
template <uint32_t Offset, uint32_t Direction>
struct GemmIdentityBlockSwizzle {
    GemmCoord shape;
    MatrixCoord tile;
    GemmIdentityBlockSwizzle(GemmCoord shape, MatrixCoord tile) : shape(shape), tile(tile) {}
    uint32_t Across() const { return (shape.n() + tile.column - 1) / tile.column; }
    uint32_t GetCoreLoops() const { return (shape.m() + tile.row - 1) / tile.row * Across(); }
    GemmCoord GetBlockCoord(uint32_t task) const { return {task / Across(), task % Across(), 0}; }
    GemmCoord GetActualBlockShape(GemmCoord at) const
    {
        uint32_t rows = shape.m() - at.m() * tile.row, columns = shape.n() - at.n() * tile.column;
        return {rows < tile.row ? rows : tile.row, columns < tile.column ? columns : tile.column, shape.k()};
    }
};
template <uint32_t Offset, uint32_t Direction> struct SplitkGemmIdentityBlockSwizzle {};
template <uint32_t Offset, uint32_t Direction> struct StreamkGemmIdentityBlockSwizzle {};
struct DynamicGemmIdentityBlockSwizzle {};
struct DynamicSplitkGemmIdentityBlockSwizzle {};
struct DynamicStreamkGemmIdentityBlockSwizzle {};

template <class Policy, class L1, class L0, class A, class B, class C, class BiasType = void, class Copy = void>
struct BlockMmad {
    using In = typename A::Element;
    using Out = typename C::Element;
    using LayoutA = typename A::Layout;
    using LayoutB = typename B::Layout;
    using Bias = BiasType;
    static_assert(!Policy::UNIT_FLAG || sizeof(In) > 1, "int8 takes no unit flag");
    template <class Tag> BlockMmad(Arch::Resource<Tag>&) {}
    void operator()(AscendC::GlobalTensor<In> a, LayoutA layoutA, AscendC::GlobalTensor<In> b, LayoutB layoutB,
                    AscendC::GlobalTensor<Out>, layout::RowMajor, AscendC::GlobalTensor<Out> bias, GemmCoord size)
    {
        const stand_in::Matrix rows = layoutA.template Of<In>(nullptr), columns = layoutB.template Of<In>(nullptr);
        int32_t* sums = stand_in::tiles[stand_in::tiles_written++ % 4096] = (int32_t*)malloc(4 * size.m() * size.n());
        for (size_t at = 0; at < size.m() * size.n(); ++at) {
            const size_t i = at / size.n(), j = at % size.n();
            sums[at] = bias.data[j];
            for (size_t l = 0; l < size.k(); ++l) sums[at] += a.data[rows.At(i, l)] * b.data[columns.At(l, j)];
        }
    }
};

template <class Policy, class L1, class L0, class A, class B, class C, class BiasElement, class Copy>
struct BlockMmadTla {
    using In = A;
    using Out = C;
    using Bias = BiasElement;
};
}  // namespace Block
}  // namespace Catlass::Gemm

#include "kernels.h"
