"""The tables, reports and videos that a workspace writes."""
