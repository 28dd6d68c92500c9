op: softmax
dtypes: [fp32, fp16, bf16]
params:
  lanes:     # for each row
    default: min(pow2(cdiv(cols, 24)), 32) if cols <= 1536 else min(pow2(cdiv(cols, 48)), 256)
    values: [1, 2, 4, 8, 16, 32, 64, 128, 256]
  block: {default: "lanes if lanes > 32 else 128", values: [64, 128, 256]}
  rounds:     # the rows that a thread works on, one after another; a tile of about 8 KiB keeps memory busy
    default: 1 if lanes > 32 else max(8192 * lanes // (block * cols * sizeof(T)), 1)
    values: [1, 2, 4, 8]
let:
  tile_rows: rounds * block // lanes
require:
  - lanes in (1, 2, 4, 8, 16, 32, 64, 128, 256) and block in (32, 64, 128, 256, 512) and rounds >= 1
  - lanes <= 32 or (block == lanes and rounds == 1)     # a row that spans warps has the block to itself
  - cols <= 64 * lanes     # the row must fit in registers
steps:
  - launch: softmax/tiled.cu:tiled_softmax
    template: T, block, lanes, cdiv(cols, lanes)
    grid: cdiv(rows, tile_rows)
    block: block
    shared: align(tile_rows * cols * sizeof(T), 16) + 128     # a tile may begin anywhere in a line of 128 bytes
    args: x, y, int64(rows), int32(cols), int32(tile_rows)
