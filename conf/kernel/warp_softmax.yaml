op: softmax
dtypes: [fp32, fp16, bf16]
params:
  lanes:     # for each row: about four packs each, but few lanes that read 16 bytes apiece waste memory transactions
    default: clamp(pow2(cdiv(packs, 4)), min(pow2(packs), 4) if aligned else 1, 32)
    values: [1, 2, 4, 8, 16, 32]
  block: {default: 128, values: [64, 128, 256]}
require:
  - lanes in (1, 2, 4, 8, 16, 32) and block % 32 == 0 and block <= 256
  - packs <= 17 * lanes     # the row must fit in registers
steps:
  - launch: softmax/warp.cu:warp_softmax
    template: T, lanes, cdiv(packs, lanes), aligned
    grid: cdiv(rows * lanes, block)
    block: block
    args: x, y, int64(rows), int64(cols)
