"""Rules that end a test of variable length, and the forecast of when they will."""
