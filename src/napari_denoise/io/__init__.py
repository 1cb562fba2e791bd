"""Files to arrays with their calibration, and back."""
