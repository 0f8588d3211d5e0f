"""Draw what the analysis found, and write it as figures, tables and a report. Computes nothing."""
