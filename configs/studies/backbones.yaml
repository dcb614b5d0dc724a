# The shipped networks under the usual protocol.
base: [amnl.yaml, usual_protocol.yaml]
overrides:
  trainer.max_epochs: 4
variants:
  EnsembleMLP:
  LSTM: {model.backbone: PlainLSTM}
  TCN: {model.backbone: TCN}
  Transformer: {model.backbone: PlainTransformer}
subsets: [FD001, FD002, FD003, FD004]
seeds: [0, 1]
