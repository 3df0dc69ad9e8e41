// Runs a convolutional network, one launch for each layer. Twin of cpu/network.py; layers are
// described in network_layout.py. The grid has a row of blocks for each image.

// A pixel's channels lie together, padded with zeros to `pitch`, a multiple of four. A map of one
// image is followed by the same map of the next, and `start` counts the floats of one image.
struct Map {
    int height, width, pitch, start;

    __device__ float* of_image(float* maps) const
    {
        return maps + (long long)start * gridDim.y + (long long)blockIdx.y * height * width * pitch;
    }
    __device__ bool holds(int y, int x) const { return y >= 0 && y < height && x >= 0 && x < width; }
    __device__ int at(int y, int x, int channel) const { return (y * width + x) * pitch + channel; }
};

struct Step {
    int kind, side, stride, dilation, pad_top, pad_left, enlarges_added, activation;
    Map source, target, added;  // with nothing to add, `added` has no channels
    int filters, biases, slopes;  // places in the weights; filters are (side, side, inputs, pitch)
    int slice_bits;
};

__device__ inline float4 four_at(const float* first) { return *(const float4*)first; }

__device__ inline float4 spread(float value) { return {value, value, value, value}; }

__device__ inline float4 multiply_add(float4 a, float4 b, float4 sum)
{
    return {fmaf(a.x, b.x, sum.x), fmaf(a.y, b.y, sum.y), fmaf(a.z, b.z, sum.z), fmaf(a.w, b.w, sum.w)};
}

__device__ inline float4 add(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }

__device__ inline float4 larger(float4 a, float4 b) { return {fmaxf(a.x, b.x), fmaxf(a.y, b.y), fmaxf(a.z, b.z), fmaxf(a.w, b.w)}; }

__device__ inline float4 smaller(float4 a, float4 b) { return {fminf(a.x, b.x), fminf(a.y, b.y), fminf(a.z, b.z), fminf(a.w, b.w)}; }

// Pixel (y, x) of the map at twice its size.
__device__ inline float4 enlarged(const Map& map, const float* values, int y, int x, int channel)
{
    const int far_y = min(max(y / 2 + y % 2 * 2 - 1, 0), map.height - 1);
    const int far_x = min(max(x / 2 + x % 2 * 2 - 1, 0), map.width - 1);
    float4 sum = multiply_add(four_at(values + map.at(y / 2, x / 2, channel)), spread(9.0f / 16), spread(0));
    sum = multiply_add(four_at(values + map.at(y / 2, far_x, channel)), spread(3.0f / 16), sum);
    sum = multiply_add(four_at(values + map.at(far_y, x / 2, channel)), spread(3.0f / 16), sum);
    return multiply_add(four_at(values + map.at(far_y, far_x, channel)), spread(1.0f / 16), sum);
}

// Adds the added map to four channels of a pixel, activates them and stores them. No layer reads
// the map that it writes, so blocks need no order.
__device__ inline void finish(const Step& step, const float* weights, float* maps, int y, int x, int channel, float4 value)
{
    if (channel < step.added.pitch) {
        const float* added = step.added.of_image(maps);
        value = add(value, step.enlarges_added ? enlarged(step.added, added, y, x, channel)
                                               : four_at(added + step.added.at(y, x, channel)));
    }
    const float4 positive = larger(value, spread(0));
    if (step.activation == RELU) value = positive;
    if (step.activation == RELU6) value = smaller(positive, spread(6));
    if (step.activation == PRELU) value = multiply_add(smaller(value, spread(0)), four_at(weights + step.slopes + channel), positive);
    *(float4*)(step.target.of_image(maps) + step.target.at(y, x, channel)) = value;
}

// Makes map 0 from bytes, a thread for each float. `extra`, if not null, is one further channel.
extern "C" __global__ void load_images(
    const unsigned char* __restrict__ images, int channels, const unsigned char* __restrict__ extra,
    float scale, float offset, Map input, float* __restrict__ maps)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x, pixels = input.height * input.width;
    if (i >= pixels * input.pitch) return;
    const long long pixel = (long long)blockIdx.y * pixels + i / input.pitch;
    const int channel = i % input.pitch;
    float value = 0;
    if (channel < channels) value = images[pixel * channels + channel] * scale + offset;
    if (channel == channels && extra) value = extra[pixel] * scale + offset;
    input.of_image(maps)[i] = value;
}

