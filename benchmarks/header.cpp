// Times the exported lookup beside std::unordered_map::find. Reads "m n k" lines, and prints a tiling for each;
// with an argument, it prints nanoseconds for each lookup instead.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>
#include <unordered_map>
#include <vector>

#include "tilings.h"

using tilewright::Problem;
using tilewright::catlass_basic::Result;

// The map's key leaves out the fields that these problems share, which flatters it.
struct Key {
    uint32_t m, n, k, types;
    bool operator==(const Key& o) const { return m == o.m && n == o.n && k == o.k && types == o.types; }
};

struct Hash {
    size_t operator()(const Key& key) const noexcept {
        return (key.m | uint64_t(key.n) << 32) * 0x9E3779B97F4A7C15ULL + (key.k | uint64_t(key.types) << 32);
    }
};

static Key key_of(const Problem& p) {
    return {uint32_t(p.m), uint32_t(p.n), uint32_t(p.k), uint32_t(p.dtype) | p.trans_a << 8 | p.trans_b << 9};
}

static std::unordered_map<Key, Result, Hash> map;

// Out of line, as a tiling function is: the compiler may drop no part of either result.
__attribute__((noipa)) static Result from_header(const Problem& p) { return tilewright::catlass_basic::lookup(p); }

__attribute__((noipa)) static Result from_map(const Problem& p) {
    const auto found = map.find(key_of(p));
    return found == map.end() ? Result() : found->second;
}

static double nanoseconds(Result (*lookup)(const Problem&), const std::vector<Problem>& asked) {
    const auto start = std::chrono::steady_clock::now();
    for (const Problem& p : asked) lookup(p);
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / asked.size();
}

int main(int argc, char**) {
    std::vector<Problem> asked;
    for (long m, n, k; std::scanf("%ld %ld %ld", &m, &n, &k) == 3;) {
        asked.emplace_back(m, n, k);
        asked.back().trans_b = true;
        const Result r = map[key_of(asked.back())] = from_header(asked.back());
        const auto& t = r.tiling;
        if (argc == 1) {
            std::printf("%u %u %u %u %u %u %u %u %u %u\n", t.l1_m, t.l1_n, t.l1_k, t.l0_m, t.l0_n, t.l0_k,
                        t.swizzle_offset, t.swizzle_direction, t.split_k, t.cores);
        }
    }
    if (argc == 1) return 0;
    std::mt19937 random(0);
    double header_ns = 1e9, map_ns = 1e9;
    for (int round = 0; round < 300; ++round) {
        std::shuffle(asked.begin(), asked.end(), random);
        header_ns = std::min(header_ns, nanoseconds(from_header, asked));
        map_ns = std::min(map_ns, nanoseconds(from_map, asked));
    }
    std::printf("%f %f\n", header_ns, map_ns);
}
