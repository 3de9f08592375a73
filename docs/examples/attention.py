"""Multi-head attention and max pooling, written once for PyTorch and for jitstride.

`python attention.py torch` runs it under PyTorch, and prints the same.
"""

import sys

import numpy as np

if sys.argv[1:] == ["torch"]:
    import torch as T
else:
    import jitstride as T

BATCH, LENGTH, HEADS, WIDTH = 8, 96, 4, 32
rng = np.random.default_rng(0)


def causal_attention(x, projection):
    qkv = (x @ projection).view(BATCH, LENGTH, 3, HEADS, WIDTH)
    q, k, v = qkv.permute(2, 0, 3, 1, 4).unbind(0)
    scores = q @ k.transpose(-2, -1) / WIDTH**0.5
    position = T.arange(LENGTH)
    weights = scores.masked_fill(position > position[:, None], -np.inf).softmax(-1)
    return T.einsum("bhij,bhjd->bihd", weights, v).reshape(BATCH, LENGTH, -1)


def max_pooled(images, size, step):
    return images.unfold(2, size, step).unfold(3, size, step).amax((-2, -1))


x = T.from_numpy(rng.standard_normal((BATCH, LENGTH, HEADS * WIDTH)))
projection = T.from_numpy(rng.standard_normal((HEADS * WIDTH, 3 * HEADS * WIDTH))) / 12
y = causal_attention(x, projection)
print(f"attention: {tuple(y.shape)}, mean {y.mean().item():.8f}, deviation {y.std().item():.8f}")
assert (y[:, 0] - x[:, 0] @ projection[:, 2 * HEADS * WIDTH :]).abs().max() < 1e-12  # sees itself

pixels = T.from_numpy(rng.integers(0, 256, (8, 129, 129, 3), dtype=np.uint8))
pooled = max_pooled(pixels.permute(0, 3, 1, 2).float() / 255, 3, 2)
brightest = pooled.double().mean((2, 3)).max(1).indices
print(f"pooling: {tuple(pooled.shape)}, brightest channels {brightest.tolist()}")
assert pooled[0, 0, 1, 1] == (pixels[0, 2:5, 2:5, 0].float() / 255).max()
