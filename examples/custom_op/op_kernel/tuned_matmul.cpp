// The kernel, compiled once for each variant in the exported header.
#include "multiply.h"

#define TILEWRIGHT_CATLASS_BASIC_FP16
#define TILEWRIGHT_CATLASS_BASIC_INT8
#include "tilings.h"
#include "tuned_matmul_data.h"

extern "C" __global__ __aicore__ void tuned_matmul(GM_ADDR a, GM_ADDR b, GM_ADDR c, GM_ADDR workspace, GM_ADDR tiling) {
    static_cast<void>(workspace);
    REGISTER_TILING_DEFAULT(TunedMatmulData);
    GET_TILING_DATA(data, tiling);
    // A key belongs to one element type, so at most one of these runs.
    tilewright::catlass_basic::dispatch_fp16(Multiply<half, half>{data.m, data.n, data.k, a, b, c});
    tilewright::catlass_basic::dispatch_int8(Multiply<int8_t, int32_t>{data.m, data.n, data.k, a, b, c});
}
