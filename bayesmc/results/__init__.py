"""What fitting and sampling return."""
