"""What the reports share: charts, templates and CSV."""
