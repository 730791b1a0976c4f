"""A pure function per question, from data to a `View`."""
