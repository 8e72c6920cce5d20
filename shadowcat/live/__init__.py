"""Live tests inside a host system."""
