"""An answer for each group, and the margins of a cross-table. No protocol knows of either."""
