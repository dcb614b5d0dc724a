# Overlay: every GPU of the node. batch_size stays the global batch, so the recipe is the same and only the speed differs.
trainer:
  accelerator: cuda
  devices: auto
  strategy: ddp
  sync_batchnorm: true  # or batch normalisation would see only one GPU's part of a batch; CPUs ignore it
