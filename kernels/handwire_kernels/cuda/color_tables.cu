// Fused colour forests by table lookup. Twin of cpu/color.py; layouts are in color_layout.py.

// A thread takes four pixels: three aligned words in, one out. Buffers are padded to suit.
extern "C" __global__ void fuse_tables(
    const unsigned* __restrict__ bgr,
    int quads,
    const unsigned* __restrict__ lab_of_bgr,
    const int* __restrict__ column_of,
    const unsigned short* __restrict__ columns,
    const unsigned* __restrict__ choice,  // (forest, weight) pairs
    int chosen,
    unsigned* __restrict__ probability)
{
    const int quad = blockIdx.x * blockDim.x + threadIdx.x;
    if (quad >= quads) return;

    const unsigned x = bgr[3 * quad], y = bgr[3 * quad + 1], z = bgr[3 * quad + 2];
    const unsigned lab[4] = {
        lab_of_bgr[x & 0xFFFFFF],
        lab_of_bgr[(x >> 24 | y << 8) & 0xFFFFFF],
        lab_of_bgr[(y >> 16 | z << 16) & 0xFFFFFF],
        lab_of_bgr[z >> 8],
    };
    const unsigned half = 1u << (FUSED_SHIFT - 1);
    unsigned sums[4] = {half, half, half, half};
    for (int k = 0; k < chosen; ++k) {
        const int* by_a = column_of + 512 * choice[2 * k];
        const int* by_b = by_a + 256;
        const unsigned weight = choice[2 * k + 1];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const unsigned column = by_a[lab[i] >> 8 & 255] + by_b[lab[i] >> 16];
            sums[i] += weight * columns[column * 256 + (lab[i] & 255)];
        }
    }
    unsigned packed = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) packed |= sums[i] >> FUSED_SHIFT << 8 * i;
    probability[quad] = packed;
}
