"""The Hopper loop's order of tiles, on the CPU device."""

import pytest
from doubling import LAUNCH, doubling

# The group of SMs that each cluster of a launch went to, on two H100s, by the cluster's size. A dot is a lone SM.
GROUPS = {2: "...." + "01234567" * 4 + "1234567" * 4, 4: "01234567" * 2 + "1234567" * 2}


def holds(cpu, condition, before=""):
    """Runs a kernel that is right only if the condition is true for every i."""
    source = f"""#include "gemm/hopper/scheduler.cuh"
{before}
__global__ void twice(int n, const float* x, float* y) {{
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = {condition} ? 2 * x[i] : -1e9f;
}}
"""
    cpu.passes("kernel=" + doubling(LAUNCH | {"args": "int32(n), x, y"}, cuda=source))


@pytest.mark.parametrize("cluster", [1, 2, 4])
def test_every_tile_has_one_cluster_however_many_there_are(cpu, cluster):
    before = f"""__device__ bool is_permutation(unsigned count) {{
  bool is_taken[200] = {{}};
  for (unsigned index = 0; index < count; ++index) {{
    const unsigned place = place_by_group<{cluster}>(index, count);
    if (place >= count || is_taken[place]) return false;
    is_taken[place] = true;
  }}
  return true;
}}"""
    holds(cpu, "is_permutation(i % 200)", before)


@pytest.mark.parametrize(("cluster", "count"), [(2, 64), (2, 53), (4, 30), (4, 26)])
def test_clusters_of_one_group_get_neighbouring_tiles(cpu, cluster, count):
    by_group = sorted(range(count), key=lambda index: GROUPS[cluster][index])
    before = f"__device__ const unsigned by_group[] = {{{', '.join(map(str, by_group))}}};"
    holds(cpu, f"place_by_group<{cluster}>(by_group[i % {count}], {count}) == i % {count}", before)
