"""Self-contained HTML pages: what a job did, and the parts from which other pages are made."""
