"""Assignment, statistics and reports."""
