"""One examinee's test: its state, and the step from a response to the next item."""
