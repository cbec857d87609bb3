"""The anytime search over history-dependent policies. docs/planner.md describes it."""
