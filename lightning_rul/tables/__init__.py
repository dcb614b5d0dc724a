"""Users' own tables. `infer` guesses a table's schema, and the other modules read by one."""
