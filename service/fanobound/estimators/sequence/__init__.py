"""A recurrent model of a quantity's distribution at every lead, given the observables' past."""
