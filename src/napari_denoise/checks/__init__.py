"""Judging noise, methods and results, with no ground truth."""
