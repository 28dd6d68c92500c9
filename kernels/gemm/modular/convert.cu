// Scales both operands to integers, and writes a plane of bytes for each modulus. One more plane holds magnitudes, if
// the guard needs them. A plane is stored step by step, so that the 128 bytes of each line of a tile lie together.
#include "lines.cuh"
#include "moduli.cuh"

template <bool BTransposed>
__global__ void __launch_bounds__(256, 4)
convert(const double* a, const double* b, uint4* a_planes, uint4* b_planes, const Line* lines, const Verdict* verdict,
        int m, int n, int k) {
  launch_dependents();
  const LineReader<BTransposed> reader(a, b, m, n, k);
  const int steps = cdiv(k, 128), step = steps - 1 - reader.turn;  // the survey left the last steps in L2
  double values[reader.values];
  reader.read(step, values);
  await_prerequisites();
  if (!reader.exists) return;

  const Line line = lines[reader.number];
  const double scale = line.factor * power_of_two(line.shift);
  const int64_t plane_size = int64_t(steps) * reader.count * 8;
  uint4* const to = (reader.in_b ? b_planes : a_planes) + (int64_t(step) * reader.count + reader.index) * 8 + threadIdx.x % 8;
  const auto write_plane = [&](int plane, auto byte) {
    const auto word = [&](int i) { return pack_bytes(byte(i), byte(i + 1), byte(i + 2), byte(i + 3)); };
    to[plane * plane_size] = {word(0), word(4), word(8), word(12)};
  };

  if (verdict->needs_guard_product(k)) {
    write_plane(moduli_count, [&](int i) {
      return values[i] == 0 ? 0 : __double2uint_rz(__dmul_rz(fabs(values[i]) * scale, line.levels_per_unit)) + 1;
    });
  }
  uint64_t biased[reader.values];
#pragma unroll
  for (int i = 0; i < reader.values; ++i) biased[i] = __double2ll_rn(values[i] * scale) + value_bias;
  for_each_modulus([&](auto constant) {
    constexpr int index = decltype(constant)::value;
    write_plane(index, [&](int i) { return residue_of<index>(biased[i]); });
  });
}
