"""The papers' finite statements, each tested on instances that are built for it."""
