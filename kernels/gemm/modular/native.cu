// The last step: dmma_gemm's tile makes each cell that the guard did not trust the integers with.
#include "gemm/dmma.cu"
#include "lines.cuh"

template <int VectorA, int VectorB, bool BTransposed, bool Accumulate>
__global__ void __launch_bounds__(128, 1)
multiply_natively(const double* a, const double* b, double* c, const Verdict* verdict, const uint32_t* is_native,
                  int m, int n, int k) {
  await_prerequisites();
  if (verdict->native_cells == 0) return;
  const Corner corner(m, n, cell_m, cell_n);
  if (verdict->gives_up(m, n) || is_native[corner.top / cell_m * cdiv(n, cell_n) + corner.left / cell_n])
    dmma_tile<cell_m, cell_n, 16, 64, 4, VectorA, VectorB, BTransposed, Accumulate>(a, b, c, m, n, k, corner);
}
