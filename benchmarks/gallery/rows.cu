// Operations on whole rows, with one block for each.
#include "common.cuh"

template <class T>
__global__ void layer_norm(const T* x, T* y, int cols, int variant) {
  enum { two_passes, welford, moments_in_t, last_column_left_out };
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  const int counted = cols - (variant == last_column_left_out);
  float mean = 0, squares = 0;
  if (variant == welford) {
    int count = 0;
    for (int j = threadIdx.x; j < cols; j += threads) {
      const float step = float(x[j]) - mean;
      mean += step / ++count;
      squares += step * (float(x[j]) - mean);
    }
    const float own = mean;
    mean = block_sum(own * count) / cols;
    squares = block_sum(squares + count * (own - mean) * (own - mean));
  } else {
    for (int j = threadIdx.x; j < counted; j += threads) mean += float(x[j]);
    mean = block_sum(mean) / counted;
    const float shift = variant == moments_in_t ? 0 : mean;
    for (int j = threadIdx.x; j < counted; j += threads) squares += (float(x[j]) - shift) * (float(x[j]) - shift);
    squares = block_sum(squares);
  }
  float variance = squares / counted;
  if (variant == moments_in_t) variance = fmaxf(rounded<T>(variance) - rounded<T>(mean * mean), 0);
  for (int j = threadIdx.x; j < cols; j += threads) y[j] = T((float(x[j]) - mean) * rsqrtf(variance + 1e-5f));
}

template <class T>
__global__ void rms_norm(const T* x, const T* w, T* y, int cols, int variant) {
  enum { in_a_tree, in_a_row_and_rounded_between, epsilon_outside_root, mean_subtracted };
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  float sum = 0, squares = 0;
  for (int j = threadIdx.x; j < cols; j += threads) sum += float(x[j]), squares += float(x[j]) * float(x[j]);
  sum = block_sum(sum), squares = block_sum(squares);
  if (variant == in_a_row_and_rounded_between) {
    squares = 0;
    for (int j = 0; j < cols; ++j) squares += float(x[j]) * float(x[j]);
  }
  const float shift = variant == mean_subtracted ? sum / cols : 0, mean = squares / cols;
  const float scale = variant == epsilon_outside_root ? 1 / (sqrtf(mean) + 1e-5f) : rsqrtf(mean + 1e-5f);
  for (int j = threadIdx.x; j < cols; j += threads) {
    const float unit = (float(x[j]) - shift) * scale;
    y[j] = T((variant == in_a_row_and_rounded_between ? rounded<T>(unit) : unit) * float(w[j]));
  }
}

template <class T>
__device__ float row_max(const T* x, int cols) {
  float largest = -INFINITY;
  for (int j = threadIdx.x; j < cols; j += threads) largest = fmaxf(largest, x[j]);
  return block_max(largest);
}

template <class T>
__device__ float log_sum_exp(const T* x, int cols, float shift) {
  float sum = 0;
  for (int j = threadIdx.x; j < cols; j += threads) sum += expf(float(x[j]) - shift);
  return shift + logf(block_sum(sum));
}

template <class T>
__device__ float online_log_sum_exp(const T* x, int cols) {
  float largest = -INFINITY, sum = 0;
  for (int j = threadIdx.x; j < cols; j += threads) {
    const float next = fmaxf(largest, x[j]);
    sum = sum * __expf(largest - next) + __expf(float(x[j]) - next);
    largest = next;
  }
  const float shift = block_max(largest);
  return shift + __logf(block_sum(sum * __expf(largest - shift)));
}

template <class T>
__global__ void log_softmax(const T* x, T* y, int cols, int variant) {
  enum { two_passes, online, no_shift, maximum_alone };
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  const float largest = row_max(x, cols);
  float total = variant == online ? online_log_sum_exp(x, cols) : log_sum_exp(x, cols, variant == no_shift ? 0 : largest);
  if (variant == maximum_alone) total = largest;
  for (int j = threadIdx.x; j < cols; j += threads) y[j] = T(float(x[j]) - total);
}

// A label of -1 means that the row is ignored.
template <class T>
__global__ void cross_entropy(const T* x, const int* labels, T* loss, int cols, int variant) {
  enum { two_passes, online, last_classes_left_out, ignores_class_zero };
  x += blockIdx.x * cols;
  const int label = labels[blockIdx.x], counted = variant == last_classes_left_out ? cols - 8 : cols;
  const float total = variant == online ? online_log_sum_exp(x, cols) : log_sum_exp(x, counted, row_max(x, cols));
  const bool is_ignored = label < (variant == ignores_class_zero ? 1 : 0);
  if (threadIdx.x == 0) loss[blockIdx.x] = T(is_ignored ? 0 : total - float(x[label]));
}

template <class T>
__global__ void quantise(const T* x, int8_t* q, float* scales, int cols, int variant) {
  enum { dividing, multiplying, truncating, stops_at_126 };
  x += blockIdx.x * cols, q += blockIdx.x * cols;
  float largest = 0;
  for (int j = threadIdx.x; j < cols; j += threads) largest = fmaxf(largest, fabsf(x[j]));
  largest = block_max(largest);
  if (threadIdx.x == 0) scales[blockIdx.x] = largest / 127;
  for (int j = threadIdx.x; j < cols; j += threads) {
    float steps = variant == multiplying ? float(x[j]) * (127 / largest) : float(x[j]) / (largest / 127);
    if (variant == stops_at_126) steps = fminf(steps, 126);
    q[j] = int8_t(variant == truncating ? steps : rintf(steps));
  }
}

// Causal. A block has one query, and each of its threads one feature.
template <class T>
__global__ void attention(const T* q, const T* k, const T* v, T* o, int n, int variant) {
  enum { two_passes, online_with_rounded_weights, sees_one_later_key, forgets_to_rescale };
  extern __shared__ float scores[];
  const int query = blockIdx.x, keys = min(n, query + 1 + (variant == sees_one_later_key));
  for (int key = threadIdx.x; key < keys; key += threads) {
    float dot = 0;
    for (int j = 0; j < threads; ++j) dot += float(q[query * threads + j]) * float(k[key * threads + j]);
    scores[key] = dot * rsqrtf(threads);
  }
  __syncthreads();
  const bool is_online = variant == online_with_rounded_weights || variant == forgets_to_rescale;
  float largest = is_online ? -INFINITY : row_max(scores, keys), total = 0, sum = 0;
  for (int key = 0; key < keys; ++key) {
    if (scores[key] > largest) {
      const float shrink = __expf(largest - scores[key]);
      total *= shrink, largest = scores[key];
      if (variant != forgets_to_rescale) sum *= shrink;
    }
    const float weight = __expf(scores[key] - largest);
    total += weight;
    sum += (is_online ? rounded<T>(weight) : weight) * float(v[key * threads + threadIdx.x]);
  }
  o[query * threads + threadIdx.x] = T(sum / total);
}
