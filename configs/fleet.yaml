# Your own table: add --data.table FILE, and say how it shows failures. `lightning-rul inspect` shows how it is read.
# It trains until validation stops improving.
data:
  class_path: FleetDataModule
