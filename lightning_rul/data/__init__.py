"""From files to windows. Only the data modules import Lightning."""
