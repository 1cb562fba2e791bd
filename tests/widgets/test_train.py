import numpy as np
from images import cells, rms, white


def test_training_can_be_watched_stopped_and_used(viewer, open_panel, qtbot, tmp_path):
    truth = 100 * cells((192, 192))
    grid = 12 * np.sin(1.1 * np.arange(192))[:, None] * np.sin(0.9 * np.arange(192))
    viewer.add_image(truth + grid + 5 * white(truth.shape), name="noisy")
    panel = open_panel("Train on my data")
    panel.clean.value = viewer.add_image(truth)
    panel.output.value = tmp_path / "mine.safetensors"
    panel.form.controls["minutes"].value = "100"
    panel.run()
    qtbot.waitUntil(lambda: any(len(c) >= 2 for c in panel.plot.curves.values()), timeout=120_000)
    assert viewer.layers["training preview"].data.shape == (96, 192)
    panel.stop_button.native.click()
    qtbot.waitUntil(lambda: panel.run_button.enabled, timeout=30_000)
    assert "Saved as" in panel.status.value

    panel.use_button.native.click()
    qtbot.waitUntil(lambda: viewer.layers[-1].metadata["napari_denoise"] != {}, timeout=30_000)
    result = viewer.layers["noisy (lemanet)"]
    assert result.metadata["napari_denoise"]["parameters"]["weights"].endswith("mine.safetensors")
    assert rms(result.data - truth) < 4
