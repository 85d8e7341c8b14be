// C = A @ B on one core. Blocks of A and B are packed to stay in the caches, and a tile of C in registers.
// It checks its own result, and then prints a time for each of several runs.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

using fp32 = float;
#ifdef __FLT16_MAX__  // From GCC 12. With an older compiler, tune with --dtype fp32.
using fp16 = _Float16;
#endif
using Element = ELEMENT;

static long m, n, k, block_m, block_n, block_k;
static Element *a, *b, *c;
static float *sums, *packed_a, *packed_b;

static long least(long x, long y) { return x < y ? x : y; }

template <class T>
static T* allocate(long count) { return static_cast<T*>(calloc(count, sizeof(T))); }

// Copies `lines` lines into strips of WIDTH, each stored along K. The last strip is padded with zeros.
template <int WIDTH>
static void pack(float* to, const Element* from, long lines, long depth, long line_step, long depth_step) {
    for (long strip = 0; strip < lines; strip += WIDTH)
        for (long p = 0; p < depth; p++)
            for (long line = strip; line < strip + WIDTH; line++)
                *to++ = line < lines ? float(from[line * line_step + p * depth_step]) : 0;
}

static void add_tile(float* to, const float* strip_a, const float* strip_b, long rows, long columns, long depth) {
    typedef float Row __attribute__((vector_size(TILE_N * sizeof(float)), aligned(sizeof(float)), may_alias));
    Row tile[TILE_M] = {};
    for (long p = 0; p < depth; p++)
        for (int i = 0; i < TILE_M; i++) tile[i] += strip_a[p * TILE_M + i] * *(const Row*)(strip_b + p * TILE_N);
    for (long i = 0; i < rows; i++)
        for (long j = 0; j < columns; j++) to[i * n + j] += tile[i][j];
}

static void multiply() {
    for (long i = 0; i < m * n; i++) sums[i] = 0;
    for (long left = 0; left < n; left += block_n)
        for (long start = 0; start < k; start += block_k) {
            const long columns = least(block_n, n - left), depth = least(block_k, k - start);
            pack<TILE_N>(packed_b, b + start * n + left, columns, depth, 1, n);
            for (long top = 0; top < m; top += block_m) {
                const long rows = least(block_m, m - top);
                pack<TILE_M>(packed_a, a + top * k + start, rows, depth, k, 1);
                for (long j = 0; j < columns; j += TILE_N)
                    for (long i = 0; i < rows; i += TILE_M)
                        add_tile(sums + (top + i) * n + left + j, packed_a + i * depth, packed_b + j * depth,
                                 least(TILE_M, rows - i), least(TILE_N, columns - j), depth);
            }
        }
    for (long i = 0; i < m * n; i++) c[i] = Element(sums[i]);
}

// Compares C @ x with A @ (B @ x) for a random x. All numbers are small and whole, so both are exact.
static bool is_right() {
    double *x = allocate<double>(n), *bx = allocate<double>(k);
    for (long j = 0; j < n; j++) x[j] = rand() % 1000 + 1;
    for (long p = 0; p < k; p++)
        for (long j = 0; j < n; j++) bx[p] += float(b[p * n + j]) * x[j];
    for (long i = 0; i < m; i++) {
        double difference = 0;
        for (long j = 0; j < n; j++) difference += float(c[i * n + j]) * x[j];
        for (long p = 0; p < k; p++) difference -= float(a[i * k + p]) * bx[p];
        if (difference != 0) return false;
    }
    return true;
}

// The thread's own time, which leaves out the turns of other programs.
static double now_us() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

int main(int count, char** arguments) {
    if (count != 7) return fprintf(stderr, "usage: gemm M N K BLOCK_M BLOCK_N BLOCK_K\n"), 2;
    long* sizes[] = {&m, &n, &k, &block_m, &block_n, &block_k};
    for (int i = 0; i < 6; i++) *sizes[i] = atol(arguments[i + 1]);
    a = allocate<Element>(m * k), b = allocate<Element>(k * n), c = allocate<Element>(m * n);
    sums = allocate<float>(m * n);
    packed_a = allocate<float>((block_m + TILE_M) * block_k);
    packed_b = allocate<float>((block_n + TILE_N) * block_k);
    if (!(a && b && c && sums && packed_a && packed_b)) return fprintf(stderr, "out of memory\n"), 1;
    for (long i = 0; i < m * k; i++) a[i] = Element(float(rand() % 3 - 1));
    for (long i = 0; i < k * n; i++) b[i] = Element(float(rand() % 3 - 1));

    multiply();
    if (!is_right()) return puts("status=wrong_result"), 0;
    for (int sample = 0; sample < 5; sample++) {
        const double start = now_us();
        multiply();
        printf("time_us=%.3f\n", now_us() - start);
    }
}
