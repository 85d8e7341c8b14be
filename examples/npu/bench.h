// The host's side of timing a row-major matmul on an NPU: operands, a check, and the lines that Tilewright reads.
// Its program takes the arguments M N K CORES DEVICE L2.
#ifndef EXAMPLE_BENCH_H
#define EXAMPLE_BENCH_H

#include <acl/acl.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define MUST(call)                                                     \
    do {                                                               \
        if (const int error = (call)) {                                \
            std::fprintf(stderr, "%s gave error %d\n", #call, error);  \
            std::exit(1);                                              \
        }                                                              \
    } while (0)

inline void store(aclFloat16& to, int value) { to = aclFloatToFloat16(float(value)); }
inline void store(int8_t& to, int value) { to = int8_t(value); }
inline double number(aclFloat16 value) { return aclFloat16ToFloat(value); }
inline double number(int8_t value) { return value; }
inline double number(int32_t value) { return value; }

template <class In, class Out>
class Bench {
public:
    uint32_t m, n, k, cores;
    uint8_t *a, *b, *c;
    aclrtStream stream = nullptr;

    Bench(int count, char** arguments) {
        MUST(count != 7);
        m = std::atol(arguments[1]), n = std::atol(arguments[2]), k = std::atol(arguments[3]);
        cores = std::atol(arguments[4]), cold = std::string(arguments[6]) == "cold";
        MUST(aclInit(nullptr));
        MUST(aclrtSetDevice(std::atol(arguments[5])));
        MUST(aclrtCreateStream(&stream));
        a = random_operand(host_a, size_t(m) * k), b = random_operand(host_b, size_t(k) * n);
        c = allocate(size_t(m) * n * sizeof(Out));
    }

    // The memory starts with all bits set, which is a NaN, so what a kernel leaves out shows.
    static uint8_t* allocate(size_t bytes) {
        void* memory = nullptr;
        MUST(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
        MUST(aclrtMemset(memory, bytes, 255, bytes));
        return static_cast<uint8_t*>(memory);
    }

    // `epilogue` gives the right output for one element of the product.
    template <class Launch, class Epilogue>
    void report(Launch launch, Epilogue epilogue) {
        launch();
        MUST(aclrtSynchronizeStream(stream));
        if (is_right(epilogue)) print_times(launch);
        else std::puts("status=wrong_result");
        MUST(aclrtDestroyStream(stream));
        MUST(aclFinalize());
    }

private:
    std::vector<In> host_a, host_b;
    bool cold;

    static uint8_t* random_operand(std::vector<In>& host, size_t elements) {
        host.resize(elements);
        for (In& element : host) store(element, std::rand() % 3 - 1);
        const size_t bytes = elements * sizeof(In);
        uint8_t* device = allocate(bytes);
        MUST(aclrtMemcpy(device, bytes, host.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
        return device;
    }

    // Checks the last element, which is in the edge tile, and some thousands at random.
    template <class Epilogue>
    bool is_right(Epilogue epilogue) {
        std::vector<Out> got(size_t(m) * n);
        const size_t bytes = got.size() * sizeof(Out);
        MUST(aclrtMemcpy(got.data(), bytes, c, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
        for (int probe = 0; probe < 4096; probe++) {
            const size_t i = probe ? std::rand() % m : m - 1, j = probe ? std::rand() % n : n - 1;
            double sum = 0;
            for (size_t p = 0; p < k; p++) sum += number(host_a[i * k + p]) * number(host_b[p * n + j]);
            const double expected = epilogue(sum);
            if (!(std::fabs(number(got[i * n + j]) - expected) <= 0.002 * (1 + std::fabs(expected)))) return false;
        }
        return true;
    }

    template <class Launch>
    void print_times(Launch launch) {
        const size_t ballast_bytes = size_t(384) << 20;  // Twice the largest L2.
        uint8_t* ballast = cold ? allocate(ballast_bytes) : nullptr;
        aclrtEvent start, end;
        MUST(aclrtCreateEvent(&start));
        MUST(aclrtCreateEvent(&end));
        for (int sample = 0; sample < 20; sample++) {
            if (cold) MUST(aclrtMemsetAsync(ballast, ballast_bytes, 0, ballast_bytes, stream));
            else launch();
            MUST(aclrtRecordEvent(start, stream));
            launch();
            MUST(aclrtRecordEvent(end, stream));
            MUST(aclrtSynchronizeStream(stream));
            float milliseconds = 0;
            MUST(aclrtEventElapsedTime(&milliseconds, start, end));
            std::printf("time_us=%.3f\n", milliseconds * 1e3);
        }
    }
};

#endif
