"""Item parameters as other programs lay them out, turned into slope-intercept form."""
