"""From files to rows: every file, line and cell is used, or else counted and named."""
