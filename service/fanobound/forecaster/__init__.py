"""The saved challenger: fitted to all of an audit's rows, stored in one file, run on new rows."""
