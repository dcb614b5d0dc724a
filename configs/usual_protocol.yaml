# Overlay: the inputs of most papers on C-MAPSS. For one scaling over all conditions, add --data.conditions 1.
data:
  init_args:
    sensors: [2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21]
    scaling: min-max
    window: 30
    max_rul: 125
    history: false
    augmentation: null
