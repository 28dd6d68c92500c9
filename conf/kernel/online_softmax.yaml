op: softmax
dtypes: [fp32, fp16, bf16]
params:
  block: {default: "clamp(pow2(cdiv(packs, 8)), 32, 512)", values: [128, 256, 512]}
let:
  room: min(packs, (max_shared - 1024) // 16)
require:
  - block % 32 == 0 and block <= 512
steps:
  - launch: softmax/online.cu:online_softmax
    template: T, block, aligned
    grid: rows
    block: block
    shared: 16 * room
    args: x, y, int64(rows), int64(cols), int32(room)
