"""Detectors. Each needs its data to exist before it speaks."""
