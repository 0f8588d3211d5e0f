"""What users read: errors, and numbers and lists in sentences."""
