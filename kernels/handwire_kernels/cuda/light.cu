// A frame's light, and the forests trained in the most like it. Twin of cpu/light.py; layouts are
// in color_layout.py and mask_layout.py.

extern __shared__ unsigned long long dynamic_shared[];  // a float for each forest

// `part * range / whole` in OpenCV's fixed point, so that a colour falls in the bin it did in training.
__device__ inline int scaled(int part, int range, int whole)
{
    const int bits = 12;
    return whole ? (part * (((range << (bits + 1)) + whole) / (2 * whole)) + (1 << (bits - 1))) >> bits : 0;
}

__device__ inline int hsv_bin(int blue, int green, int red)
{
    const int value = max(max(blue, green), red), spread = value - min(min(blue, green), red);
    const int sixths = value == red ? green - blue : value == green ? blue - red + 2 * spread : red - green + 4 * spread;
    const int hue = (scaled(sixths, 30, spread) + 180) % 180, saturation = scaled(spread, 255, value);
    return (hue * HUE_BINS / 180 * SATURATION_BINS + saturation * SATURATION_BINS / 256) * VALUE_BINS
         + value * VALUE_BINS / 256;
}

// A block takes one shrunk frame, and writes its (forest, weight) pairs for `fuse_tables`.
extern "C" __global__ void choose_forests(
    const unsigned char* __restrict__ shrunk, const float* __restrict__ histograms, int forests,
    const unsigned* __restrict__ weights, int chosen, unsigned* __restrict__ choices)
{
    __shared__ int counts[HISTOGRAM_BINS];
    __shared__ float histogram[HISTOGRAM_BINS];
    float* distances = (float*)dynamic_shared;
    const int samples = LIGHT_SAMPLES_ACROSS * LIGHT_SAMPLES_DOWN;
    shrunk += blockIdx.y * INPUT_HEIGHT * INPUT_WIDTH * 3;
    choices += blockIdx.y * 2 * chosen;

    for (int bin = threadIdx.x; bin < HISTOGRAM_BINS; bin += blockDim.x) counts[bin] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < samples; i += blockDim.x) {
        const int x = i % LIGHT_SAMPLES_ACROSS * INPUT_WIDTH / LIGHT_SAMPLES_ACROSS;
        const int y = i / LIGHT_SAMPLES_ACROSS * INPUT_HEIGHT / LIGHT_SAMPLES_DOWN;
        const unsigned char* color = shrunk + 3 * (y * INPUT_WIDTH + x);
        atomicAdd(&counts[hsv_bin(color[0], color[1], color[2])], 1);
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < HISTOGRAM_BINS; bin += blockDim.x) histogram[bin] = (float)counts[bin] / samples;
    __syncthreads();
    for (int forest = threadIdx.x; forest < forests; forest += blockDim.x) {
        float sum = 0;
#pragma unroll 16
        for (int bin = 0; bin < HISTOGRAM_BINS; ++bin) {
            const float offset = histograms[forest * HISTOGRAM_BINS + bin] - histogram[bin];
            sum += offset * offset;
        }
        distances[forest] = sum;
    }
    __syncthreads();
    // Ties go to the earlier forest, so each rank has exactly one.
    for (int forest = threadIdx.x; forest < forests; forest += blockDim.x) {
        const float own = distances[forest];
        int rank = 0;
        for (int other = 0; other < forests; ++other)
            rank += distances[other] < own || (distances[other] == own && other < forest);
        if (rank < chosen) choices[2 * rank] = forest, choices[2 * rank + 1] = weights[rank];
    }
}
