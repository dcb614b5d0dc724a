"""Training and scoring a model, and the folder that a run writes."""
