"""Users' files and data frames as typed columns, with a record of how they were read."""
