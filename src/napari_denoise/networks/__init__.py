"""The torch modules, their files, and the one optimiser that fits them."""
