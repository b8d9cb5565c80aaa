"""Turn a plan into a published dataset: cut tasks, execute, checkpoint, finalize, publish."""
