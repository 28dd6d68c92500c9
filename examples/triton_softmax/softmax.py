import triton
import triton.language as tl


@triton.jit
def softmax_rows(x, y, cols, BLOCK: tl.constexpr):
    """One program for each row. It reads the row twice, BLOCK elements at a time."""
    start = tl.program_id(0).to(tl.int64) * cols
    # The running maximum starts finite, so that a block of -inf gives no NaN.
    largest = tl.full((), -3.0e38, tl.float32)
    total = tl.zeros((), tl.float32)
    for first in range(0, cols, BLOCK):
        at = first + tl.arange(0, BLOCK)
        values = tl.load(x + start + at, mask=at < cols, other=-float("inf")).to(tl.float32)
        raised = tl.maximum(largest, tl.max(values, 0))
        total = total * tl.exp(largest - raised) + tl.sum(tl.exp(values - raised), 0)
        largest = raised
    for first in range(0, cols, BLOCK):
        at = first + tl.arange(0, BLOCK)
        values = tl.load(x + start + at, mask=at < cols).to(tl.float32)
        tl.store(y + start + at, tl.exp(values - largest) / total, mask=at < cols)


def run(x, y, rows, cols, block, warps):
    softmax_rows[(rows,)](x, y, cols, BLOCK=block, num_warps=warps)
