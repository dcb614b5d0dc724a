# Overlay: GRACE, the book's name for the weighted squared error with tasks balanced by GABA.
model:
  lam_hs:
    class_path: GABA
trainer:
  callbacks+:
    - class_path: TaskGradients
