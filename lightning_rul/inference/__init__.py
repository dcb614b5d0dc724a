"""Predictions from a checkpoint, without Lightning."""
