op: softmax
dtypes: [fp32, fp16, bf16]
arch: sm_90
params:
  cluster: {default: "clamp(pow2(cdiv(packs, 2048)), 2, largest_cluster)", values: [2, 4, 8, 16]}     # blocks for each row
  block: {default: "clamp(pow2(cdiv(part, 8)), 32, 512 if part < 7000 else 1024)", values: [128, 256, 512, 1024]}
let:
  largest_cluster: 8 if capability // 10 == 12 else 16     # only 8 is portable, and the sm_12x cards launch no more
  part: align(cdiv(lined_packs, cluster), 8)
require:
  - block % 32 == 0 and 2 <= cluster <= largest_cluster
steps:
  - launch: softmax/cluster.cu:cluster_softmax
    template: T, block, cluster, aligned
    grid: rows * cluster
    block: block
    shared: 16 * part
    args: x, y, int64(rows), int64(cols), int32(part)
