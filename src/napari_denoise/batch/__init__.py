"""Files to files: one image, or folders of them."""
