# A short run on simulated machines. It needs no data, and its results say nothing about real ones.
data:
  class_path: SimulatedDataModule
trainer:
  max_epochs: 3
