// Detection, the SIP forest and the cascade. Twins of cpu/views.py, cpu/network.py and
// cpu/pose.py; layouts are in pose_layout.py. A block takes one view from start to end.

struct View {
    float centre[3], right[3], down[3], distance;
    int frame;
};

struct SipNode {
    short shift[3];
    unsigned char kind, joint;
    signed char probes[4];
    int value, left;
};

struct DenseNetwork {
    const int* sizes;
    const signed char* weights;
    const float* scales;
    const float* biases;
};

struct PoseRegressor {
    DenseNetwork network;
    const int* probes;
    int probe_count, repeats;
    float reach_mm;
};

struct Frames {
    const unsigned short* depth_mm;
    int width, height;
    float fx, fy, cx, cy;
};

__device__ inline float inverse_depth(const unsigned short* frame, int width, int height, int x, int y)
{
    if (x < 0 || x >= width || y < 0 || y >= height || !frame[y * width + x]) return 0.0f;
    return 1.0f / frame[y * width + x];
}

extern "C" __global__ void mark_seeds(
    const unsigned short* __restrict__ depth_mm, int width, int height, int cells, int focal,
    int stride, bool* __restrict__ seeds)
{
    const int cell = blockIdx.x * blockDim.x + threadIdx.x;
    if (cell >= cells) return;
    const int columns = width / stride, rows = height / stride;
    const int column = cell % columns, row = cell / columns % rows;
    const unsigned short* frame = depth_mm + (long long)(cell / columns / rows) * width * height;
    const int x = column * stride + stride / 2, y = row * stride + stride / 2;
    const int depth = frame[y * width + x];
    seeds[cell] = false;
    if (depth < NEAREST_MM || depth > FARTHEST_MM) return;
    const int spacing = max(1, (SEED_SPACING_MM * focal + depth * stride / 2) / (depth * stride));
    if (row % spacing || column % spacing) return;

    const int ring[6][2] = {{64, 0}, {55, 32}, {32, 55}, {0, 64}, {-32, 55}, {-55, 32}};
    const int radius = RING_MM * focal / depth;
    int bulges = 0;
#pragma unroll
    for (int i = 0; i < 6; ++i) {
        const int dx = ring[i][0] * radius >> 6, dy = ring[i][1] * radius >> 6;
        const float ends = inverse_depth(frame, width, height, x + dx, y + dy)
                         + inverse_depth(frame, width, height, x - dx, y - dy);
        bulges += ends < 2.0f / (depth + BULGE_MM);
    }
    seeds[cell] = bulges >= MIN_BULGES;
}

__device__ inline int sample_view(const Frames& frames, const View& view, int side, float step_mm, int cell)
{
    const float middle = (side - 1) * 0.5f;
    const float u = (cell % side - middle) * step_mm, v = (cell / side - middle) * step_mm;
    const float inverse = 1.0f / (view.centre[2] + v * view.down[2] + u * view.right[2]);
    const float x = (view.centre[0] + v * view.down[0] + u * view.right[0]) * inverse * frames.fx + (frames.cx + 0.5f);
    const float y = (view.centre[1] + v * view.down[1] + u * view.right[1]) * inverse * frames.fy + (frames.cy + 0.5f);
    if (!(inverse > 0 && x >= 0 && x < frames.width && y >= 0 && y < frames.height)) return FAR;
    const int depth = frames.depth_mm[((long long)view.frame * frames.height + (int)y) * frames.width + (int)x];
    const float behind = (depth * inverse - 1.0f) * view.distance;
    if (!(depth && behind < FAR)) return FAR;
    return (int)(fmaxf(behind, -FAR) + (FAR + 0.5f)) - FAR;
}

