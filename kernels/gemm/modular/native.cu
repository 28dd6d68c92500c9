// The last step: dmma_gemm's tile makes each cell that the guard did not trust the integers with.
#include "gemm/dmma.cu"
#include "lines.cuh"

template <int VectorA, int VectorB, bool BTransposed, bool Accumulate>
__global__ void __launch_bounds__(128, 1)
multiply_natively(const double* a, const double* b, double* c, Verdict* verdict, const uint32_t* is_native,
                  int m, int n, int k) {
  await_prerequisites();
  if (verdict->native_cells == 0) return;
  const unsigned cells = cdiv(m, cell_m) * cdiv(n, cell_n);
  __shared__ unsigned taken;
  // Blocks take cells in turn. With a block for each, merely starting them all would cost a large product 0.4%.
  for (unsigned cell = blockIdx.x; cell < cells; cell = gridDim.x + taken) {
    const Corner corner(m, n, cell_m, cell_n, cell);
    const unsigned next = threadIdx.x == 0 ? atomicAdd(&verdict->cells_taken, 1) : 0;
    if (verdict->gives_up(m, n) || is_native[corner.top / cell_m * cdiv(n, cell_n) + corner.left / cell_n])
      dmma_tile<cell_m, cell_n, 16, 64, 4, VectorA, VectorB, BTransposed, Accumulate>(a, b, c, m, n, k, corner);
    __syncthreads();
    if (threadIdx.x == 0) taken = next;
    __syncthreads();
  }
}
