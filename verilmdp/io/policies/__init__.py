"""Policies as files, tables and graphs."""
