// Cooperative groups within one block: the block, tiles of a warp, and their reductions and scans.
// A user's macros may be defined by now, so the names of template parameters and fields end in _.
#pragma once

namespace cooperative_groups {

// The whole block, or some lanes of this thread's warp.
struct thread_group {
  unsigned lanes_ = 0;  // none means the block

  void sync() const { lanes_ ? __syncwarp(lanes_) : __syncthreads(); }
  unsigned size() const { return lanes_ ? __popc(lanes_) : blockDim.x * blockDim.y * blockDim.z; }
  unsigned num_threads() const { return size(); }
  unsigned thread_rank() const { return lanes_ ? __popc(lanes_ & below_()) : pipeline_cpu::current; }
  static unsigned below_() { return (1u << pipeline_cpu::lane()) - 1; }
};

struct thread_block : thread_group {
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 group_dim() { return blockDim; }
  static dim3 dim_threads() { return blockDim; }
};

struct grid_group {
  void sync() const { pipeline_cpu::lacks("synchronises the grid, and the CPU device runs one block at a time"); }
  unsigned long long num_blocks() const { return 1ull * gridDim.x * gridDim.y * gridDim.z; }
  unsigned long long block_rank() const { return (1ull * blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
  unsigned long long size() const { return num_blocks() * thread_block().size(); }
  unsigned long long num_threads() const { return size(); }
  unsigned long long thread_rank() const { return block_rank() * thread_block().size() + pipeline_cpu::current; }
  dim3 block_index() const { return blockIdx; }
  dim3 group_dim() const { return gridDim; }
  dim3 dim_blocks() const { return gridDim; }
};

struct coalesced_group : thread_group {
  unsigned meta_rank_ = 0, meta_size_ = 1;

  unsigned meta_group_rank() const { return meta_rank_; }
  unsigned meta_group_size() const { return meta_size_; }

  // The lane of the member with this rank. A rank outside the group stands for the caller.
  int lane_of_(unsigned rank_) const {
    if (rank_ >= size()) return pipeline_cpu::lane();
    unsigned rest_ = lanes_;
    while (rank_--) rest_ &= rest_ - 1;
    return __builtin_ctz(rest_);
  }
  // Turns a set of lanes into a set of ranks.
  unsigned ranks_of_(unsigned set_) const {
    unsigned ranks_ = 0;
    for (unsigned rank_ = 0; rank_ < size(); ++rank_) ranks_ |= (set_ >> lane_of_(rank_) & 1) << rank_;
    return ranks_;
  }
  template <class Type_> Type_ from_(Type_ x, unsigned rank_) const { return __shfl_sync(lanes_, x, lane_of_(rank_)); }

  template <class Type_> Type_ shfl(Type_ x, unsigned rank_) const { return from_(x, rank_ % size()); }
  template <class Type_> Type_ shfl_up(Type_ x, unsigned by_) const { return from_(x, thread_rank() - by_); }
  template <class Type_> Type_ shfl_down(Type_ x, unsigned by_) const { return from_(x, thread_rank() + by_); }
  template <class Type_> Type_ shfl_xor(Type_ x, unsigned by_) const { return from_(x, thread_rank() ^ by_); }
  template <class Type_> unsigned match_any(Type_ x) const { return ranks_of_(__match_any_sync(lanes_, x)); }
  unsigned ballot(int x) const { return ranks_of_(__ballot_sync(lanes_, x)); }
  int any(int x) const { return __any_sync(lanes_, x); }
  int all(int x) const { return __all_sync(lanes_, x); }
};

inline thread_block this_thread_block() { return {}; }
inline grid_group this_grid() { return {}; }
inline coalesced_group coalesced_threads(int line_ = __builtin_LINE()) { return {{__activemask(line_)}}; }

inline coalesced_group tiled_partition(const thread_group& parent_, unsigned size_) {
  if (size_ > 32) pipeline_cpu::lacks("uses a tile of more than one warp, which the CPU device does not emulate");
  const unsigned tile_ = parent_.thread_rank() / size_;
  const coalesced_group among_{{parent_.lanes_ ? parent_.lanes_ : ~0u}};
  unsigned lanes_ = 0;
  for (unsigned rank_ = tile_ * size_ % 32, left_ = size_; left_--; ++rank_) lanes_ |= 1u << among_.lane_of_(rank_);
  return {{lanes_}, tile_, (parent_.size() + size_ - 1) / size_};
}

template <unsigned Size_, class Parent_ = void> struct thread_block_tile : coalesced_group {
  thread_block_tile(const coalesced_group& group_) : coalesced_group(group_) {}
  static constexpr unsigned size() { return Size_; }
  static constexpr unsigned num_threads() { return Size_; }
};
template <unsigned Size_, class Parent_> thread_block_tile<Size_, Parent_> tiled_partition(const Parent_& parent_) {
  return tiled_partition(parent_, Size_);
}

template <class Group_> void sync(const Group_& group_) { group_.sync(); }
template <class Group_> auto thread_rank(const Group_& group_) { return group_.thread_rank(); }
template <class Group_> auto group_size(const Group_& group_) { return group_.size(); }

// `less` and `greater` return the value, and not a bool.
#define PIPELINE_COMBINER(name, combined) \
  template <class Type_> struct name { Type_ operator()(Type_ a, Type_ b) const { return combined; } };
PIPELINE_COMBINER(plus, a + b)
PIPELINE_COMBINER(less, b < a ? b : a)
PIPELINE_COMBINER(greater, a < b ? b : a)
PIPELINE_COMBINER(bit_and, a & b)
PIPELINE_COMBINER(bit_or, a | b)
PIPELINE_COMBINER(bit_xor, a ^ b)

template <class Type_, class Combine_> Type_ reduce(const coalesced_group& group_, Type_ x, Combine_ combine_) {
  return pipeline_cpu::fold(group_.lanes_, ~0u, x, combine_);
}
template <class Type_, class Combine_ = plus<Type_>>
Type_ inclusive_scan(const coalesced_group& group_, Type_ x, Combine_ combine_ = {}) {
  return pipeline_cpu::fold(group_.lanes_, group_.below_() * 2 + 1, x, combine_);
}
template <class Type_, class Combine_ = plus<Type_>>
Type_ exclusive_scan(const coalesced_group& group_, Type_ x, Combine_ combine_ = {}) {
  return pipeline_cpu::fold(group_.lanes_, group_.below_(), x, combine_);
}

}  // namespace cooperative_groups
