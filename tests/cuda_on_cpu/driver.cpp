// A stand-in for libcuda.so.1, as strict as a card: a context is current per thread, copies are
// bounded, and a stream runs nothing until it is synchronised, so a missing wait gives a wrong answer.
//
// CUDA_ON_CPU_FAULT=KERNEL:N   the Nth launch of that kernel faults, and later calls fail until it is unset
// CUDA_ON_CPU_IDLE=KERNEL      its launches succeed, but do nothing
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

enum { OK = 0, INVALID_VALUE = 1, NO_DEVICE = 100, BAD_IMAGE = 200, NO_CONTEXT = 201, NOT_FOUND = 500, ILLEGAL_ADDRESS = 700, CAPTURING = 900 };
enum { NON_BLOCKING = 1 };
enum { MULTIPROCESSOR_COUNT = 16, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97 };
enum { INFO_LOG_SIZE = 4, ERROR_LOG_SIZE = 6 };
constexpr size_t GUARD_BYTES = 256;
constexpr char POISON = 0x5A;

using Work = std::deque<std::function<int()>>;  // also a graph
struct Stream { unsigned flags; Work queued, *recorded = nullptr; };
using Blocks = std::map<char*, size_t>;
using Lock = std::lock_guard<std::mutex>;
struct Event { Stream* stream; std::chrono::steady_clock::time_point time; };
struct Function {
    std::string name;
    bool (*launch)(unsigned blocks, unsigned rows, unsigned threads, int shared_bytes, const char*, size_t);
    unsigned shared_limit = 48 << 10;
};

static std::mutex& mutex = *new std::mutex;  // never destroyed: Python may free memory very late
static Blocks &on_card = *new Blocks, &pinned = *new Blocks;
static thread_local int pushed;
static bool is_faulted;
static int launches_towards_fault;

static std::string setting(const char* name) { return getenv(name) ? getenv(name) : ""; }

static int state()
{
    if (!getenv("CUDA_ON_CPU_FAULT")) is_faulted = launches_towards_fault = 0;
    return !pushed ? NO_CONTEXT : is_faulted ? ILLEGAL_ADDRESS : OK;
}
#define NEED_CONTEXT if (const int error = state()) return error

static bool holds(const Blocks& blocks, char* start, size_t size)
{
    Lock lock(mutex);
    auto block = blocks.upper_bound(start);
    return block != blocks.begin() && (--block, start + size <= block->first + block->second);
}

static int allocate(Blocks& blocks, char** start, size_t size)
{
    NEED_CONTEXT;
    if (!size || posix_memalign((void**)start, GUARD_BYTES, size + GUARD_BYTES)) return INVALID_VALUE;
    memset(*start, POISON, size + GUARD_BYTES);
    if (getenv("CUDA_ON_CPU_IDLE")) memset(*start, 0, size);  // a wild index would crash the tests
    Lock lock(mutex);
    blocks[*start] = size;
    return OK;
}

static int release(Blocks& blocks, char* start)
{
    if (!pushed) return NO_CONTEXT;
    Lock lock(mutex);
    char* end = start + blocks.at(start);
    if (std::count(end, end + GUARD_BYTES, POISON) != GUARD_BYTES) fputs("a kernel wrote past its buffer\n", stderr), abort();
    blocks.erase(start), free(start);
    return OK;
}

extern "C" {
// For tests: the bytes copied each way, the calls that gave the card work, where the last upload
// came from, and what is not yet freed.
size_t bytes_up, bytes_down, submissions;
char* last_source;
int live_handles;
int live_blocks() { return on_card.size() + pinned.size(); }

int cuGetErrorString(int error, const char** text)
{
    *text = error == ILLEGAL_ADDRESS ? "an illegal memory access was encountered"
          : error == NO_DEVICE ? "no CUDA-capable device is detected"
          : error == NO_CONTEXT ? "invalid device context" : "invalid argument";
    return OK;
}
int cuInit(unsigned) { return getenv("CUDA_VISIBLE_DEVICES") && !*getenv("CUDA_VISIBLE_DEVICES") ? NO_DEVICE : OK; }
int cuDeviceGet(int* device, int) { return *device = 0, OK; }
int cuDeviceGetName(char* name, int, int) { return strcpy(name, "CUDA on the CPU"), OK; }
int cuDeviceComputeCapability(int* major, int* minor, int) { return *major = 9, *minor = 0, OK; }
int cuDeviceGetAttribute(int* value, int attribute, int)
{
    *value = attribute == MULTIPROCESSOR_COUNT ? 2 : attribute == MAX_SHARED_MEMORY_PER_BLOCK_OPTIN ? SHARED_BYTES : 0;
    return *value ? OK : INVALID_VALUE;
}
int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &mutex, OK; }
int cuCtxPushCurrent_v2(void*) { return ++pushed, OK; }
int cuCtxPopCurrent_v2(void** context) { return *context = &mutex, pushed ? (--pushed, OK) : NO_CONTEXT; }
int cuCtxGetDevice(int* device) { return *device = 0, state(); }
// There is no cuCtxSynchronize: on a card it would spoil a graph that another thread is recording.

int cuMemAlloc_v2(char** start, size_t size) { return allocate(on_card, start, size); }
int cuMemHostAlloc(char** start, size_t size, unsigned) { return allocate(pinned, start, size); }
int cuMemFree_v2(char* start) { return release(on_card, start); }
int cuMemFreeHost(char* start) { return release(pinned, start); }

static void enqueue(Stream* stream, std::function<int()> work)
{
    submissions += !stream->recorded;
    (stream->recorded ? *stream->recorded : stream->queued).push_back(work);
}

