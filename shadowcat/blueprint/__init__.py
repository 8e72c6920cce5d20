"""What a test must be: conditions, rules, the constraints that they give, and their audit."""
