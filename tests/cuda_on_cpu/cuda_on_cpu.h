// Lets g++ run an unchanged .cu file: blocks run in turn, and a block's threads are fibres that
// change over at __syncthreads. It cannot show races, and has no warp intrinsics.
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __shared__ thread_local

using std::max;
using std::min;

struct Index { unsigned x; };
thread_local Index threadIdx, blockIdx, blockDim, gridDim;
thread_local unsigned long long dynamic_shared[SHARED_BYTES / 8];

template <class T> T atomicAdd(T* at, T amount) { return std::exchange(*at, *at + amount); }

namespace fibres {
constexpr size_t STACK_BYTES = 1 << 15;
thread_local ucontext_t scheduler;
thread_local std::vector<ucontext_t> contexts;
thread_local std::vector<char> stacks, done;
thread_local std::function<void()> body;

void start() { body(); done[threadIdx.x] = true; }

void run_block()
{
    contexts.resize(blockDim.x);
    stacks.resize(std::max(stacks.size(), blockDim.x * STACK_BYTES));
    done.assign(blockDim.x, false);
    for (unsigned i = 0; i < blockDim.x; ++i) {
        getcontext(&contexts[i]);
        contexts[i].uc_stack = {&stacks[i * STACK_BYTES], 0, STACK_BYTES};
        contexts[i].uc_link = &scheduler;
        makecontext(&contexts[i], start, 0);
    }
    while (std::count(done.begin(), done.end(), false))
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x)
            if (!done[threadIdx.x]) swapcontext(&scheduler, &contexts[threadIdx.x]);
}

template <class T> T read(const char* bytes) { T value; memcpy(&value, bytes, sizeof value); return value; }

template <class... Types, size_t... I>
void set_body(void (*kernel)(Types...), char** arguments, std::index_sequence<I...>)
{
    body = [=] { kernel(read<Types>(arguments[I])...); };
}

// Returns false if the arguments' sizes are not those of the kernel's parameters.
template <class... Types>
bool launch(void (*kernel)(Types...), unsigned blocks, unsigned threads, int shared_bytes,
            char** arguments, int* sizes, int count)
{
    if (std::vector<int>(sizes, sizes + count) != std::vector<int>{sizeof(Types)...}) return false;
    set_body(kernel, arguments, std::index_sequence_for<Types...>());
    gridDim.x = blocks;
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
        memset(dynamic_shared, 0xA5, shared_bytes);
        run_block();
    }
    return true;
}
}

inline void __syncthreads() { swapcontext(&fibres::contexts[threadIdx.x], &fibres::scheduler); }

#define EXPORT(kernel) \
    extern "C" bool launch_##kernel(unsigned blocks, unsigned threads, int shared_bytes, \
                                    char** arguments, int* sizes, int count) \
    { return fibres::launch(kernel, blocks, threads, shared_bytes, arguments, sizes, count); }
