"""Generated specimens and generated noise, for training, samples and tests."""
