"""Methods that weigh one item at a time against the rules, with no guarantee of meeting them."""
