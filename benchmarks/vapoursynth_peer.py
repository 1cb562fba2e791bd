"""Time vapoursynth-bm3dcpu on one thread. It needs its own Python: see docs/benchmarks.md."""

import sys
import time

import numpy as np
import vapoursynth as vs


def denoise(image):
    blank = vs.core.std.BlankClip(None, image.shape[1], image.shape[0], vs.GRAYS, length=1)

    def fill(n, f):
        frame = f.copy()
        np.asarray(frame[0])[:] = image / 255
        return frame

    clip = vs.core.std.ModifyFrame(blank, blank, fill)
    settings = {"sigma": 33.5, "block_step": 3, "bm_range": 19}
    pilot = vs.core.bm3dcpu.BM3D(clip, **settings)
    return 255 * np.array(vs.core.bm3dcpu.BM3D(clip, ref=pilot, **settings).get_frame(0)[0])


if __name__ == "__main__":
    vs.core.num_threads = 1
    images, times = list(np.load(sys.argv[1]).values()), []
    for _ in range(3):
        began = time.perf_counter()
        results = [denoise(image) for image in images]
        times.append(time.perf_counter() - began)
    np.savez(sys.argv[1], *results)
    print(min(times))
