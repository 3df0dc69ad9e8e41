// From the network's cells to a mask of the frame's own size. Twin of cpu/edges.py; layouts are in
// mask_layout.py. The grid has a row of blocks for each frame.

constexpr int CELLS = CELLS_DOWN * CELLS_ACROSS;

// `answers` is the network's output. A cell's line is its logit as a function of 8-bit
// colour: three slopes, then an offset.
extern "C" __global__ void read_cells(
    const float* __restrict__ answers, int pitch,
    const unsigned char* __restrict__ shrunk, float* __restrict__ logits, float4* __restrict__ lines)
{
    const int cell = blockIdx.x * blockDim.x + threadIdx.x;
    if (cell >= CELLS) return;
    const int x = cell % CELLS_ACROSS, y = cell / CELLS_ACROSS;
    answers += (blockIdx.y * CELLS + cell) * pitch;
    shrunk += ((blockIdx.y * INPUT_HEIGHT + 2 * y) * INPUT_WIDTH + 2 * x) * 3;
    logits += blockIdx.y * LOGITS * CELLS + cell;

    logits[0] = answers[HAND], logits[CELLS] = answers[LEFT], logits[2 * CELLS] = answers[NOT_FOREARM];
    float slopes[3], offset = answers[HAND];
#pragma unroll
    for (int channel = 0; channel < 3; ++channel) {
        const unsigned char *top = shrunk + channel, *bottom = top + 3 * INPUT_WIDTH;
        slopes[channel] = answers[SLOPES + channel] * (float)(2.0 / 255);
        offset -= slopes[channel] * ((top[0] + top[3] + bottom[0] + bottom[3]) * 0.25f);
    }
    lines[blockIdx.y * CELLS + cell] = {slopes[0], slopes[1], slopes[2], offset};
}

// The cells whose centres lie either side of a pixel, and its share of the second.
struct Span {
    int before, after;
    float share;

    __device__ Span(int pixel, int pixels, int cells)
    {
        const int scaled = (2 * pixel + 1) * cells + pixels, span = scaled / (2 * pixels);
        before = max(span - 1, 0), after = min(span, cells - 1);
        share = (float)(scaled % (2 * pixels)) / (float)(2 * pixels);
    }
};

__device__ inline float4 mix(float4 a, float4 b, float share)
{
    return {a.x + share * (b.x - a.x), a.y + share * (b.y - a.y), a.z + share * (b.z - a.z), a.w + share * (b.w - a.w)};
}

__device__ inline bool is_hand(
    const Span& across, const Span& down, const float* logits, const float4* lines, const unsigned char* color)
{
    const int top = down.before * CELLS_ACROSS, bottom = down.after * CELLS_ACROSS;
    const int corners[4] = {top + across.before, top + across.after, bottom + across.before, bottom + across.after};
    int hands = 0, backgrounds = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) hands += logits[corners[i]] > SURE, backgrounds += logits[corners[i]] < -SURE;
    if (hands == 4 || backgrounds == 4) return hands == 4;
    const float4 line = mix(mix(lines[corners[0]], lines[corners[1]], across.share),
                            mix(lines[corners[2]], lines[corners[3]], across.share), down.share);
    return line.w + line.x * color[0] + line.y * color[1] + line.z * color[2] > 0;
}

// A thread takes one byte of the mask: eight pixels.
extern "C" __global__ void refine(
    const unsigned char* __restrict__ bgr, int width, int height, const float* __restrict__ logits,
    const float4* __restrict__ lines, int row_bytes, unsigned char* __restrict__ hand_bits)
{
    const int byte = blockIdx.x * blockDim.x + threadIdx.x;
    if (byte >= height * row_bytes) return;
    const int y = byte / row_bytes, first = byte % row_bytes * 8;
    bgr += ((long long)blockIdx.y * height + y) * width * 3;
    logits += blockIdx.y * LOGITS * CELLS;
    lines += blockIdx.y * CELLS;

    const Span down(y, height, CELLS_DOWN);
    int bits = 0;
    for (int x = first; x < min(first + 8, width); ++x)
        bits |= is_hand(Span(x, width, CELLS_ACROSS), down, logits, lines, bgr + 3 * x) << (x - first);
    hand_bits[(long long)blockIdx.y * height * row_bytes + byte] = bits;
}
