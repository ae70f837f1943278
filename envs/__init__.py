"""Robot models, their descriptions and the bundled configs. Data only."""
