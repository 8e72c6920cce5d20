"""An item bank: its parameters, attributes and passages, and what its items measure."""
