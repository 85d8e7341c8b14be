// Joins a header from `tilewright export cpp` to CANN's tiling context. Include it after that header.
#ifndef TILEWRIGHT_CANN_H
#define TILEWRIGHT_CANN_H

#include <string.h>

#include <register/op_def_registry.h>
#include <tiling/platform/platform_ascendc.h>

namespace tilewright {

// Sets the block count, the tiling key, the workspace size and the kernel's own tiling data.
// It fails for a refused problem, and in a process that has fewer cube cores than the tiling launches.
template <class Result, class Data>
static inline ge::graphStatus configure(gert::TilingContext* context, const Result& result, const Data& data) {
    static_assert(sizeof(Data) % 8 == 0, "pad the tiling data to a multiple of 8 bytes");
    platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    auto* raw = context->GetRawTilingData();
    size_t* workspace = context->GetWorkspaceSizes(1);
    if (!result || result.block_dim > platform.GetCoreNumAic()) return ge::GRAPH_FAILED;
    if (raw == nullptr || raw->GetCapacity() < sizeof(Data) || workspace == nullptr) return ge::GRAPH_FAILED;

    memcpy(raw->GetData(), &data, sizeof(Data));
    raw->SetDataSize(sizeof(Data));
    workspace[0] = platform.GetLibApiWorkSpaceSize() + result.workspace_bytes;
    context->SetBlockDim(result.block_dim);
    context->SetTilingKey(result.tiling_key);
    return ge::GRAPH_SUCCESS;
}

}  // namespace tilewright

#endif
