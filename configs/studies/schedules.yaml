# Is the linear schedule the best of the five?
base: amnl.yaml
variants:
  linear:
  constant: {model.weight_fn.w_max: 1}  # the linear weight is then 1 everywhere, as in w_max.yaml
  exponential: {model.weight_fn: ExponentialDecay}
  sigmoid: {model.weight_fn: SigmoidDecay}
  step: {model.weight_fn: Step}
baseline: linear
subsets: [FD001, FD002, FD003, FD004]
seeds: [0, 1, 2, 3, 4]
