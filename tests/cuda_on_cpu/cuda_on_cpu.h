// Lets g++ run an unchanged .cu file: blocks run in turn, and a block's threads are fibres that
// change over at __syncthreads. Every other block runs its threads backwards, which shows most
// missing barriers. It cannot show other races, and has no warp intrinsics.
#undef _FORTIFY_SOURCE  // it forbids a jump to another stack
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <tuple>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __shared__ thread_local

using std::max;
using std::min;

struct alignas(16) float4 { float x, y, z, w; };
struct Index { unsigned x, y; };
thread_local Index threadIdx, blockIdx, blockDim, gridDim;
thread_local unsigned long long dynamic_shared[SHARED_BYTES / 8];

template <class T> T atomicAdd(T* at, T amount) { return std::exchange(*at, *at + amount); }

namespace fibres {
constexpr size_t STACK_BYTES = 1 << 15;
constexpr unsigned MAX_THREADS = 1024;
thread_local jmp_buf scheduler;
thread_local std::vector<jmp_buf> places(MAX_THREADS);
thread_local std::vector<std::vector<char>> stacks(MAX_THREADS);
thread_local std::vector<char> done;
thread_local std::function<void()> body;
thread_local bool is_in_fibre;

// swapcontext would make a system call each time, and these do not.
[[gnu::noinline]] void change_over(jmp_buf from, jmp_buf to) { if (!_setjmp(from)) _longjmp(to, 1); }

void run_thread() { body(); done[threadIdx.x] = true; }

// A fibre is made once, and serves the same thread of every block.
void serve()
{
    for (;;) run_thread(), change_over(places[threadIdx.x], scheduler);
}

[[gnu::noinline]] void resume(unsigned thread)
{
    if (!stacks[thread].empty()) return change_over(scheduler, places[thread]);
    stacks[thread].resize(STACK_BYTES);
    ucontext_t fibre;
    getcontext(&fibre);
    fibre.uc_stack = {stacks[thread].data(), 0, STACK_BYTES};
    makecontext(&fibre, serve, 0);
    if (!_setjmp(scheduler)) setcontext(&fibre);
}

void run_block(bool is_backwards)
{
    done.assign(blockDim.x, false);
    is_in_fibre = true;
    for (bool is_first = true; std::count(done.begin(), done.end(), false); is_first = false) {
        for (unsigned i = 0; i < blockDim.x; ++i) {
            const unsigned thread = threadIdx.x = is_backwards ? blockDim.x - 1 - i : i;
            if (done[thread]) continue;
            is_in_fibre ? resume(thread) : run_thread();
            // Fibres are slow, and if one thread meets no barrier then no other may.
            if (is_first && done[thread]) is_in_fibre = false;
        }
    }
}

// Arguments are packed as in a struct: each starts at a multiple of its alignment.
template <class T> T read(const char* bytes, size_t size, size_t& at)
{
    T value{};
    at = (at + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
    if (at <= size) memcpy(&value, bytes + at - sizeof(T), sizeof(T));
    return value;
}

// Returns false if the arguments are not the size of the kernel's parameters.
template <class... Types>
bool launch(void (*kernel)(Types...), unsigned blocks, unsigned rows, unsigned threads, int shared_bytes,
            const char* bytes, size_t size)
{
    size_t at = 0;
    const std::tuple<Types...> arguments{read<Types>(bytes, size, at)...};
    if (at != size) return false;
    body = [=] { std::apply(kernel, arguments); };
    gridDim = {blocks, rows};
    blockDim = {threads, 1};
    for (unsigned block = 0; block < blocks * rows; ++block) {
        blockIdx = {block % blocks, block / blocks};
        memset(dynamic_shared, 0xA5, shared_bytes);
        run_block(block % 2);
    }
    return true;
}
}

inline void __syncthreads()
{
    if (!fibres::is_in_fibre) abort();  // only some of the block's threads came to this barrier
    fibres::change_over(fibres::places[threadIdx.x], fibres::scheduler);
}

#define EXPORT(kernel) \
    extern "C" bool launch_##kernel(unsigned blocks, unsigned rows, unsigned threads, int shared_bytes, \
                                    const char* bytes, size_t size) \
    { return fibres::launch(kernel, blocks, rows, threads, shared_bytes, bytes, size); }
