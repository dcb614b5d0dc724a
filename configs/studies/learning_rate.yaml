# Does the gradient tail depend on the learning rate?
base: amnl.yaml
grid:
  model.optimizer.lr: [0.0005, 0.005, 0.05]
  model.weight_fn.w_max: [1, 2, 10]
baseline: lr=0.005, w_max=2
subsets: [FD001]
seeds: [0, 1, 2, 3, 4]
