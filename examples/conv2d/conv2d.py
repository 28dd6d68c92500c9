from scipy import ndimage


def conv2d(image, weights):
    return ndimage.correlate(image, weights, mode="constant")
