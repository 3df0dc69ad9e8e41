// Cuts the inputs of a network from a frame. Twin of cpu/crops.py; see crop_layout.py. The grid has
// a row of blocks for each crop, and a thread for each pixel.

// It is read from memory, and not passed by value, so that one recorded launch serves every frame.
struct Warp {
    const unsigned char* bgr;
    int width, height;
    float matrix[6];
    int samples, border, to_rgb, unused;

    __device__ float at(int y, int x, int channel) const
    {
        const int row = min(max(y, 0), height - 1), column = min(max(x, 0), width - 1);
        if (border == BLACK_BORDER && (row != y || column != x)) return 0;
        return bgr[3 * (row * width + column) + channel];
    }
};

extern "C" __global__ void cut_crops(const Warp* __restrict__ warps, int pixels, unsigned char* __restrict__ crops)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= pixels * pixels) return;
    const Warp warp = warps[blockIdx.y];
    const int count = warp.samples * warp.samples;
    int totals[3] = {count / 2, count / 2, count / 2};
    for (int sample = 0; sample < count; ++sample) {
        const float u = i % pixels * warp.samples + sample % warp.samples;
        const float v = i / pixels * warp.samples + sample / warp.samples;
        // All points far beyond the frame look alike, and would not fit an int.
        const float x = fminf(fmaxf(warp.matrix[0] * u + (warp.matrix[1] * v + warp.matrix[2]), -2), warp.width + 1);
        const float y = fminf(fmaxf(warp.matrix[3] * u + (warp.matrix[4] * v + warp.matrix[5]), -2), warp.height + 1);
        const int left = floorf(x), top = floorf(y);
#pragma unroll
        for (int channel = 0; channel < 3; ++channel) {
            const float a = warp.at(top, left, channel), b = warp.at(top, left + 1, channel);
            const float c = warp.at(top + 1, left, channel), d = warp.at(top + 1, left + 1, channel);
            const float upper = a + (x - left) * (b - a), lower = c + (x - left) * (d - c);
            totals[channel] += (int)rintf(upper + (y - top) * (lower - upper));
        }
    }
    unsigned char* pixel = crops + 3 * ((long long)blockIdx.y * pixels * pixels + i);
#pragma unroll
    for (int channel = 0; channel < 3; ++channel) pixel[warp.to_rgb ? 2 - channel : channel] = totals[channel] / count;
}
