"""Output for other programs: one module per format."""
