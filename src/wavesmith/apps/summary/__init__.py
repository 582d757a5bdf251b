"""Counts of a table's rows by place and time, beside the hours that were recorded."""
