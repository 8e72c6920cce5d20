"""From responses to what is reported: final estimates, scales and decisions."""
