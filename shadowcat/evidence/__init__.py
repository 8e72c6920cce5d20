"""What a programme hands over: the technical report, monitoring, and the account of one test."""