// Replaces the inputs in `values` by the outputs. Both arrays are shared, and MAX_NEURONS long.
__device__ void run_network(const DenseNetwork& network, float* values, float* outputs)
{
    const signed char* weights = network.weights;
    int first_neuron = 0;
    for (int layer = 0; layer < LAYERS; ++layer) {
        const int input_count = network.sizes[layer], output_count = network.sizes[layer + 1];
        __syncthreads();
        for (int j = threadIdx.x; j < output_count; j += blockDim.x) {
            const signed char* column = weights + j;
            float sum = 0;
            int i = 0;
            // The sum must keep its order, so only the loads can overlap: issue many at once.
            for (; i + 32 <= input_count; i += 32) {
                int loaded[32];
#pragma unroll
                for (int k = 0; k < 32; ++k) loaded[k] = column[(i + k) * output_count];
#pragma unroll
                for (int k = 0; k < 32; ++k) sum += values[i + k] * loaded[k];
            }
            for (; i < input_count; ++i) sum += values[i] * column[i * output_count];
            sum = sum * network.scales[first_neuron + j] + network.biases[first_neuron + j];
            outputs[j] = layer < LAYERS - 1 ? fmaxf(sum, 0.0f) : sum;
        }
        __syncthreads();
        for (int j = threadIdx.x; j < output_count; j += blockDim.x) values[j] = outputs[j];
        weights += input_count * output_count;
        first_neuron += output_count;
    }
    __syncthreads();
}

extern "C" __global__ void inspect_views(
    const unsigned short* __restrict__ depth_mm, int width, int height, float fx, float fy, float cx, float cy,
    const View* __restrict__ views, const DenseNetwork* __restrict__ network, int side, float step_mm,
    float* __restrict__ answers)
{
    __shared__ float values[MAX_NEURONS], outputs[MAX_NEURONS];
    const Frames frames = {depth_mm, width, height, fx, fy, cx, cy};
    const View view = views[blockIdx.x];
    for (int cell = threadIdx.x; cell < side * side; cell += blockDim.x)
        values[cell] = (FAR - sample_view(frames, view, side, step_mm, cell)) * (float)(1.0 / FAR);
    run_network(*network, values, outputs);
    const int count = network->sizes[LAYERS];
    for (int j = threadIdx.x; j < count; j += blockDim.x) answers[blockIdx.x * count + j] = values[j];
}

__device__ inline int patch_at(const signed char* patch, int x, int y)
{
    return (unsigned)x < PATCH_SIDE && (unsigned)y < PATCH_SIDE ? patch[y * PATCH_SIDE + x] : FAR;
}

__device__ inline int sip_pixel(int position)
{
    const int step = SIP_STEPS_PER_MM * PATCH_STEP_MM;
    return (position < 0 ? position - (step - 1) : position) / step + PATCH_SIDE / 2;
}

// Follows one joint down one tree, taking at each division the branch that holds it.
__device__ void vote(
    const SipNode* nodes, const unsigned long long* joint_sets, int at, int joint,
    const signed char* patch, unsigned long long* sums)
{
    int x = 0, y = 0, z = 0;
    for (;;) {
        const SipNode node = nodes[at];
        x += node.shift[0], y += node.shift[1], z += node.shift[2];
        if (node.kind == LEAF) {
            atomicAdd(&sums[0], (unsigned long long)((long long)x * node.value));
            atomicAdd(&sums[1], (unsigned long long)((long long)y * node.value));
            atomicAdd(&sums[2], (unsigned long long)((long long)z * node.value));
            atomicAdd(&sums[3], (unsigned long long)node.value);
            return;
        }
        if (node.kind == DIVISION) {
            at = node.left + (int)(joint_sets[node.left + 1] >> joint & 1);
        } else {
            const int u = sip_pixel(x), v = sip_pixel(y);
            const int feature = patch_at(patch, u + node.probes[0], v + node.probes[1])
                              - patch_at(patch, u + node.probes[2], v + node.probes[3]);
            at = node.left + (feature >= node.value);
        }
    }
}

__device__ inline int joint_pixel(float position, float depth, float distance)
{
    const float zoom = distance / fmaxf(distance + depth, 1.0f) * (float)(1.0 / PATCH_STEP_MM);
    const float pixel = position * zoom + PATCH_SIDE;
    return (int)(pixel > 0 ? fminf(pixel, 2 * PATCH_SIDE) : 0.0f) - PATCH_SIDE / 2;
}

