"""How the window behaves. It needs a display. Run each part in a process of its own."""

import gc
import os
import tempfile
import time

import numpy as np
import psutil
from datasets import real_cases, run_parts, timed


def movie(data, planes):
    return np.array([case.noisy for case in real_cases(data, "fmd")][:4] * (planes // 4))


class Session:
    def __init__(self, stack):
        import napari
        from qtpy.QtCore import QTimer

        self.stack = stack
        self.viewer = napari.Viewer()
        self.viewer.add_image(self.stack)
        self.ticks, self._timer = [], QTimer()
        self._timer.timeout.connect(lambda: self.ticks.append(time.perf_counter()))
        self._timer.start(2)
        self.pause(1)

    def until(self, condition):
        from qtpy.QtCore import QEventLoop
        from qtpy.QtWidgets import QApplication

        while not condition():
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)

    def pause(self, seconds):
        end = time.perf_counter() + seconds
        self.until(lambda: time.perf_counter() > end)

    def open(self):
        self.panel = self.viewer.window.add_plugin_dock_widget("napari-denoise", "Denoise")[1]
        self.until(lambda: not self.panel.inspection.is_running)

    def run(self, method):
        self.panel.chooser.method.value = method
        self.panel.run()
        self.until(lambda: not self.panel.task.is_running)

    def longest_freeze(self, action, *arguments):
        self.ticks[:] = [time.perf_counter()]
        action(*arguments)
        self.pause(0.05)
        return np.diff(self.ticks).max()

    def cancel(self):
        from qtpy.QtCore import QThreadPool

        self.panel.cancel()
        self.until(lambda: not QThreadPool.globalInstance().activeThreadCount())


def freezes(data):
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NUMBA_CACHE_DIR"] = empty
        session = Session(movie(data, 8))
        print(f"opening the panel | {session.longest_freeze(session.open):.2f} s")
        for method in ("auto", "bm3d", "auto"):
            print(f"running {method} | {session.longest_freeze(session.run, method):.2f} s")
        print(
            "napari adding a layer |",
            f"{session.longest_freeze(session.viewer.add_image, session.stack):.2f} s",
        )


def cancelling(data):
    import napari_denoise as nd

    session = Session(movie(data, 48))
    session.open()
    for name in nd.METHODS:
        session.panel.chooser.method.value = name
        session.panel.run()
        session.pause(1.5)
        print(f"{name} | {timed(session.cancel)[1]:.2f} s")


def preview(data):
    import napari_denoise as nd

    session = Session(movie(data, 24))
    session.open()
    nd.denoise(session.stack[:2])
    plane = timed(nd.denoise, session.stack, axes="TYX")[1] / len(session.stack)
    session.viewer.scene.camera.zoom /= 3
    session.panel.live.value = True
    session.until(lambda: session.panel.preview.layer is not None)
    layer, delays = session.panel.preview.layer, []
    for number in range(9):
        session.pause(0.3)
        old = layer.data
        session.viewer.dims.set_current_step(0, number)
        delays.append(timed(session.until, lambda old=old: layer.data is not old)[1])
    print(
        f"{layer.data.shape} | {np.median(delays):.3f} s |",
        f"{np.median(delays) / plane:.1f} times a plane",
    )


def repeats(data):
    session, process = Session(movie(data, 4)), psutil.Process()
    session.open()
    for number in range(1, 61):
        if number % 2:
            session.run("auto")
            session.viewer.layers.pop()
        else:
            session.panel.run()
            session.pause(0.1)
            session.cancel()
        if number in (10, 35, 60):
            session.pause(0.3)
            gc.collect()
            print(
                f"after {number} | {process.memory_info().rss / 1e6:.0f} MB |",
                f"{process.num_threads()} threads",
            )


if __name__ == "__main__":
    run_parts(__doc__, freezes, cancelling, preview, repeats)
