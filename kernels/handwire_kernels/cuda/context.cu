// The context network. Twin of cpu/context.py; layouts are in context_layout.py. The grid has a
// row of blocks for each frame, and each frame has `map_floats` of maps to itself.

constexpr int INPUT_PIXELS = INPUT_HEIGHT * INPUT_WIDTH;

struct Step {
    int height, width, inputs, channels, side, stride, dilation, rectified, halved, weights;
    int source, source_row, target, target_row, added, added_row;
};

extern "C" __global__ void shrink(
    const unsigned char* __restrict__ bgr, int width, int height, unsigned char* __restrict__ shrunk)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= INPUT_PIXELS * 3) return;
    bgr += (long long)blockIdx.y * height * width * 3;
    const int x = i / 3 % INPUT_WIDTH, y = i / 3 / INPUT_WIDTH;
    int total = SAMPLES * SAMPLES / 2;
#pragma unroll
    for (int k = 0; k < SAMPLES * SAMPLES; ++k) {
        const int row = (2 * (SAMPLES * y + k / SAMPLES) + 1) * height / (2 * SAMPLES * INPUT_HEIGHT);
        const int column = (2 * (SAMPLES * x + k % SAMPLES) + 1) * width / (2 * SAMPLES * INPUT_WIDTH);
        total += bgr[3 * (row * width + column) + i % 3];
    }
    shrunk[blockIdx.y * INPUT_PIXELS * 3 + i] = total / (SAMPLES * SAMPLES);
}

__device__ inline float normalised(int byte) { return byte * (float)(2.0 / 255) - 1.0f; }

// `hint` may be null.
extern "C" __global__ void normalise(
    const unsigned char* __restrict__ shrunk, const unsigned char* __restrict__ hint, int map_floats,
    float* __restrict__ maps)
{
    const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel >= INPUT_PIXELS) return;
    const int x = pixel % INPUT_WIDTH + BORDER, y = pixel / INPUT_WIDTH + BORDER;
    const int at = blockIdx.y * INPUT_PIXELS + pixel;
    const unsigned char* color = shrunk + 3 * at;
    float4* input = (float4*)(maps + (long long)blockIdx.y * map_floats);
    input[y * (INPUT_WIDTH + 2 * BORDER) + x] = {
        normalised(color[0]), normalised(color[1]), normalised(color[2]), hint ? normalised(hint[at]) : 0.0f};
}

// Every place in the maps and weights that is read as four floats is a multiple of four.
__device__ inline float4 four_at(const float* first) { return *(const float4*)first; }

__device__ inline float4 add_scaled(float4 sums, float4 values, float scale)
{
    return {fmaf(values.x, scale, sums.x), fmaf(values.y, scale, sums.y),
            fmaf(values.z, scale, sums.z), fmaf(values.w, scale, sums.w)};
}

// Bilinear where the added map is half the size.
__device__ inline float4 add_map(const Step& step, const float* maps, int y, int x, int channel, float4 sums)
{
    const float* near_row = maps + step.added + (y >> step.halved) * step.added_row + channel;
    const int near = (x >> step.halved) * step.channels;
    if (!step.halved) return add_scaled(sums, four_at(near_row + near), 1.0f);
    const int far_y = min(max(y + (y & 1) * 2 - 1, 0), step.height - 1) >> 1;
    const int far = (min(max(x + (x & 1) * 2 - 1, 0), step.width - 1) >> 1) * step.channels;
    const float* far_row = maps + step.added + far_y * step.added_row + channel;
    sums = add_scaled(sums, four_at(near_row + near), 9.0f / 16);
    sums = add_scaled(sums, four_at(near_row + far), 3.0f / 16);
    sums = add_scaled(sums, four_at(far_row + near), 3.0f / 16);
    return add_scaled(sums, four_at(far_row + far), 1.0f / 16);
}

// A *patch* is four pixels of a row by LANES channels, and four threads take four channels each:
// eight loads feed 64 products. The deep layers have too few patches to fill a card, and long sums,
// so each sum is also dealt out among 2**slice_bits threads, which add up in shared memory.
struct Patch {
    int y, x, channel;

    __device__ Patch(const Step& step, int index)
    {
        const int across = step.width / 4;
        x = index % across * 4, y = index / across % step.height, channel = index / across / step.height * LANES;
    }
};

extern "C" __global__ void convolve(
    const Step* __restrict__ steps, int index, int slice_bits, const float* __restrict__ weights,
    int map_floats, float* maps)
{
    static_assert(LANES == 16 && INPUT_CHANNELS == 4 && TILE % 4 == 0);
    __shared__ float4 partial[4][CONVOLUTION_THREADS];
    const Step step = steps[index];
    maps += (long long)blockIdx.y * map_floats;
    const int slices = 1 << slice_bits, patches = CONVOLUTION_THREADS / 4 >> slice_bits;
    const int terms = step.side * step.side * step.inputs, quad = threadIdx.x % 4 * 4;

    const Patch patch(step, blockIdx.x * patches + (threadIdx.x / 4 >> slice_bits));
    float4 sums[4] = {};
    if (patch.channel < step.channels) {
        const int apart = step.stride * step.inputs, reach = step.side / 2;
        const float* centre = maps + step.source + patch.y * step.stride * step.source_row + patch.x * apart;
        const float* own_weights = weights + step.weights + patch.channel * terms + quad;
#pragma unroll 2
        for (int term = (threadIdx.x / 4 & (slices - 1)) * 4; term < terms; term += 4 * slices) {
            const int tap = term / step.inputs, dy = tap / 3 - reach, dx = tap % 3 - reach;
            const float* first = centre + step.dilation * (dy * step.source_row + dx * step.inputs) + term % step.inputs;
            float4 weight[4];
#pragma unroll
            for (int k = 0; k < 4; ++k) weight[k] = four_at(own_weights + (term + k) * LANES);
#pragma unroll
            for (int pixel = 0; pixel < 4; ++pixel) {
                const float4 value = four_at(first + pixel * apart);
                sums[pixel] = add_scaled(add_scaled(sums[pixel], weight[0], value.x), weight[1], value.y);
                sums[pixel] = add_scaled(add_scaled(sums[pixel], weight[2], value.z), weight[3], value.w);
            }
        }
    }
#pragma unroll
    for (int pixel = 0; pixel < 4; ++pixel) partial[pixel][threadIdx.x] = sums[pixel];
    __syncthreads();

    // No layer reads the map that it writes, so blocks need no order.
    for (int output = threadIdx.x; output < 16 * patches; output += CONVOLUTION_THREADS) {
        const int local = output / 16, pixel = output / 4 % 4;
        const Patch done(step, blockIdx.x * patches + local);
        if (done.channel >= step.channels) break;
        const int x = done.x + pixel, channel = done.channel + quad;
        float4 total = four_at(weights + step.weights + terms * step.channels + channel);
        for (int slice = 0; slice < slices; ++slice)
            total = add_scaled(total, partial[pixel][(local * slices + slice) * 4 + quad / 4], 1.0f);
        if (step.added) total = add_map(step, maps, done.y, x, channel, total);
        if (step.rectified) total = {fmaxf(total.x, 0.0f), fmaxf(total.y, 0.0f), fmaxf(total.z, 0.0f), fmaxf(total.w, 0.0f)};
        *(float4*)(maps + step.target + done.y * step.target_row + x * step.channels + channel) = total;
    }
}
