"""From YAML configs and options to a model, its data and a trainer's settings."""
