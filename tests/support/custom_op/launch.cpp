// Plays CANN: for each line "m n k dtype cores" it calls the tiling function, then the kernel under its key.
#include <iostream>

#include "stand_in.h"

namespace optiling {
ge::graphStatus TunedMatmulTiling(gert::TilingContext* context);
}
extern "C" void tuned_matmul(GM_ADDR a, GM_ADDR b, GM_ADDR c, GM_ADDR workspace, GM_ADDR tiling);
uint64_t launched_key;

int main() {
    for (int64_t m, n, k, type, cores; std::cin >> m >> n >> k >> type >> cores; std::printf("\n")) {
        gert::TilingContext context = gert::TilingContext();
        context.inputs[0] = {gert::Shape{{m, k}}, ge::DataType(type)};
        context.inputs[1] = {gert::Shape{{k, n}}, ge::DataType(type)};
        context.cube_cores = cores;
        if (optiling::TunedMatmulTiling(&context) != ge::GRAPH_SUCCESS) continue;
        std::printf("%u %zu %zu", context.block_dim, context.workspace, context.data.size);
        launched_key = context.tiling_key;
        tuned_matmul(nullptr, nullptr, nullptr, nullptr, context.data.bytes);
    }
}
