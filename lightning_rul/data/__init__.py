"""From a fleet to batches of windows. Only the data modules import Lightning."""