// A *patch* is four pixels by four channels, so that eight loads feed 64 products. Deep layers have
// too few patches to fill a card, and long sums, so each patch is dealt out among 2**slice_bits
// threads, which add up in shared memory.
extern "C" __global__ void convolve(Step step, const float* __restrict__ weights, float* maps)
{
    __shared__ float4 partial[4][CONVOLUTION_THREADS];
    const Map &source = step.source, &target = step.target;
    const int slices = 1 << step.slice_bits, patches = CONVOLUTION_THREADS / slices;
    const int patch = blockIdx.x * patches + threadIdx.x % patches, slice = threadIdx.x / patches;
    const int channel = patch % (target.pitch / 4) * 4, first_pixel = patch / (target.pitch / 4) * 4;
    const int pixels = target.height * target.width;

    int tops[4], lefts[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const int pixel = min(first_pixel + i, pixels - 1);
        tops[i] = pixel / target.width * step.stride - step.pad_top;
        lefts[i] = pixel % target.width * step.stride - step.pad_left;
    }
    const float* values = source.of_image(maps);
    const int terms = first_pixel < pixels ? step.side * step.side * source.pitch : 0;
    float4 sums[4] = {};
    for (int term = 4 * slice; term < terms; term += 4 * slices) {
        const int tap = term / source.pitch, input = term % source.pitch;
        const int dy = tap / step.side * step.dilation, dx = tap % step.side * step.dilation;
        float4 filter[4];
#pragma unroll
        for (int k = 0; k < 4; ++k) filter[k] = four_at(weights + step.filters + (term + k) * target.pitch + channel);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const int y = tops[i] + dy, x = lefts[i] + dx;
            const float4 value = source.holds(y, x) ? four_at(values + source.at(y, x, input)) : spread(0);
            sums[i] = multiply_add(filter[1], spread(value.y), multiply_add(filter[0], spread(value.x), sums[i]));
            sums[i] = multiply_add(filter[3], spread(value.w), multiply_add(filter[2], spread(value.z), sums[i]));
        }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) partial[i][threadIdx.x] = sums[i];
    __syncthreads();

    for (int i = slice; i < 4 && first_pixel + i < pixels; i += slices) {
        float4 total = four_at(weights + step.biases + channel);
        for (int other = threadIdx.x % patches; other < CONVOLUTION_THREADS; other += patches) total = add(total, partial[i][other]);
        finish(step, weights, maps, (first_pixel + i) / target.width, (first_pixel + i) % target.width, channel, total);
    }
}

// Every other kind of layer keeps its channels apart. A thread takes four channels of one pixel.
extern "C" __global__ void filter_channels(Step step, const float* __restrict__ weights, float* maps)
{
    const Map &source = step.source, &target = step.target;
    const int i = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
    const int channel = i % target.pitch, x = i / target.pitch % target.width, y = i / target.pitch / target.width;
    if (y >= target.height) return;
    const float* values = source.of_image(maps);
    float4 value = spread(0);
    if (step.kind == ENLARGE) {
        value = enlarged(source, values, y, x, channel);
    } else if (step.kind == GLOBAL_MEAN) {
        const int pixels = source.height * source.width;
        for (int pixel = 0; pixel < pixels; ++pixel)
            value = multiply_add(four_at(values + pixel * source.pitch + channel), spread(1.0f / pixels), value);
    } else {
        value = step.kind == MAX_POOL ? spread(-INFINITY) : four_at(weights + step.biases + channel);
        for (int row = 0; row < step.side; ++row) {
            for (int column = 0; column < step.side; ++column) {
                const int from_y = y * step.stride - step.pad_top + row * step.dilation;
                const int from_x = x * step.stride - step.pad_left + column * step.dilation;
                if (!source.holds(from_y, from_x)) continue;
                const float4 seen = four_at(values + source.at(from_y, from_x, channel));
                const int filter = step.filters + (row * step.side + column) * target.pitch + channel;
                value = step.kind == MAX_POOL ? larger(value, seen) : multiply_add(seen, four_at(weights + filter), value);
            }
        }
    }
    finish(step, weights, maps, y, x, channel, value);
}
