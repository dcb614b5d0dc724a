# Does the health task help the RUL task? The largest lam_hs makes the two tasks' gradients about equally large.
base: amnl.yaml
variants:
  lam_hs=0: {model.lam_hs: 0}
  lam_hs=0.5: {model.lam_hs: 0.5, trainer.callbacks+: TaskGradients}
  lam_hs=0.9: {model.lam_hs: 0.9}
  GABA: {model.lam_hs: GABA}
  uncertainty: {model.lam_hs: UncertaintyWeighting}
  DWA: {model.lam_hs: DWA}
  GradNorm: {model.lam_hs: GradNorm}
baseline: lam_hs=0
subsets: [FD001, FD002, FD003, FD004]
seeds: [0, 1, 2, 3, 4]
