"""Searches for plans. Nothing here is trusted: every answer goes through the checker."""
