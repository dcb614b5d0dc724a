"""Users' own tables: from files to cells, a schema, and a fleet."""
