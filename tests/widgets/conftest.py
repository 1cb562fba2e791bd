import pytest
from qtpy.QtCore import QThreadPool


@pytest.fixture
def viewer(make_napari_viewer, qtbot):
    yield make_napari_viewer()
    qtbot.waitUntil(lambda: not QThreadPool.globalInstance().activeThreadCount(), timeout=60_000)
    qtbot.wait(20)


@pytest.fixture
def open_panel(viewer):
    import npe2

    plugins = npe2.PluginManager.instance()
    if "napari-denoise" not in plugins:
        plugins.register("napari-denoise")
    return lambda name="Denoise": viewer.window.add_plugin_dock_widget("napari-denoise", name)[1]


@pytest.fixture
def complete(qtbot):
    def press_run_and_wait(panel):
        panel.run_button.native.click()
        qtbot.waitUntil(lambda: panel.run_button.enabled, timeout=120_000)
        return panel.status.value

    return press_run_and_wait
