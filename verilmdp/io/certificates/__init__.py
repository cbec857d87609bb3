"""Certificates as files, and checking them from there."""
