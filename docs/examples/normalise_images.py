"""A batch of uint8 NHWC images becomes normalised float32 NCHW in one pass, with no temporary."""

import numpy as np

import jitstride as js

images = np.random.default_rng(0).integers(0, 256, (16, 224, 224, 3), dtype=np.uint8)
mean = np.float32([123.7, 116.3, 103.5]).reshape(3, 1, 1)
scale = 1 / np.float32([58.4, 57.1, 57.4]).reshape(3, 1, 1)


def normalise(value, mean, scale):
    return (value - mean) * scale


planes = images.transpose(0, 3, 1, 2)  # a view: nothing has moved yet
batch = js.elementwise(normalise, planes, mean, scale, dtype=np.float32)

print(f"{batch.dtype} {batch.shape}, mean {batch.mean():.3f}")
assert batch.flags.c_contiguous and np.allclose(batch, normalise(planes, mean, scale), atol=1e-6)
