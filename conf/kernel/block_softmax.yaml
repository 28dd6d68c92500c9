op: softmax
dtypes: [fp32, fp16, bf16]
params:
  block:     # about eight packs for each thread; 1024 threads only where a block has its SM to itself
    default: clamp(pow2(cdiv(packs, 8)), 32, 512 if packs < 7000 else 1024)
    values: [32, 64, 128, 256, 512, 1024]
require:
  - block % 32 == 0
steps:
  - launch: softmax/block.cu:block_softmax
    template: T, block, aligned
    grid: rows
    block: block
    shared: 16 * lined_packs
    args: x, y, int64(rows), int64(cols)
