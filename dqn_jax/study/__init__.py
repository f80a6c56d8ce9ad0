"""From settings to batches of runs, to devices, to a run folder."""
