"""Bounds whose size is states times beliefs, however many outcomes an action has."""