// Leaves the stage's answer in `values`. `pose` ends with one more joint: the view's centre.
__device__ void run_stage(
    const PoseRegressor& stage, const signed char* patch, float distance, const float* pose, int joints,
    float* values, float* outputs)
{
    const float reach = stage.reach_mm, unit = 1.0f / reach;
    __syncthreads();
    for (int i = threadIdx.x; i < stage.probe_count; i += blockDim.x) {
        const int* probe = stage.probes + 3 * i;
        const float* joint = pose + 3 * probe[0];
        const int sample = patch_at(patch, joint_pixel(joint[0], joint[2], distance) + probe[1],
                                    joint_pixel(joint[1], joint[2], distance) + probe[2]);
        const float nearness = fminf(fmaxf(reach - (sample - joint[2]), 0.0f), reach + reach);
        values[i] = sample < FAR ? nearness * unit : 0.0f;
    }
    for (int i = threadIdx.x; i < 3 * joints; i += blockDim.x)
        values[stage.probe_count + i] = pose[i] * (float)(1.0 / POSE_INPUT_MM);
    run_network(stage.network, values, outputs);
}

// The judge follows the last stage in `stages`. A row of `results` is voted, refined, verdict.
// `starts`, unless it is null, holds a pose for each view that takes the place of the vote.
extern "C" __global__ void estimate_poses(
    const unsigned short* __restrict__ depth_mm, int width, int height, float fx, float fy, float cx, float cy,
    const View* __restrict__ views, const SipNode* __restrict__ nodes,
    const unsigned long long* __restrict__ joint_sets, const int* __restrict__ roots, int trees, int joints,
    const PoseRegressor* __restrict__ stages, int stage_count, const float* __restrict__ starts,
    float* __restrict__ results)
{
    __shared__ signed char patch[PATCH_SIDE * PATCH_SIDE];
    __shared__ unsigned long long sums[4 * MAX_JOINTS];
    __shared__ float pose[3 * MAX_JOINTS + 3], values[MAX_NEURONS], outputs[MAX_NEURONS];
    const Frames frames = {depth_mm, width, height, fx, fy, cx, cy};
    const View view = views[blockIdx.x];
    const int length = 3 * joints;
    float* result = results + (long long)blockIdx.x * (2 * length + 2);

    for (int cell = threadIdx.x; cell < PATCH_SIDE * PATCH_SIDE; cell += blockDim.x)
        patch[cell] = sample_view(frames, view, PATCH_SIDE, PATCH_STEP_MM, cell);
    for (int i = threadIdx.x; i < 4 * joints; i += blockDim.x) sums[i] = 0;
    if (threadIdx.x < 3) pose[length + threadIdx.x] = 0;
    __syncthreads();
    for (int i = threadIdx.x; !starts && i < trees * joints; i += blockDim.x)
        vote(nodes, joint_sets, roots[i / joints], i % joints, patch, sums + 4 * (i % joints));
    __syncthreads();
    for (int i = threadIdx.x; i < length; i += blockDim.x) {
        const long long total = sums[i / 3 * 4 + i % 3], weight = sums[i / 3 * 4 + 3];
        result[i] = pose[i] = starts ? starts[(long long)blockIdx.x * length + i]
                                     : (float)total / (float)(weight * SIP_STEPS_PER_MM);
    }

    for (int stage = 0; stage < stage_count; ++stage) {
        for (int repeat = 0; repeat < stages[stage].repeats; ++repeat) {
            run_stage(stages[stage], patch, view.distance, pose, joints, values, outputs);
            for (int i = threadIdx.x; i < length; i += blockDim.x) pose[i] += values[i];
        }
    }
    run_stage(stages[stage_count], patch, view.distance, pose, joints, values, outputs);
    for (int i = threadIdx.x; i < length; i += blockDim.x) result[length + i] = pose[i];
    if (threadIdx.x < 2) result[2 * length + threadIdx.x] = values[threadIdx.x];
}
