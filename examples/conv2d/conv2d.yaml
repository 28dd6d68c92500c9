# An extern "C" kernel configured by macros, with its weights in __constant__ memory. 540 configurations to tune.
op:
  name: conv2d
  sizes: {rows: 2048, cols: 2048}
  options: {radius: [3, 1, 2, 4]}
  let: {taps: 2 * radius + 1}
  inputs: {image: "T[rows, cols]", weights: "T[taps, taps]"}
  outputs: {blurred: "T[rows, cols]"}
  reference: conv2d.py:conv2d
  reduction: taps * taps
  flops: 2 * taps * taps * rows * cols
dtypes: [fp32]
params:
  block_x: {default: 32, values: [16, 32, 64, 128]}
  block_y: {default: 8, values: [1, 2, 4, 8, 16]}
  tile_x: {default: 1, values: [1, 2, 4]}
  tile_y: {default: 1, values: [1, 2, 3, 4, 8]}
  staged: {default: true, values: [false, true]}
require:
  - 32 <= block_x * block_y <= 1024
steps:
  - launch: conv2d.cu:conv2d
    defines: {RADIUS: radius, BLOCK_X: block_x, BLOCK_Y: block_y, TILE_X: tile_x, TILE_Y: tile_y, STAGED: staged}
    constants: {weights: weights}
    grid: cdiv(cols, block_x * tile_x), cdiv(rows, block_y * tile_y)
    block: block_x, block_y
    shared: 4 * (block_x * tile_x + 2 * radius) * (block_y * tile_y + 2 * radius) if staged else 0
    args: image, blurred, int32(rows), int32(cols)
