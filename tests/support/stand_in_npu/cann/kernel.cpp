// A matmul on the host with the C interface of a generated kernel. With STAND_IN_FAULTS set, the number of
// cores chooses how it goes wrong. It takes no real time: it advances the stream's clock.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum Fault { WRONG = 1, SKIPS_LAST, OVERRUNS, CRASHES, HANGS, DEVICE_ERROR, SLOW, SPOILS_INPUT };

struct Stream {
    double clock_us;
    int warm, error;
};

// A float with 16 bits: sign, exponent, and FRACTION bits. Subnormals are kept, and NaN is never needed.
template <int FRACTION>
struct Float16 {
    static constexpr float UNBIAS = FRACTION == 10 ? 0x1p112f : 1;
    static constexpr int SHIFT = 23 - FRACTION;
    uint16_t bits;
    Float16(float value)
    {
        float scaled = (value < 0 ? -value : value) / UNBIAS;
        uint32_t wide;
        memcpy(&wide, &scaled, 4);
        bits = (value < 0) << 15 | (wide + (1u << (SHIFT - 1))) >> SHIFT;
    }
    operator float() const
    {
        uint32_t wide = uint32_t(bits >> 15) << 31 | uint32_t(bits & 0x7fff) << SHIFT;
        float value;
        memcpy(&value, &wide, 4);
        return value * UNBIAS;
    }
};
using half = Float16<10>;
using bfloat16_t = Float16<7>;

namespace layout {
struct RowMajor {
    static size_t At(size_t r, size_t c, size_t, size_t cols, size_t) { return r * cols + c; }
};
struct ColumnMajor {
    static size_t At(size_t r, size_t c, size_t rows, size_t, size_t) { return c * rows + r; }
};
struct zN {
    static size_t At(size_t r, size_t c, size_t rows, size_t, size_t c0)
    {
        return (c / c0 * ((rows + 15) / 16 * 16) + r) * c0 + c % c0;
    }
};
struct nZ {
    static size_t At(size_t r, size_t c, size_t rows, size_t cols, size_t c0) { return zN::At(c, r, cols, rows, c0); }
};
}

#include "generated.h"

static double Element(const Call& call, size_t batch, size_t i, size_t j)
{
    const size_t c0 = 32 / sizeof(ElementIn);
    const ElementIn* a = (ElementIn*)call.a + batch * call.m * call.k;
    const ElementIn* b = (ElementIn*)call.b + batch * call.k * call.n;
    double sum = call.bias ? double(((ElementBias*)call.bias)[j]) : 0;
    for (size_t l = 0; l < call.k; ++l)
        sum += double(a[LayoutA::At(i, l, call.m, call.k, c0)]) * double(b[LayoutB::At(l, j, call.k, call.n, c0)]);
    return call.scale ? sum * ((float*)call.scale)[j] * ((float*)call.token_scale)[i] : sum;
}

static void Hang()
{
    pid_t helper = fork();
    if (helper) {
        char path[4096];
        snprintf(path, sizeof path, "%s/hung.pids", getenv("STAND_IN_RECORDS"));
        FILE* file = fopen(path, "w");
        fprintf(file, "%d %d\n", getpid(), helper);
        fclose(file);
    }
    sleep(600);
    _exit(1);
}

extern "C" uint64_t tilewright_workspace_bytes(const Call* call) { return uint64_t(call->m) * call->split_k; }

extern "C" int tilewright_launch(const Call* call, Stream* stream)
{
    const uint32_t fault = getenv("STAND_IN_FAULTS") ? call->cores : 0;
    if (fault == CRASHES) {
        // It leaves a process behind that holds its pipes open, as CANN's helpers can.
        if (fork()) abort();
        sleep(600);
        _exit(1);
    }
    if (fault == HANGS) Hang();
    if (fault == DEVICE_ERROR) stream->error = 507015;
    memset(call->workspace, 0, tilewright_workspace_bytes(call));
    ElementOut* c = (ElementOut*)call->c;
    const size_t m = call->m, n = call->n, size = call->batch * m * n;
    for (size_t at = 0; at < size - (fault == SKIPS_LAST); ++at)
        c[at] = ElementOut(Element(*call, at / n / m, at / n % m, at % n) + (fault == WRONG && at == size / 2));
    if (fault == OVERRUNS) c[size] = ElementOut(1);
    if (fault == SPOILS_INPUT) memset(call->a, 0, sizeof(ElementIn) * call->k), c[0] = ElementOut(999);
    stream->clock_us += (fault == SLOW ? 1000 : 10 + call->l1_m / 16) + (stream->warm ? 0 : 5);
    stream->warm = 1;
    return 0;
}
