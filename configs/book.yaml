# The network and recipe of "Gradient-Aware Multi-Task Learning for Predictive Maintenance" (book-ai.org).
# For FD002 and FD004 the book lowers the dropout: add --model.backbone.dropout 0.2.
seed_everything: 0
cpu_bf16: true
data:
  class_path: CMAPSSDataModule
  init_args:
    subset: FD001
    sensors: [setting_1, setting_2, setting_3, 2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21]
    history: false
    augmentation:  # not the book's: without it, the network learns the engines by heart
      noise: 1.0
      offset: 1.2
      cut: 0.0
      thin: 0.0
      blur: 0.0
    batch_size: 256
    steps_per_epoch: null
model:
  backbone:
    class_path: BookNetwork
    init_args:
      dropout: 0.3
  weight_fn:
    class_path: LinearDecay
    init_args:
      w_max: 2.0
  lam_hs: 0.5
  optimizer:
    class_path: FusedAdamW
    init_args:
      lr: 0.001
      weight_decay: 0.0001
  scheduler: WarmupPlateau
  weight_average: 0.999
trainer:
  max_epochs: 500
  gradient_clip_val: 1.0
  callbacks:
    - class_path: EarlyStopping
      init_args:
        monitor: val/rmse
        patience: 80  # long enough for two halvings of the rate
        strict: false  # with --data.val_fraction 0 there is nothing to watch
