# Does the linear weight help near failure, and does a large one unsettle training?
base: amnl.yaml
grid:
  model.weight_fn.w_max: [1, 2, 3, 5, 10]
baseline: w_max=1
subsets: [FD001, FD002, FD003, FD004]
seeds: [0, 1, 2, 3, 4]
