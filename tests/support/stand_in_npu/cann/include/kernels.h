// The stand-in's whole kernels, each with the arguments that CATLASS's takes, in their order.
#pragma once

namespace Catlass::Gemm::Kernel {
using namespace stand_in;

enum class PaddingTag { NO_PADDING, PADDING_ND, PADDING_NZ };
struct Padder {
    static size_t GetWorkspaceSize(uint32_t rows, uint32_t columns, uint32_t = 1) { return size_t{rows} * columns; }
};
template <PaddingTag Tag, class Arch, class Element, class Layout>
struct PaddingBuilder {
    using Padding = std::conditional_t<Tag == PaddingTag::NO_PADDING, void, Padder>;
    using LayoutAfterPadding = Layout;
};
template <class Arch, class Tensor, uint32_t Chunk>
struct PaddingMatrixBlockND { static_assert(Chunk < 65536, "a copy holds its length in 16 bits"); };
template <class Arch, class Sum, class Result, uint32_t Stages, uint32_t Chunk> struct SplitkReduceAdd { using Out = Result; };
template <class Arch, class Order, class Sum, class Result, uint32_t Chunk> struct StreamkReduceAdd {};

template <class Block>
struct PlainArguments {
    GemmCoord shape; uint8_t *a, *b, *c;
    Work work() const { return Plain<Block>(shape, a, b, c); }
};
template <class Block, class Epilogue, class Order> struct BasicMatmul : Adapted<PlainArguments<Block>> {};
template <class PadA, class PadB, class Block, class Epilogue, class Order>
struct OptimizedMatmul : Adapted<PlainArguments<Block>, !(std::is_void_v<PadA> && std::is_void_v<PadB>)> {};

template <class Block>
struct BiasArguments {
    GemmCoord shape; uint8_t *a, *b, *c, *bias;
    Work work() const
    {
        Work work = Plain<Block>(shape, a, b, c);
        work.bias = ArrayOf<typename Block::Bias::Element>(bias);
        return work;
    }
};
template <class Block, class Epilogue, class Order> struct MatmulBias : Adapted<BiasArguments<Block>> {};

template <class Block>
struct BatchArguments {
    uint32_t batch; GemmCoord shape; uint8_t *a, *b, *c;
    Work work() const
    {
        Work work = Plain<Block>(shape, a, b, c);
        work.batch = batch;
        return work;
    }
};
template <class Block, class Epilogue, class Order> struct BatchedMatmul : Adapted<BatchArguments<Block>> {};

template <class Block, class Reduce>
struct SplitArguments {
    GemmCoord shape; uint32_t cores; size_t sum_bytes; uint8_t *a, *b, *c;
    Work work() const { return Plain<Block, typename Reduce::Out>(shape, a, b, c); }
};
template <class Block, class Epilogue, class Order, class Reduce>
struct SplitkMatmul : Adapted<SplitArguments<Block, Reduce>, true> {
    static auto ToUnderlyingArguments(const SplitArguments<Block, Reduce>& given, uint8_t* workspace)
    {
        return typename SplitkMatmul::Params{Using(given.work(), workspace, 4 * given.shape.m() * given.shape.n()), 1};
    }
};

template <class Block>
struct StreamArguments {
    GemmCoord shape; uint32_t cores; uint8_t *a, *b, *c;
    Work work() const { return Plain<Block>(shape, a, b, c); }
};
template <class Block, class Epilogue, class Order, class Reduce> struct StreamkMatmul : Adapted<StreamArguments<Block>, true> {};

template <class Index>
Work Grouped(Work work, uint32_t groups, uint8_t* ends)
{
    work.groups = groups, work.group_ends = ArrayOf<Index>(ends);
    return work;
}
template <class Block, class Index>
struct GroupArguments {
    GemmCoord shape; uint32_t groups; uint8_t *ends, *a, *b, *c;
    Work work() const { return Grouped<Index>(Plain<Block>(shape, a, b, c), groups, ends); }
};
template <class Block, class Epilogue, class Order, class Index> struct GroupedMatmulSliceM : Adapted<GroupArguments<Block, Index>> {};

template <class Block, class Epilogue, class Index>
struct ScaledGroupArguments {
    GemmCoord shape; uint32_t groups, cores; uint8_t *ends, *a, *b, *scale, *token_scale, *c;
    Work work() const
    {
        return Grouped<Index>(Scaled(Plain<Block, typename Epilogue::Out::Element>(shape, a, b, c), scale, token_scale), groups, ends);
    }
};
template <class Block, class Epilogue, class Order, uint32_t Slots, class Index>
struct GroupedMatmulSliceMPerTokenDequantMultiStageWorkspace : Adapted<ScaledGroupArguments<Block, Epilogue, Index>, true> {};

struct Operand { uint8_t* data; AnyLayout layout; };
template <class Block>
struct TlaArguments {
    GemmCoord shape; Operand a, b, c; uint8_t* bias = nullptr;
    Work work() const
    {
        using In = typename Block::In;
        return {a.layout.Of<In>(a.data), b.layout.Of<In>(b.data), c.layout.Of<typename Block::Out>(c.data),
                ArrayOf<typename Block::Bias>(bias)};
    }
};
template <class Block, class Epilogue, class Order> struct BasicMatmulTla : Adapted<TlaArguments<Block>> {};

template <class Block>
struct TlaBatchArguments {
    uint32_t batch; GemmCoord shape; Operand a, b, c;
    Work work() const
    {
        Work work = TlaArguments<Block>{shape, a, b, c}.work();
        work.batch = batch;
        return work;
    }
};
template <class Block, class Epilogue, class Order> struct BatchedMatmulTla : Adapted<TlaBatchArguments<Block>> {};

template <class Epilogue>
struct QuantArguments {
    GemmCoord shape; uint32_t cores;
    struct { Operand a, b, read_a, read_b; } cube;
    struct { Operand scale, token_scale, c; } vector;
    Work work() const
    {
        Work work{cube.a.layout.template Of<int8_t>(cube.a.data), cube.b.layout.template Of<int8_t>(cube.b.data),
                  vector.c.layout.template Of<typename Epilogue::Out>(vector.c.data)};
        return Scaled(work, vector.scale.data, vector.token_scale.data);
    }
};
template <class Block, class Epilogue, class Order, class PadA, class PadB, uint32_t Slots>
struct QuantOptimizedMatmulTla : Adapted<QuantArguments<Epilogue>, true> {};

template <class Block, class Epilogue, class Order>
struct DynamicCommonMatmul : RunTime<Block, typename Block::Out, false, uint32_t, uint32_t> {};
template <class Block, class Epilogue, class Order> struct DynamicSmallMatmul : RunTime<Block, typename Block::Out, false> {};
template <class Block, class Out, class... Numbers>
using Padded = RunTime<Block, Out, true, uint8_t*, uint8_t*, uint8_t*, uint32_t, uint32_t, Numbers...>;
template <class PadA, class PadB, class Block, class Epilogue, class Order, class Unpad>
struct DynamicPaddingCommonMatmul : Padded<Block, typename Block::Out> {};
template <class PadA, class PadB, class Block, class Epilogue, class Order, class Reduce>
struct DynamicPaddingMultiCoreSplitkMatmul : Padded<Block, typename Reduce::Out, uint32_t> {};
template <class PadA, class PadB, class Block, class Epilogue, class Order, class Reduce>
struct DynamicPaddingStreamkMatmul : Padded<Block, typename Block::Out> {};
template <class PadA, class PadB, class Block, class Epilogue, class Order, class Unpad>
struct DynamicLocalPaddingCPaddingCommonMatmul : Padded<Block, typename Block::Out, uint32_t, uint32_t> {};

template <class Block, class Epilogue, class Order, uint32_t Slots, class Scale, class ScaleLayout>
struct DynamicW8A8MatmulPerTokenPerChannelDequant : Runs<true> {
    struct Params : Work {
        Params(GemmCoord shape, GemmCoord l1, GemmCoord, uint8_t* a, typename Block::LayoutA, uint8_t* b, typename Block::LayoutB,
               uint8_t* scale, ScaleLayout, uint8_t* token_scale, ScaleLayout, uint8_t* c, layout::RowMajor, uint8_t* workspace)
            : Work(Using(Scaled(Plain<Block, typename Epilogue::Out::Element>(shape, a, b, c), scale, token_scale),
                         workspace, 4 * Slots * l1.m() * l1.n())) {}
    };
};
}  // namespace Catlass::Gemm::Kernel
