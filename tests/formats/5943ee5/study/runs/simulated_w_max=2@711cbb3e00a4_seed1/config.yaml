seed_everything: 1
trainer:
  accelerator: cpu
  strategy: auto
  devices: '1'
  num_nodes: 1
  precision: null
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: 1
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: null
  enable_checkpointing: null
  enable_progress_bar: null
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: study/runs
  enable_autolog_hparams: true
  model_registry: null
model:
  backbone:
    class_path: lightning_rul.backbones.PooledMLP
    init_args:
      width: 4
      depth: 2
      indices: 6
      dropout: 0.0
  weight_fn:
    class_path: lightning_rul.losses.LinearDecay
    init_args:
      w_max: 2.0
      max_rul: null
  error:
    class_path: lightning_rul.losses.SquaredError
  lam_hs: 0.5
  optimizer:
    class_path: lightning_rul.optim.FusedAdamW
    init_args:
      lr: 0.005
      weight_decay: 0.05
  scheduler:
    class_path: lightning_rul.optim.OneCycle
    init_args:
      warmup: 0.15
  weight_average: 0.999
  rule:
    act_below: null
    cost_ratio: 2.0
  diagnostics: false
  pretrained: null
  rescale: false
data:
  class_path: lightning_rul.SimulatedDataModule
  init_args:
    units: 12
    test_units: 7
    window: null
    stride: 1
    max_rul: null
    thresholds: null
    conditions: null
    history: null
    augmentation:
      stretch: 0.2
      smoothing: 8
      noise: 0.15
      offset: 0.2
      cut: 0.35
      renumber: 0.3
    batch_size: 32
    steps_per_epoch: 10
    val_fraction: 0.2
    seed: null
cpu_bf16: false
