"""Devices, threads and downloads."""
