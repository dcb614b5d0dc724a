# w_max.yaml for a model that sees only a window.
base: [amnl.yaml, window_only.yaml]
grid:
  model.weight_fn.w_max: [1, 2, 3, 5, 10]
baseline: w_max=1
subsets: [FD001, FD002, FD003, FD004]
seeds: [0, 1, 2, 3, 4]
