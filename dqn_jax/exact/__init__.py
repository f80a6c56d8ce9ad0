"""Exact solutions and grades, in float64 on the host."""
