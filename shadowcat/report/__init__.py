"""Reports and their plots, made from the tables that the commands write."""
