"""`Fleet`, the one form that all data takes."""
