// CUB's device-wide radix sort, which picks and launches its own kernels.
#include <cub/device/device_radix_sort.cuh>

// CUB returns an error if the scratch space is too small, and that fails the trial.
template <class T>
cudaError_t sort_keys(const T* keys, T* sorted, int n, void* scratch, size_t scratch_bytes, cudaStream_t stream) {
  return cub::DeviceRadixSort::SortKeys(scratch, scratch_bytes, keys, sorted, n, 0, 8 * sizeof(T), stream);
}
