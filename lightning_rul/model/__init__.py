"""The network, its calibration and its checkpoint."""
