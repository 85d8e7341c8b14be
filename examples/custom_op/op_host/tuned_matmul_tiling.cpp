// The tiling function of C = A @ B, for fp16 and for int8 to int32. Register it in the operator's OpDef with
//     this->AICore().SetTiling(optiling::TunedMatmulTiling);
#include "tilings.h"  // tilewright export cpp --kernel catlass.basic -o tilings.h

#include "../op_kernel/tuned_matmul_data.h"
#include "tilewright_cann.h"

namespace optiling {

ge::graphStatus TunedMatmulTiling(gert::TilingContext* context) {
    const gert::Shape& a = context->GetInputShape(0)->GetOriginShape();
    const gert::Shape& b = context->GetInputShape(1)->GetOriginShape();
    if (a.GetDimNum() != 2 || b.GetDimNum() != 2 || a.GetDim(1) != b.GetDim(0)) return ge::GRAPH_FAILED;

    const ge::DataType type = context->GetInputDesc(0)->GetDataType();
    if (type != context->GetInputDesc(1)->GetDataType()) return ge::GRAPH_FAILED;
    if (type != ge::DT_FLOAT16 && type != ge::DT_INT8) return ge::GRAPH_FAILED;

    const auto dtype = type == ge::DT_INT8 ? tilewright::Dtype::int8 : tilewright::Dtype::fp16;
    const tilewright::Problem problem(a.GetDim(0), b.GetDim(1), a.GetDim(1), dtype);
    const TunedMatmulData data = {uint32_t(problem.m), uint32_t(problem.n), uint32_t(problem.k)};
    return tilewright::configure(context, tilewright::catlass_basic::lookup(problem), data);
}

}  // namespace optiling
