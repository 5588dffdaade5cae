"""The time axis: parsing of times, calendar arithmetic, and rows indexed by series and time."""
