"""From files and DataFrames to banks, rules, designs and examinees."""
