// What the tiling function hands to the kernel. The tiles are not here: the tiling key selects them.
#ifndef TUNED_MATMUL_DATA_H
#define TUNED_MATMUL_DATA_H

#include <stdint.h>

struct alignas(8) TunedMatmulData {
    uint32_t m, n, k;
};

#endif
