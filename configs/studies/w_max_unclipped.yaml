# Does clipping hide an instability at a large w_max?
base: amnl.yaml
overrides:
  trainer.gradient_clip_val: 0
grid:
  model.weight_fn.w_max: [1, 10]
baseline: w_max=1
subsets: [FD001]
seeds: [0, 1, 2, 3, 4]
