# Overlay: the model sees a window of readings and nothing else, as most published models do.
data:
  init_args:
    history: false
    augmentation: null
