# Your own table beside a guess from age and LightGBM: add --data.table FILE, as for fleet.yaml.
base: fleet.yaml
folds: 5
variants:
  lightgbm:
  age:
  lightning-rul:
seeds: [0, 1]
