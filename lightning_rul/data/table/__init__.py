"""Users' own tables: from files to cells, from cells to values, and from columns to a fleet."""
