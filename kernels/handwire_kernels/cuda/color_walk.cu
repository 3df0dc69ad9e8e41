// The segmentation paper's two kernels (section 2.2): every pixel walks every tree.

struct alignas(8) Node {
    unsigned char channel, threshold;
    unsigned short value, left, right;
};

extern __shared__ unsigned long long dynamic_shared[];

// Algorithm 1, lines 4 to 12.
__device__ inline unsigned walk(const Node* tree, unsigned lab)
{
    Node node = tree[0];
    while (node.left)
        node = tree[(lab >> 8 * node.channel & 255) <= node.threshold ? node.left : node.right];
    return node.value;
}

__device__ inline unsigned lab_at(const unsigned char* bgr, int pixel, const unsigned* lab_of_bgr)
{
    return lab_of_bgr[bgr[3 * pixel] | bgr[3 * pixel + 1] << 8 | bgr[3 * pixel + 2] << 16];
}

// `count` is 0 for nodes that do not fit in shared memory: they are then read where they lie.
__device__ inline const Node* stage(const Node* nodes, int count)
{
    if (!count) return nodes;
    Node* staged = reinterpret_cast<Node*>(dynamic_shared);
    for (int i = threadIdx.x; i < count; i += blockDim.x) staged[i] = nodes[i];
    __syncthreads();
    return staged;
}

// GPU-DT: one tree a launch. The host averages.
extern "C" __global__ void walk_tree(
    const unsigned char* __restrict__ bgr,
    int pixels,
    const unsigned* __restrict__ lab_of_bgr,
    const Node* __restrict__ nodes,
    int staged_nodes,
    unsigned short* __restrict__ values)
{
    const Node* tree = stage(nodes, staged_nodes);
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < pixels; i += gridDim.x * blockDim.x)
        values[i] = walk(tree, lab_at(bgr, i, lab_of_bgr));
}

// GPU-RF: one forest a launch, averaged and fused on the card.
extern "C" __global__ void walk_forest(
    const unsigned char* __restrict__ bgr,
    int pixels,
    const unsigned* __restrict__ lab_of_bgr,
    const Node* __restrict__ nodes,
    int staged_nodes,
    const int* __restrict__ tree_starts,
    int trees,
    unsigned weight,
    int is_first,
    unsigned* __restrict__ sums,
    unsigned char* __restrict__ probability)
{
    const Node* forest = stage(nodes, staged_nodes);
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < pixels; i += gridDim.x * blockDim.x) {
        const unsigned lab = lab_at(bgr, i, lab_of_bgr);
        unsigned total = trees / 2;
        for (int tree = 0; tree < trees; ++tree)
            total += walk(forest + (tree_starts[tree] - tree_starts[0]), lab);
        const unsigned sum = (is_first ? 1u << (FUSED_SHIFT - 1) : sums[i]) + total / trees * weight;
        sums[i] = sum;
        probability[i] = sum >> FUSED_SHIFT;
    }
}
