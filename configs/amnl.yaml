# AMNL with the default backbone on C-MAPSS. `lightning-rul fit --print_config` shows every other setting.
seed_everything: 0
data:
  class_path: CMAPSSDataModule
  init_args:
    subset: FD001
    steps_per_epoch: 300
    augmentation:
      renumber: 0.75  # more cut records pose as new, so such an engine is predicted less late
model:
  backbone: EnsembleMLP
  weight_fn:
    class_path: LinearDecay
    init_args:
      w_max: 2.0
  lam_hs: 0.5
trainer:
  max_epochs: 9
