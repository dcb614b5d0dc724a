base: demo.yaml
overrides:
  data.units: 12
  data.test_units: 7
  data.batch_size: 32
  data.steps_per_epoch: 10
  model.backbone.width: 4
  model.diagnostics: false
  trainer.max_epochs: 1
  trainer.accelerator: cpu
grid:
  model.weight_fn.w_max: [1, 2]
seeds: [0, 1]
