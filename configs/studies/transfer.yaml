# A model of each subset, tested on each.
base: amnl.yaml
subsets: [FD001, FD002, FD003, FD004]
test_on: [FD001, FD002, FD003, FD004]
seeds: [0, 1]
