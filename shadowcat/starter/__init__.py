"""Designs to start from. Each folder holds one's settings and rules, and its bank is generated."""
