// The stand-in device: ACL, AscendC, and a matmul on the host. With STAND_IN_FAULTS set, a launch's number of
// cores chooses how it goes wrong. It takes no real time: it advances the stream's clock.
#pragma once
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <type_traits>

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
        bits = (value < 0) << 15 | (wide + (1u << (SHIFT - 1)) - 1 + (wide >> SHIFT & 1)) >> SHIFT;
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

#define __gm__
#define __cube__
#define __mix__(cubes, vectors)
#define GM_ADDR uint8_t*

using aclError = int;
using aclrtStream = void*;
constexpr aclError ACL_SUCCESS = 0, ACL_ERROR_INVALID_PARAM = 100000;
enum aclrtLastErrLevel { ACL_RT_THREAD_LEVEL };
enum pipe_t { PIPE_MTE3, PIPE_FIX, PIPE_ALL };

namespace stand_in {
enum Fault { WRONG = 1, SKIPS_LAST, OVERRUNS, CRASHES, HANGS, DEVICE_ERROR, SLOW, SPOILS_INPUT, NOT_LAUNCHED, EVEN_ONLY };
enum class Order { ROWS, COLUMNS, ZN, NZ };

struct Stream {
    void (*run_task)(double duration_us);
    double clock_us;
    int warm, error;
};

inline aclError last_error;
inline uint32_t fault;
inline uint64_t sync_address;
// A kernel that a template spells out runs on one core: all of its cube half, and then its vector half.
inline bool on_cube;
inline size_t tiles_written, tiles_read;

// Typed memory, read and written as doubles.
struct Array {
    uint8_t* data = nullptr;
    size_t bytes = 0;
    double (*get)(const uint8_t*) = nullptr;
    void (*set)(uint8_t*, double) = nullptr;
    double operator[](size_t at) const { return get(data + at * bytes); }
    void Set(size_t at, double value) const { set(data + at * bytes, value); }
};

template <class T>
Array ArrayOf(uint8_t* data)
{
    if constexpr (std::is_void_v<T>) {
        return {};
    } else {
        return {data, sizeof(T), [](const uint8_t* at) { return double(*(const T*)at); },
                [](uint8_t* at, double value) { *(T*)at = T(value); }};
    }
}

struct Matrix {
    Array array;
    Order order;
    size_t rows, columns;
    size_t At(size_t r, size_t c) const
    {
        const size_t c0 = 32 / array.bytes;
        if (order == Order::ROWS) return r * columns + c;
        if (order == Order::COLUMNS) return c * rows + r;
        if (order == Order::ZN) return (c / c0 * ((rows + 15) / 16 * 16) + r) * c0 + c % c0;
        return (r / c0 * ((columns + 15) / 16 * 16) + c) * c0 + r % c0;
    }
    double Get(size_t matrix, size_t r, size_t c) const { return array[matrix * rows * columns + At(r, c)]; }
};

// All that a whole kernel is asked to do.
struct Work {
    Matrix a, b, c;
    Array bias = {}, scale = {}, token_scale = {}, group_ends = {};
    size_t batch = 1, groups = 0;
    uint8_t* workspace = nullptr;
    size_t workspace_bytes = 0;
};

// Only the sums are worth optimising: the tests compile dozens of sources.
__attribute__((optimize("O2"))) inline double Dot(const float* a, const float* b, size_t count)
{
    double sum = 0;
    for (size_t l = 0; l < count; ++l) sum += double(a[l]) * b[l];
    return sum;
}

// Each row of some matrices, or each column, as consecutive floats.
struct Lines {
    size_t count, length;
    float* values;
    Lines(const Matrix& from, size_t matrices, bool columns)
        : count(columns ? from.columns : from.rows), length(columns ? from.rows : from.columns),
          values((float*)malloc(sizeof(float) * matrices * count * length))
    {
        for (size_t at = 0; at < matrices * count * length; ++at) {
            const size_t line = at / length % count, l = at % length;
            values[at] = from.Get(at / length / count, columns ? l : line, columns ? line : l);
        }
    }
    ~Lines() { free(values); }
    const float* operator()(size_t matrix, size_t line) const { return values + (matrix * count + line) * length; }
};

inline void Multiply(const Work& w)
{
    const size_t m = w.c.rows, n = w.c.columns, k = w.a.columns, size = w.batch * m * n;
    if (w.workspace_bytes) memset(w.workspace, 0, w.workspace_bytes);
    const Lines a(w.a, w.batch, false), b(w.b, w.groups ? w.groups : w.batch, true);
    size_t group = 0;
    for (size_t at = 0; at < size - (fault == SKIPS_LAST); ++at) {
        const size_t matrix = at / n / m, i = at / n % m, j = at % n;
        while (group < w.groups && i >= w.group_ends[group]) ++group;
        if (w.groups && group == w.groups) break;
        if (fault == EVEN_ONLY) group = i * w.groups / m;
        double sum = Dot(a(matrix, i), b(matrix + group, j), k) + (w.bias.data ? w.bias[j] : 0);
        if (w.scale.data) sum *= w.scale[group * n + j] * w.token_scale[i];
        w.c.array.Set(at, sum + (fault == WRONG && at == size / 2));
    }
    if (fault == OVERRUNS) w.c.array.Set(size, 1);
    if (fault == SPOILS_INPUT) memset(w.a.array.data, 0, w.a.array.bytes * k), w.c.array.Set(0, 999);
}

inline void Hang()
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

template <class Call, class Entry>
void Launch(const Call& call, uint32_t cores, void*, aclrtStream handle, Entry entry)
{
    Stream* stream = static_cast<Stream*>(handle);
    fault = getenv("STAND_IN_FAULTS") ? cores : 0;
    if (fault == NOT_LAUNCHED || getenv("STAND_IN_NO_LAUNCH")) {
        last_error = 107000;
        return;
    }
    if (fault == CRASHES) {
        // It leaves a process behind that holds its pipes open, as CANN's helpers can.
        if (fork()) abort();
        sleep(600);
        _exit(1);
    }
    if (fault == HANGS) Hang();
    if (fault == DEVICE_ERROR) stream->error = 507015;
    sync_address = 0;
    on_cube = true;
    entry();
    on_cube = false;
    if (tiles_written > tiles_read) entry();
    stream->run_task(fault == SLOW ? 1000 : 10 + call.l1_m / 16);
}
}  // namespace stand_in

inline aclError aclrtGetLastError(aclrtLastErrLevel)
{
    aclError error = stand_in::last_error;
    stand_in::last_error = ACL_SUCCESS;
    return error;
}

inline aclError aclrtGetHardwareSyncAddr(void** address)
{
    *address = &stand_in::sync_address;
    return ACL_SUCCESS;
}

#define ASCEND_IS_AIC (stand_in::on_cube)
namespace AscendC {
enum class TPosition { GM };
template <class T>
struct GlobalTensor {
    T* data;
    void SetGlobalBuffer(T* address) { data = address; }
    GlobalTensor operator[](size_t offset) const { return {data + offset}; }
};
inline void SetSyncBaseAddr(uint64_t address) { stand_in::sync_address = address; }
inline uint32_t GetBlockIdx() { return 0; }
inline uint32_t GetBlockNum() { return 1; }
inline uint32_t GetSubBlockNum() { return 2; }
inline void CrossCoreWaitFlag(uint16_t) {}
template <uint8_t Mode, pipe_t> void CrossCoreSetFlag(uint16_t) {}
template <pipe_t> void PipeBarrier() {}
}  // namespace AscendC
