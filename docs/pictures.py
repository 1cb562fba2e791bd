"""Make the manual's pictures from generated samples. It needs a display of 1400x900."""

import time
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtWidgets import QApplication

from napari_denoise.cli.demo import before_and_after
from napari_denoise.widgets.demo import open_demo

FOLDER = Path(__file__).with_name("images")


def photograph(viewer, panel, name):
    end = time.monotonic() + 2
    while time.monotonic() < end:
        QApplication.processEvents()
        time.sleep(0.01)
        if panel.task.is_running:
            end = time.monotonic() + 2
    pixels = viewer.screenshot(canvas_only=False, flash=False)
    Image.fromarray(pixels).convert("RGB").save(FOLDER / f"{name}.jpg", quality=85)
    viewer.window.remove_dock_widget(panel.native)


def main():
    Image.fromarray(before_and_after()).save(FOLDER / "before-after.jpg", quality=88)
    viewer = napari.Viewer()
    viewer.window.resize(1400, 900)
    photograph(viewer, open_demo(viewer), "denoise")
    viewer.layers.clear()
    viewer.canvas.grid.enabled = False
    viewer.open_sample("napari-denoise", "movie")
    for name, title in (("noise", "Noise"), ("compare", "Compare methods")):
        panel = viewer.window.add_plugin_dock_widget("napari-denoise", title)[1]
        panel.run()
        photograph(viewer, panel, name)


if __name__ == "__main__":
    main()
