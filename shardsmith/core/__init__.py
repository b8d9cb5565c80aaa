"""What every layer shares: errors, parameters, progress, processes, text files."""
