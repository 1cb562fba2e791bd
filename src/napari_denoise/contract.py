class DenoiseError(ValueError):
    """Input that cannot be denoised. The message gives the cause and the remedy."""
