"""The parts of a report. They lay out what the model found, and give no verdict of their own."""
