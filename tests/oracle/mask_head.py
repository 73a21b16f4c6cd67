import numpy as np

from tests.oracle.crop import crop_windows


def sigmoid(z):
    return np.exp(np.minimum(z, 0)) / (1 + np.exp(-np.abs(z)))


def logits(protos, coeffs):
    return np.einsum("...hwk,...nk->...nhw", np.float64(protos), np.float64(coeffs))


def assemble_masks(protos, coeffs, windows, activation=None, layout="NHW"):
    z = logits(protos, coeffs)
    masks = crop_windows(sigmoid(z) if activation else z, windows)
    return masks if layout == "NHW" else np.moveaxis(masks, -3, -1)


def head_transposes(slopes, protos, coeffs):
    """The gradients of `sum(slopes * logits)`."""
    return (
        np.einsum("...nhw,...nk->...hwk", slopes, np.float64(coeffs)),
        np.einsum("...nhw,...hwk->...nk", slopes, np.float64(protos)),
    )


def dense_targets(targets, index):
    result = np.zeros((*index.shape, *targets.shape[-2:]))
    for at in np.ndindex(index.shape):
        image = targets[at[:-1]]
        if image.ndim == 2:
            result[at] = image == int(index[at])
        elif 0 <= index[at] < len(image):
            result[at] = image[index[at]]
    return result


def mask_bce(protos, coeffs, windows, targets, index):
    z, t = logits(protos, coeffs), dense_targets(targets, index)
    return crop_windows(t * np.logaddexp(0, -z) + (1 - t) * np.logaddexp(0, z), windows).sum(
        (-2, -1)
    )


def mask_bce_slopes(protos, coeffs, windows, targets, index):
    z, t = logits(protos, coeffs), dense_targets(targets, index)
    return crop_windows((1 - t) * sigmoid(z) - t * sigmoid(-z), windows)
