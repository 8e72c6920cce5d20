"""From a blueprint to a 0-1 program, and from the program to valid tests."""
