"""From an array of any shape to tiles and back. It knows no method and no file format."""
