// The context network and the refinement of its edges. Twin of cpu/context.py; layouts are in
// context_layout.py.

struct Step {
    int height, width, inputs, channels, side, stride, dilation, rectified, halved, weights;
    int source, source_row, target, target_row, added, added_row;
};

extern "C" __global__ void shrink(
    const unsigned char* __restrict__ bgr, int width, int height, unsigned char* __restrict__ shrunk)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= INPUT_HEIGHT * INPUT_WIDTH * 3) return;
    const int x = i / 3 % INPUT_WIDTH, y = i / 3 / INPUT_WIDTH;
    int total = SAMPLES * SAMPLES / 2;
#pragma unroll
    for (int k = 0; k < SAMPLES * SAMPLES; ++k) {
        const int row = (2 * (SAMPLES * y + k / SAMPLES) + 1) * height / (2 * SAMPLES * INPUT_HEIGHT);
        const int column = (2 * (SAMPLES * x + k % SAMPLES) + 1) * width / (2 * SAMPLES * INPUT_WIDTH);
        total += bgr[3 * (row * width + column) + i % 3];
    }
    shrunk[i] = total / (SAMPLES * SAMPLES);
}

// `hint` may be null.
extern "C" __global__ void normalise(
    const unsigned char* __restrict__ shrunk, const unsigned char* __restrict__ hint, float* __restrict__ maps)
{
    const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel >= INPUT_HEIGHT * INPUT_WIDTH) return;
    const int x = pixel % INPUT_WIDTH + BORDER, y = pixel / INPUT_WIDTH + BORDER;
    float* values = maps + (y * (INPUT_WIDTH + 2 * BORDER) + x) * INPUT_CHANNELS;
    for (int channel = 0; channel < 3; ++channel) values[channel] = shrunk[3 * pixel + channel] * (float)(2.0 / 255) - 1.0f;
    values[3] = hint ? hint[pixel] * (float)(2.0 / 255) - 1.0f : 0.0f;
}

// The sum keeps the order of the CPU's, so only the loads can overlap: issue COUNT at once.
template <int COUNT>
__device__ inline float add_products(const float* values, const float* weights, int inputs, float sum)
{
    for (int i = 0; i < inputs; i += COUNT) {
        float value[COUNT], weight[COUNT];
#pragma unroll
        for (int k = 0; k < COUNT; ++k) value[k] = values[i + k], weight[k] = weights[(i + k) * LANES];
#pragma unroll
        for (int k = 0; k < COUNT; ++k) sum = fmaf(value[k], weight[k], sum);
    }
    return sum;
}

// A thread takes one channel of one pixel.
extern "C" __global__ void convolve(
    const Step* __restrict__ steps, int index, const float* __restrict__ weights, float* maps)
{
    const Step step = steps[index];
    const int output = blockIdx.x * blockDim.x + threadIdx.x;
    if (output >= step.height * step.width * step.channels) return;
    const int channel = output % step.channels;
    const int x = output / step.channels % step.width, y = output / step.channels / step.width;
    const int block_weights = step.side * step.side * step.inputs * LANES, reach = step.side / 2;

    const float* weight = weights + step.weights + channel / LANES * block_weights + channel % LANES;
    float sum = weights[step.weights + block_weights * (step.channels / LANES) + channel];
    for (int dy = -reach; dy <= reach; ++dy) {
        for (int dx = -reach; dx <= reach; ++dx, weight += step.inputs * LANES) {
            const float* values = maps + step.source + (y * step.stride + dy * step.dilation) * step.source_row
                                + (x * step.stride + dx * step.dilation) * step.inputs;
            sum = step.inputs % LANES ? add_products<INPUT_CHANNELS>(values, weight, step.inputs, sum)
                                      : add_products<LANES>(values, weight, step.inputs, sum);
        }
    }
    if (step.added) {
        const float* near_row = maps + step.added + (y >> step.halved) * step.added_row + channel;
        const int near = (x >> step.halved) * step.channels;
        sum = fmaf(near_row[near], step.halved ? 9.0f / 16 : 1.0f, sum);
        if (step.halved) {
            const int far_y = min(max(y + (y & 1) * 2 - 1, 0), step.height - 1) >> 1;
            const int far = (min(max(x + (x & 1) * 2 - 1, 0), step.width - 1) >> 1) * step.channels;
            const float* far_row = maps + step.added + far_y * step.added_row + channel;
            sum = fmaf(near_row[far], 3.0f / 16, sum);
            sum = fmaf(far_row[near], 3.0f / 16, sum);
            sum = fmaf(far_row[far], 1.0f / 16, sum);
        }
    }
    maps[step.target + y * step.target_row + x * step.channels + channel] = step.rectified ? fmaxf(sum, 0.0f) : sum;
}

extern "C" __global__ void read_cells(
    const Step* __restrict__ steps, int last, const float* __restrict__ maps,
    float* __restrict__ cells, float* __restrict__ lines)
{
    const int cell = blockIdx.x * blockDim.x + threadIdx.x;
    if (cell >= CELLS_DOWN * CELLS_ACROSS) return;
    const int x = cell % CELLS_ACROSS, y = cell / CELLS_ACROSS;
    const int input_row = (INPUT_WIDTH + 2 * BORDER) * INPUT_CHANNELS;
    const float* answers = maps + steps[last].target + y * steps[last].target_row + x * steps[last].channels;
    float offset = answers[HAND];
    for (int i = 0; i < ANSWERS; ++i) cells[cell * ANSWERS + i] = answers[i];
    for (int channel = 0; channel < 3; ++channel) {
        const float* top = maps + (2 * y + BORDER) * input_row + (2 * x + BORDER) * INPUT_CHANNELS + channel;
        const float total = (top[0] + top[INPUT_CHANNELS]) + (top[input_row] + top[input_row + INPUT_CHANNELS]);
        lines[4 * cell + channel] = answers[SLOPES + channel] * (float)(2.0 / 255);
        offset -= answers[SLOPES + channel] * (total * 0.25f + 1.0f);
    }
    lines[4 * cell + 3] = offset;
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

extern "C" __global__ void refine(
    const unsigned char* __restrict__ bgr, int width, int height, const float* __restrict__ cells,
    const float* __restrict__ lines, unsigned char* __restrict__ is_hand)
{
    const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel >= width * height) return;
    const Span across(pixel % width, width, CELLS_ACROSS), down(pixel / width, height, CELLS_DOWN);
    const int top = down.before * CELLS_ACROSS, bottom = down.after * CELLS_ACROSS;
    const int corners[4] = {top + across.before, top + across.after, bottom + across.before, bottom + across.after};
    int hands = 0, backgrounds = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        hands += cells[corners[i] * ANSWERS + HAND] > SURE;
        backgrounds += cells[corners[i] * ANSWERS + HAND] < -SURE;
    }
    if (hands == 4 || backgrounds == 4) {
        is_hand[pixel] = hands == 4;
        return;
    }
    float terms[4];
#pragma unroll
    for (int k = 0; k < 4; ++k) {
        const float a = lines[4 * corners[0] + k], b = lines[4 * corners[1] + k];
        const float first = a + down.share * (lines[4 * corners[2] + k] - a);
        terms[k] = first + across.share * (b + down.share * (lines[4 * corners[3] + k] - b) - first);
    }
    const unsigned char* color = bgr + 3ll * pixel;
    is_hand[pixel] = terms[3] + terms[0] * color[0] + terms[1] * color[1] + terms[2] * color[2] > 0;
}
