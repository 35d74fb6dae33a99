"""Speed measured side by side, and calibration studies. See docs/speed.md."""
