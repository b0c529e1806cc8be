"""What the end-to-end tests share. CONTRIBUTING.md gives the tour."""
