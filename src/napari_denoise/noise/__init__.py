"""What the noise is: its model, its estimate, and the transforms that follow from it."""
