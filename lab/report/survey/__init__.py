"""How a survey reads: its plan, its statement, and its history as text, CSV and a page."""
