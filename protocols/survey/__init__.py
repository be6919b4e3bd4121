"""Surveys: several questions in every period, within one budget. Each is an ordinary one-round study."""
