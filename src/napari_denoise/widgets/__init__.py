"""The napari widgets: the only code that imports napari, Qt or magicgui."""