// Like the driver, a copy holds addresses alone. They must still be good, and pinned, when it runs.
static int copy_later(Stream* stream, char* host, char* card, size_t size, bool is_up)
{
    NEED_CONTEXT;
    enqueue(stream, [=] {
        if (!holds(pinned, host, size) || !holds(on_card, card, size)) return INVALID_VALUE;
        if (is_up) memcpy(card, last_source = host, size), bytes_up += size;
        else memcpy(host, card, size), bytes_down += size;
        return OK;
    });
    return OK;
}
int cuMemcpyHtoDAsync_v2(char* card, char* host, size_t size, Stream* stream) { return copy_later(stream, host, card, size, true); }
int cuMemcpyDtoHAsync_v2(char* host, char* card, size_t size, Stream* stream) { return copy_later(stream, host, card, size, false); }
int cuMemcpyHtoD_v2(char* card, char* host, size_t size)
{
    NEED_CONTEXT;
    return holds(on_card, card, size) ? (memcpy(card, host, size), bytes_up += size, OK) : INVALID_VALUE;
}

int cuStreamCreate(Stream** stream, unsigned flags) { NEED_CONTEXT; return *stream = new Stream{flags}, ++live_handles, OK; }
int cuStreamDestroy_v2(Stream* stream) { return delete stream, --live_handles, OK; }
int cuStreamSynchronize(Stream* stream)
{
    NEED_CONTEXT;
    if (!stream) return OK;  // the default stream, whose only work is copies that are already done
    if (stream->recorded) return CAPTURING;
    for (Work& work = stream->queued; !work.empty(); work.pop_front())
        if (const int error = work.front()()) return work.clear(), error;
    return OK;
}

// While a blocking stream records, a card refuses any thread's use of the default stream.
int cuStreamBeginCapture_v2(Stream* stream, int)
{
    NEED_CONTEXT;
    return stream->recorded || stream->flags != NON_BLOCKING ? CAPTURING : (stream->recorded = new Work, ++live_handles, OK);
}
int cuStreamEndCapture(Stream* stream, Work** graph)
{
    return (*graph = std::exchange(stream->recorded, nullptr)) ? state() : INVALID_VALUE;
}
int cuGraphInstantiateWithFlags(Work** made, Work* graph, unsigned long long)
{
    NEED_CONTEXT;
    return *made = new Work(*graph), ++live_handles, OK;
}
int cuGraphDestroy(Work* graph) { return delete graph, --live_handles, state(); }
int cuGraphExecDestroy(Work* graph) { return cuGraphDestroy(graph); }
int cuGraphLaunch(Work* graph, Stream* stream)
{
    NEED_CONTEXT;
    return stream->queued.insert(stream->queued.end(), graph->begin(), graph->end()), ++submissions, OK;
}

int cuEventCreate(Event** event, unsigned) { return *event = new Event, state(); }
int cuEventDestroy_v2(Event* event) { return delete event, OK; }
int cuEventSynchronize(Event* event) { return cuStreamSynchronize(event->stream); }
int cuEventRecord(Event* event, Stream* stream)
{
    enqueue(event->stream = stream, [=] { return event->time = std::chrono::steady_clock::now(), OK; });
    return state();
}
int cuEventElapsedTime_v2(float* ms, Event* start, Event* end)
{
    return *ms = std::chrono::duration<float, std::milli>(end->time - start->time).count(), OK;
}

// The stand-in for nvcc writes, in place of a cubin, the path of a shared library.
int cuModuleLoadDataEx(void** module, const char* path, unsigned count, int* options, void** values)
{
    for (unsigned i = 0; i < count; ++i)
        if (options[i] == INFO_LOG_SIZE || options[i] == ERROR_LOG_SIZE) values[i] = 0;
    NEED_CONTEXT;
    return (*module = dlopen(path, RTLD_NOW)) ? (++live_handles, OK) : BAD_IMAGE;
}
int cuModuleUnload(void*) { return --live_handles, OK; }
int cuModuleGetFunction(Function** function, void* module, const char* name)
{
    NEED_CONTEXT;
    void* launch = dlsym(module, ("launch_" + std::string(name)).c_str());
    return launch ? (*function = new Function{name, (decltype(Function::launch))launch}, OK) : NOT_FOUND;
}
int cuFuncSetAttribute(Function* function, int, int bytes) { return function->shared_limit = bytes, state(); }
int cuFuncSetBlockShape(Function*, int, int, int) { return state(); }

// `extra` is a list of tags and values: the packed arguments, then their size.
int cuLaunchKernel(Function* function, unsigned blocks, unsigned rows, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned shared_bytes, Stream* stream, void**, void** extra)
{
    NEED_CONTEXT;
    if (!blocks || !rows || rows > 65535 || !threads || threads > 1024 || shared_bytes > function->shared_limit) return INVALID_VALUE;
    if (setting("CUDA_ON_CPU_IDLE") == function->name) return OK;
    const std::string arguments((char*)extra[1], *(size_t*)extra[3]);
    enqueue(stream, [=] {
        const std::string fault = setting("CUDA_ON_CPU_FAULT"), prefix = function->name + ":";
        if (fault.rfind(prefix, 0) == 0 && fault == prefix + std::to_string(++launches_towards_fault)) is_faulted = true;
        if (is_faulted) return ILLEGAL_ADDRESS;
        return function->launch(blocks, rows, threads, shared_bytes, arguments.data(), arguments.size()) ? OK : INVALID_VALUE;
    });
    return OK;
}
}
