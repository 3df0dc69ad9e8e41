// Shrinks frames for the mask network. Twin of cpu/masks.py; layouts are in mask_layout.py. The
// grid has a row of blocks for each frame.

constexpr int INPUT_PIXELS = INPUT_HEIGHT * INPUT_WIDTH;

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
