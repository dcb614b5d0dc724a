# Is w_max = 10 unstable on the book's own network? Short runs, with a warm-up short enough to reach the full rate.
base: book.yaml
overrides:
  data.augmentation: null  # as in the book
  trainer.max_epochs: 3
  model.scheduler.warmup_epochs: 1
grid:
  model.weight_fn.w_max: [2, 10]
baseline: w_max=2
subsets: [FD001]
seeds: [0, 1, 2]
