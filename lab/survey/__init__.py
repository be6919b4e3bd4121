"""Surveys away from a live referee: their plan, and a run on a log of past values."""
