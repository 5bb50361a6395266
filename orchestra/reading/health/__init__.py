"""How the engine is doing, for the doctor, the metrics and the admin."""
