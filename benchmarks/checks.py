"""How well `assess` and `compare` judge with no truth, on real images that have one."""

import numpy as np
from datasets import cropped, real_cases, run_parts
from scipy import ndimage

import napari_denoise as nd


def with_spots(noisy):
    """The image with 30 added spots of five noise stds, for a result that lacks them."""
    points = np.zeros(noisy.shape)
    points[tuple(np.random.default_rng(0).integers(8, min(noisy.shape) - 8, (2, 30)))] = 1
    spots = ndimage.gaussian_filter(points, 1.3) * 2 * np.pi * 1.3**2
    return noisy + 5 * nd.estimate_noise(noisy).std(noisy.mean()) * spots


def verdicts(noisy):
    result = nd.denoise(noisy)
    pairs = {
        "auto's own result": (noisy, result),
        "blurred by 3 pixels": (noisy, ndimage.gaussian_filter(result, 3)),
        "contrast halved": (noisy, (result + result.mean()) / 2),
        "offset by a fifth of the noise": (noisy, result + 0.2 * (noisy - result).std()),
        "half the noise left": (noisy, (noisy + result) / 2),
        "small spots erased": (with_spots(noisy), result),
    }
    return {name: nd.assess(*pair).ok for name, pair in pairs.items()}


def regret(case, methods, strengths):
    """How far the first choice is below the true best, in dB."""
    scores = [case.psnr(t.image) for t in nd.compare(case.noisy, methods, strengths=strengths)]
    return max(scores) - scores[0]


def assess(data):
    cases = [*list(real_cases(data, "fmd"))[::4], *real_cases(data, "w2s")]
    results = [verdicts(case.noisy) for case in cases]
    for name in results[0]:
        print(f"{name}: flagged {sum(not each[name] for each in results)} of {len(results)}")


def compare(data):
    cases = list(real_cases(data, "fmd"))[::4]
    cases += [case for name in ("w2s", "hagen", "ct", "oct") for case in real_cases(data, name)]
    cases = [cropped(case, 256) for case in cases]
    others = ["bm3d", "ffdnet", "tv", "wavelet"]
    for methods, strengths in ((["auto", *others], [1]), (others, [0.5, 1, 2])):
        close = sum(regret(case, methods, strengths) <= 0.3 for case in cases)
        print(f"{methods} x {strengths}: within 0.3 dB on {close} of {len(cases)}")


if __name__ == "__main__":
    run_parts(__doc__, assess, compare)
