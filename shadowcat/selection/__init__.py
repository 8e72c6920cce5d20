"""Methods that choose the next item. All take their gains from the same criterion."""
